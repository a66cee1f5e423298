//! From a decoded picture to upright RGB.

use fatwood_images::internal::{Orientation, zeroed};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::frame;
use ffmpeg_next::software::scaling::Flags;
use ndarray::{ArrayView3, ShapeBuilder};

use super::scaler::{BLOCK_PIXELS, Coding, Planes, Scaler};
use super::tone::{Look, ToneMap};
use crate::pixels::{Canvas, Picture, Samples};
use crate::{Channels, Error, Result};

/// What is done to every picture of a file.
#[derive(Clone, Copy)]
pub(super) struct Treatment {
    pub(super) orientation: Orientation,
    pub(super) tone_map: bool,
}

pub(super) struct Converter {
    treatment: Treatment,
    scaler: Option<Scaler>,
    tone_map: Option<ToneMap>,
    /// Padded rows of RGB, of 8 or 16 bits.
    scratch: Vec<u16>,
}

impl Converter {
    pub(super) fn new(treatment: Treatment) -> Self {
        Self { treatment, scaler: None, tone_map: None, scratch: Vec::new() }
    }

    /// What the picture must be tone-mapped from, if anything.
    fn look(&self, picture: &frame::Video) -> Option<Look> {
        Look::of(picture).filter(|_| self.treatment.tone_map)
    }

    /// Goes straight into the canvas if that wants just what FFmpeg gives.
    pub(super) fn paint(&mut self, picture: &frame::Video, mut canvas: Canvas<'_>) -> Result<()> {
        let format = canvas.format;
        let size @ [_, width] = size(picture);
        if let Samples::U8(samples) = &mut canvas.samples
            && (format.size, format.channels) == (size, Channels::Last)
            && Some(samples.len()) == size[0].checked_mul(width).and_then(|pixels| pixels.checked_mul(3))
            && self.treatment.orientation == Orientation::default()
            && self.look(picture).is_none()
            && has_fast_path(picture)
            && width.is_multiple_of(BLOCK_PIXELS)
            && samples.as_ptr().addr().is_multiple_of(16)
        {
            let scaler = scaler_for(&mut self.scaler, picture, false)?;
            // SAFETY: the scaler was made for this picture, and gives 8-bit RGB on its fast path. The
            // canvas holds that at this size, in rows of whole blocks.
            return unsafe { scaler.run(Planes::of(picture), Planes::packed(samples, width * 3)) };
        }
        canvas.paint(self.upright(picture)?)
    }

    pub(super) fn upright(&mut self, picture: &frame::Video) -> Result<Picture<'_>> {
        let look = self.look(picture);
        let deep = look.is_some() || Coding::describe(picture.format()).0 > 8;
        let scaler = scaler_for(&mut self.scaler, picture, deep)?;
        let [height, width] = size(picture);
        let stride = width.next_multiple_of(BLOCK_PIXELS) * 3;
        let shape = (height, width, 3).strides((stride, 3, 1));
        // One row more than the picture has, for writes that run over the end of the last.
        let len = (height + 1).strict_mul(stride) / if deep { 1 } else { 2 };
        if self.scratch.len() != len {
            self.scratch = zeroed(&[len])?;
        }
        if deep {
            // SAFETY: the scaler was made for this picture, and the scratch holds its padded 16-bit rows.
            unsafe { scaler.run(Planes::of(picture), Planes::packed(&mut self.scratch, stride)) }?;
            if let Some(look) = look {
                let kept = self.tone_map.take().filter(|map| map.look == look);
                self.tone_map.insert(kept.unwrap_or_else(|| ToneMap::new(look))).apply(&mut self.scratch);
            }
            let view = ArrayView3::from_shape(shape, &self.scratch).map_err(Error::data)?;
            Ok(Picture::U16(self.treatment.orientation.apply(view)))
        } else {
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.scratch);
            // SAFETY: the scaler was made for this picture, and the scratch holds its padded 8-bit rows.
            unsafe { scaler.run(Planes::of(picture), Planes::packed(bytes, stride)) }?;
            Ok(Picture::U8(
                self.treatment.orientation.apply(ArrayView3::from_shape(shape, bytes).map_err(Error::data)?),
            ))
        }
    }
}

fn size(picture: &frame::Video) -> [usize; 2] {
    [picture.height() as usize, picture.width() as usize]
}

/// Whether FFmpeg has its quick conversion, which repeats chroma samples, for this picture.
fn has_fast_path(picture: &frame::Video) -> bool {
    matches!(picture.format(), Pixel::YUV420P | Pixel::YUVJ420P)
        && (picture.height() | picture.width()) & 1 == 0
}

/// Size, format and tags may all change in mid-stream.
fn scaler_for<'a>(
    kept: &'a mut Option<Scaler>,
    picture: &frame::Video,
    deep: bool,
) -> Result<&'a mut Scaler> {
    let rgb48 = if cfg!(target_endian = "big") { Pixel::RGB48BE } else { Pixel::RGB48LE };
    let to = Coding::rgb(if deep { rgb48 } else { Pixel::RGB24 });
    if let Some(scaler) = kept.take().filter(|scaler| scaler.converts(picture, to)) {
        return Ok(kept.insert(scaler));
    }
    let exact = if has_fast_path(picture) && !deep {
        Flags::empty()
    } else {
        Flags::ACCURATE_RND | Flags::FULL_CHR_H_INT
    };
    Ok(kept.insert(Scaler::new(
        Coding::of(picture),
        to,
        [picture.height(), picture.width()],
        Flags::BILINEAR | exact,
    )?))
}
