//! Samples as a decoder gives them, and their way to upright RGB.

use std::convert::identity;

use bytemuck::Pod;
use ndarray::Array3;

use crate::orientation::Orientation;
use crate::{Error, Frame, Result, memory};

/// An upright RGB picture as H,W,3 in row order, at the depth that its file has.
#[derive(Clone, Debug, PartialEq)]
pub enum Pixels {
    /// Of up to 8 bits, in 0..=255.
    U8(Array3<u8>),
    /// Of up to 16 bits, in 0..=65535.
    U16(Array3<u16>),
    /// As stored. Black is 0 and white is 1.
    F32(Array3<f32>),
}

pub(super) enum Samples {
    U8(Vec<u8>),
    U16(Vec<u16>),
    F32(Vec<f32>),
}

/// A picture as it is stored, in row order.
pub(super) struct Raster {
    pub(super) size: [usize; 2],
    /// One for grey and three for RGB, and perhaps one more, which is dropped.
    pub(super) channels: usize,
    pub(super) samples: Samples,
}

impl Raster {
    pub(super) fn into_frame(self, orientation: Orientation) -> Result<Frame> {
        self.check_scale()?;
        let layout = Layout { size: self.size, channels: self.channels, orientation };
        let pixels = match self.samples {
            Samples::U8(samples) => layout.rgb(samples),
            Samples::U16(samples) => layout.convert(&samples, |level| ((u32::from(level) + 128) / 257) as u8),
            Samples::F32(samples) => layout.convert(&samples, |level| (level * 255.0).round() as u8),
        };
        Ok(Frame::decoded(pixels?, layout.channels < 3))
    }

    pub(super) fn into_pixels(self, orientation: Orientation) -> Result<Pixels> {
        let layout = Layout { size: self.size, channels: self.channels, orientation };
        match self.samples {
            Samples::U8(samples) => layout.rgb(samples).map(Pixels::U8),
            Samples::U16(samples) => layout.rgb(samples).map(Pixels::U16),
            Samples::F32(samples) => layout.rgb(samples).map(Pixels::F32),
        }
    }

    /// Refuses floats on another scale, such as 0..255 or metres, which would clip to a blank picture.
    /// Highlights are too few to count, and a black background says nothing.
    pub(super) fn check_scale(&self) -> Result<()> {
        let Samples::F32(samples) = &self.samples else { return Ok(()) };
        let lit = samples.iter().filter(|level| level.abs() > 0.0).count();
        let outside = samples.iter().filter(|&&level| (level - 0.5).abs() > 1.0).count();
        if outside * 2 <= lit {
            return Ok(());
        }
        Err(Error::data("most of its floats are far outside 0..1, which is black to white; scale them"))
    }
}

#[derive(Clone, Copy)]
struct Layout {
    size: [usize; 2],
    channels: usize,
    orientation: Orientation,
}

impl Layout {
    fn rgb<S: Pod>(self, samples: Vec<S>) -> Result<Array3<S>> {
        if self.channels == 3 && self.orientation == Orientation::default() {
            return self.array(samples);
        }
        self.convert(&samples, identity)
    }

    fn convert<S: Copy, T: Pod>(self, samples: &[S], level: impl Fn(S) -> T) -> Result<Array3<T>> {
        match self.channels {
            1 => self.turn(samples, |[grey]| [level(grey); 3]),
            2 => self.turn(samples, |[grey, _]| [level(grey); 3]),
            3 => self.turn(samples, |[red, green, blue]| [level(red), level(green), level(blue)]),
            _ => self.turn(samples, |[red, green, blue, _]| [level(red), level(green), level(blue)]),
        }
    }

    fn turn<S: Copy, T: Pod, const N: usize>(
        self,
        samples: &[S],
        colour: impl Fn([S; N]) -> [T; 3],
    ) -> Result<Array3<T>> {
        let size = self.orientation.size(self.size);
        let stored = samples.as_chunks().0;
        let mut rgb = memory::picture(size, 3)?;
        let upright = rgb.as_chunks_mut().0;
        if self.orientation == Orientation::default() {
            upright.iter_mut().zip(stored).for_each(|(to, &from)| *to = colour(from));
        } else {
            for (row, sources) in upright.chunks_exact_mut(size[1]).zip(self.orientation.rows(self.size)) {
                row.iter_mut().zip(sources).for_each(|(to, source)| *to = colour(stored[source]));
            }
        }
        self.array(rgb)
    }

    fn array<T>(self, rgb: Vec<T>) -> Result<Array3<T>> {
        let [height, width] = self.orientation.size(self.size);
        Array3::from_shape_vec((height, width, 3), rgb).map_err(Error::data)
    }
}
