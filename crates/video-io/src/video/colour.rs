//! From a decoded picture to upright RGB.

use ffmpeg_next::codec::packet::side_data;
use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling::Flags;
use ffmpeg_next::{Stream, frame};
use ndarray::{ArrayView3, Axis, ShapeBuilder};

use super::scaler::{BLOCK_PIXELS, Coding, Planes, Scaler};
use crate::pixels::{Canvas, Picture, Samples};
use crate::{Channels, Error, Result};

/// How a stored picture is turned and mirrored for showing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Orientation {
    transpose: bool,
    reverse_rows: bool,
    reverse_columns: bool,
}

impl Orientation {
    /// From the stream's display matrix, to the nearest quarter turn.
    pub(super) fn of(stream: &Stream<'_>) -> Self {
        let matrix = stream.side_data().find(|data| data.kind() == side_data::Type::DisplayMatrix);
        let matrix = matrix.and_then(|data| bytemuck::try_pod_read_unaligned::<[i32; 9]>(data.data()).ok());
        // The matrix takes (x, y) to (ax + cy, bx + dy).
        match matrix {
            Some([a, b, _, c, ..]) if b.unsigned_abs() > a.unsigned_abs() => {
                Self { transpose: true, reverse_rows: b < 0, reverse_columns: c < 0 }
            }
            Some([a, _, _, _, d, ..]) => {
                Self { transpose: false, reverse_rows: d < 0, reverse_columns: a < 0 }
            }
            None => Self::default(),
        }
    }

    pub(super) fn size(self, [height, width]: [usize; 2]) -> [usize; 2] {
        if self.transpose { [width, height] } else { [height, width] }
    }

    fn apply<S>(self, mut view: ArrayView3<'_, S>) -> ArrayView3<'_, S> {
        if self.transpose {
            view.swap_axes(0, 1);
        }
        if self.reverse_rows {
            view.invert_axis(Axis(0));
        }
        if self.reverse_columns {
            view.invert_axis(Axis(1));
        }
        view
    }
}

pub(super) struct Converter {
    orientation: Orientation,
    scaler: Option<Scaler>,
    /// Padded rows of RGB, of 8 or 16 bits.
    scratch: Vec<u16>,
}

impl Converter {
    pub(super) fn new(orientation: Orientation) -> Self {
        Self { orientation, scaler: None, scratch: Vec::new() }
    }

    /// Goes straight into the canvas if that wants just what FFmpeg gives.
    pub(super) fn paint(&mut self, picture: &frame::Video, mut canvas: Canvas<'_>) -> Result<()> {
        let (format, size @ [_, width]) = (canvas.format, size(picture));
        if let Samples::U8(samples) = &mut canvas.samples
            && (format.size, format.channels) == (size, Channels::Last)
            && Some(samples.len()) == size[0].checked_mul(width).and_then(|pixels| pixels.checked_mul(3))
            && self.orientation == Orientation::default()
            && has_fast_path(picture)
            && width.is_multiple_of(BLOCK_PIXELS)
            && samples.as_ptr().addr().is_multiple_of(16)
        {
            let scaler = scaler_for(&mut self.scaler, picture)?;
            // SAFETY: the scaler was made for this picture, and gives 8-bit RGB on its fast path. The
            // canvas holds that at this size, in rows of whole blocks.
            return unsafe { scaler.run(Planes::of(picture), Planes::packed(samples, width * 3)) };
        }
        canvas.paint(self.upright(picture)?)
    }

    pub(super) fn upright(&mut self, picture: &frame::Video) -> Result<Picture<'_>> {
        let scaler = scaler_for(&mut self.scaler, picture)?;
        let [height, width] = size(picture);
        let stride = width.next_multiple_of(BLOCK_PIXELS) * 3;
        let shape = (height, width, 3).strides((stride, 3, 1));
        // One row more than the picture has, for writes that run over the end of the last.
        self.scratch.resize((height + 1).strict_mul(stride) / if is_deep(picture) { 1 } else { 2 }, 0);
        if is_deep(picture) {
            // SAFETY: the scaler was made for this picture, and the scratch holds its padded 16-bit rows.
            unsafe { scaler.run(Planes::of(picture), Planes::packed(&mut self.scratch, stride)) }?;
            let view = ArrayView3::from_shape(shape, &self.scratch).map_err(Error::data)?;
            Ok(Picture::U16(self.orientation.apply(view)))
        } else {
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.scratch);
            // SAFETY: the scaler was made for this picture, and the scratch holds its padded 8-bit rows.
            unsafe { scaler.run(Planes::of(picture), Planes::packed(bytes, stride)) }?;
            Ok(Picture::U8(
                self.orientation.apply(ArrayView3::from_shape(shape, bytes).map_err(Error::data)?),
            ))
        }
    }
}

fn size(picture: &frame::Video) -> [usize; 2] {
    [picture.height() as usize, picture.width() as usize]
}

fn is_deep(picture: &frame::Video) -> bool {
    Coding::describe(picture.format()).0 > 8
}

/// Whether FFmpeg has its quick conversion, which repeats chroma samples, for this picture.
fn has_fast_path(picture: &frame::Video) -> bool {
    matches!(picture.format(), Pixel::YUV420P | Pixel::YUVJ420P)
        && (picture.height() | picture.width()) & 1 == 0
}

/// Size, format and tags may all change in mid-stream.
fn scaler_for<'a>(kept: &'a mut Option<Scaler>, picture: &frame::Video) -> Result<&'a mut Scaler> {
    if let Some(scaler) = kept.take().filter(|scaler| scaler.accepts(picture)) {
        return Ok(kept.insert(scaler));
    }
    let deep = if cfg!(target_endian = "big") { Pixel::RGB48BE } else { Pixel::RGB48LE };
    let to = Coding::rgb(if is_deep(picture) { deep } else { Pixel::RGB24 });
    let exact =
        if has_fast_path(picture) { Flags::empty() } else { Flags::ACCURATE_RND | Flags::FULL_CHR_H_INT };
    Ok(kept.insert(Scaler::new(
        Coding::of(picture),
        to,
        [picture.height(), picture.width()],
        Flags::BILINEAR | exact,
    )?))
}
