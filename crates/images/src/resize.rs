//! Pillow's antialiased resize, for the part of the result that a crop keeps.

use std::ops::Range;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use serde::{Deserialize, Serialize};

use crate::frame::check_size;
use crate::{Error, Frame, MAX_PIXELS, Result, memory};

/// How [`Frame::resize_and_crop`] weighs pixels. The names and kernels are Pillow's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Filter {
    /// The pixel under each centre, with no antialiasing. A centre on an edge may go the other way than
    /// in Pillow.
    Nearest,
    /// A triangle.
    Bilinear,
    /// The Catmull-Rom cubic.
    Bicubic,
    /// A windowed sinc of three lobes.
    Lanczos,
}

impl Filter {
    fn algorithm(self) -> ResizeAlg {
        match self {
            Self::Nearest => ResizeAlg::Nearest,
            Self::Bilinear => ResizeAlg::Convolution(FilterType::Bilinear),
            Self::Bicubic => ResizeAlg::Convolution(FilterType::CatmullRom),
            Self::Lanczos => ResizeAlg::Convolution(FilterType::Lanczos3),
        }
    }
}

/// The radius of the widest kernel, in pixels of the coarser picture.
const WIDEST_RADIUS: f64 = 3.0;

/// Along one axis: the stretch of source pixels that becomes `pixels` pixels.
#[derive(Clone, Copy)]
struct Span {
    start: f64,
    end: f64,
    pixels: usize,
}

impl Span {
    fn whole(pixels: usize) -> Self {
        Self { start: 0.0, end: pixels as f64, pixels }
    }

    fn cropped(source: usize, resized: usize, origin: usize, pixels: usize) -> Self {
        let at = |edge: usize| (edge as f64 * source as f64 / resized as f64).min(source as f64);
        Self { start: at(origin), end: at(origin + pixels), pixels }
    }

    /// The source pixels that any kernel may touch.
    fn reach(self, source: usize) -> Range<usize> {
        let radius = WIDEST_RADIUS * ((self.end - self.start) / self.pixels as f64).max(1.0);
        (self.start - radius).floor() as usize..((self.end + radius).ceil() as usize).min(source)
    }

    /// The span's length, such that adding it to the start does not round up past the end.
    fn len(self) -> f64 {
        let len = self.end - self.start;
        if self.start + len > self.end { len.next_down() } else { len }
    }
}

pub(crate) fn resize_and_crop(
    frame: &Frame,
    size: [usize; 2],
    filter: Filter,
    origin: [usize; 2],
    crop: [usize; 2],
) -> Result<Frame> {
    check_size(crop)?;
    if (0..2).any(|axis| origin[axis].checked_add(crop[axis]).is_none_or(|end| end > size[axis])) {
        return Err(Error::input(format_args!("a crop of {crop:?} at {origin:?} does not fit in {size:?}")));
    }
    let height = frame.height();
    let width = frame.width();
    let rows = Span::cropped(height, size[0], origin[0], crop[0]);
    let columns = Span::cropped(width, size[1], origin[1], crop[1]);

    // Rounding between the two passes makes their order matter. Pillow goes across first; left to
    // itself the resizer goes down first, which is kept for strips too tall to widen.
    let reach = rows.reach(height);
    let pixels = if reach.len().saturating_mul(crop[1]) > MAX_PIXELS {
        resample(frame.bytes(), width, rows, columns, filter.algorithm())?
    } else {
        let band = &frame.bytes()[reach.start * width * 3..reach.end * width * 3];
        let across = resample(band, width, Span::whole(reach.len()), columns, filter.algorithm())?;
        let top = reach.start as f64;
        let rows = Span { start: rows.start - top, end: rows.end - top, ..rows };
        resample(&across, crop[1], rows, Span::whole(crop[1]), filter.algorithm())?
    };
    Frame::from_pixels(crop, pixels)
}

/// Bilinear between the four nearest pixels, with no antialiasing.
pub(crate) fn interpolate(frame: &Frame, size: [usize; 2]) -> Result<Frame> {
    let rows = Span { pixels: size[0], ..Span::whole(frame.height()) };
    let columns = Span { pixels: size[1], ..Span::whole(frame.width()) };
    let algorithm = ResizeAlg::Interpolation(FilterType::Bilinear);
    Frame::from_pixels(size, resample(frame.bytes(), frame.width(), rows, columns, algorithm)?)
}

fn resample(source: &[u8], width: usize, rows: Span, columns: Span, algorithm: ResizeAlg) -> Result<Vec<u8>> {
    // No side is longer than `MAX_PIXELS`, so each fits in 32 bits.
    let height = source.len() / (width * 3);
    let source =
        TypedImageRef::<U8x3>::from_buffer(width as u32, height as u32, source).map_err(Error::input)?;
    let mut pixels = memory::picture([rows.pixels, columns.pixels], 3)?;
    let mut target = TypedImage::from_buffer(columns.pixels as u32, rows.pixels as u32, &mut pixels)
        .map_err(Error::input)?;
    let options = ResizeOptions::new().resize_alg(algorithm);
    let options = options.crop(columns.start, rows.start, columns.len(), rows.len());
    Resizer::new().resize_typed(&source, &mut target, &options).map_err(Error::input)?;
    Ok(pixels)
}

impl Frame {
    /// Resizes to `size` with antialiasing, as Pillow does, and keeps the `crop` pixels whose top left
    /// corner is `origin`. Each pair is `[rows, columns]`.
    ///
    /// Only the part that is kept is computed, so `size` may be far larger than memory.
    ///
    /// # Errors
    /// If the crop is empty, has more than [`MAX_PIXELS`], or does not lie within `size`.
    pub fn resize_and_crop(
        &self,
        size: [usize; 2],
        filter: Filter,
        origin: [usize; 2],
        crop: [usize; 2],
    ) -> Result<Self> {
        resize_and_crop(self, size, filter, origin, crop)
    }
}
