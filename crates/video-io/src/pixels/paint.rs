//! Converts, resizes and lays out one picture, straight into its place in an array.

use fatwood_images::internal::zeroed;
use ndarray::{Array3, ArrayView2, ArrayView3, ArrayViewMut3, Axis, Zip};

use super::{Channels, Format, Picture, Sample, Samples};
use crate::{Error, ErrorKind, Result};

/// One frame's samples in an array that is being filled.
pub(crate) struct Canvas<'a> {
    pub(crate) samples: Samples<'a>,
    pub(crate) format: Format,
}

impl<'a> Canvas<'a> {
    pub(crate) fn new<T: Sample>(samples: &'a mut [T], format: Format) -> Self {
        assert_eq!(samples.len(), format.len());
        Self { samples: T::samples(samples), format }
    }

    pub(crate) fn paint(self, picture: Picture<'_>) -> Result<()> {
        let Self { samples, format } = self;
        if !format.resize {
            format.require_size(picture.size())?;
        }
        match (picture, samples) {
            (Picture::U8(from), Samples::U8(to)) => paint(from, to, format),
            (Picture::U8(from), Samples::F32(to)) => paint(from, to, format),
            (Picture::U16(from), Samples::U8(to)) => paint(from, to, format),
            (Picture::U16(from), Samples::F32(to)) => paint(from, to, format),
            (Picture::F32(from), Samples::U8(to)) => paint(from, to, format),
            (Picture::F32(from), Samples::F32(to)) => paint(from, to, format),
        }
        Ok(())
    }
}

impl Format {
    pub(crate) fn require_size(self, size: [usize; 2]) -> Result<()> {
        if size == self.size {
            return Ok(());
        }
        let [height, width] = size;
        let [wanted_height, wanted_width] = self.size;
        Err(Error::new(
            ErrorKind::MixedSizes,
            format_args!(
                "the resolution changes from {wanted_height}x{wanted_width} to {height}x{width}; \
                 give a size to resize every frame to"
            ),
        ))
    }
}

impl Picture<'_> {
    /// A new array of this picture, at `resolution` or else at its own size.
    pub(crate) fn to_array<T: Sample>(
        self,
        resolution: Option<[usize; 2]>,
        channels: Channels,
    ) -> Result<Array3<T>> {
        let format = Format { size: resolution.unwrap_or(self.size()), channels, resize: true };
        let mut samples = zeroed(&format.shape())?;
        Canvas::new(&mut samples, format).paint(self)?;
        Array3::from_shape_vec(format.shape(), samples).map_err(Error::input)
    }
}

/// A sample as a source has it.
trait Level: Copy {
    /// In 0..=1.
    fn unit(self) -> f32;
    fn byte(self) -> u8;

    /// [`Level::unit`], for loops that cannot use vectors.
    fn lone_unit(self) -> f32 {
        self.unit()
    }
}

impl Level for u8 {
    fn lone_unit(self) -> f32 {
        static UNITS: [f32; 256] = {
            let mut units = [0.0; 256];
            let mut level = 0;
            while level < 256 {
                units[level] = level as f32 / 255.0;
                level += 1;
            }
            units
        };
        UNITS[usize::from(self)]
    }

    fn unit(self) -> f32 {
        f32::from(self) / 255.0
    }

    fn byte(self) -> u8 {
        self
    }
}

impl Level for u16 {
    fn unit(self) -> f32 {
        f32::from(self) / 65535.0
    }

    fn byte(self) -> u8 {
        ((u32::from(self) + 128) / 257) as u8
    }
}

impl Level for f32 {
    fn unit(self) -> f32 {
        self
    }

    /// Clips, and rounds ties to even as NumPy does. NaN becomes 0.
    fn byte(self) -> u8 {
        // Adding 2^23 leaves the rounded value in the low bits. Unlike `round`, it vectorizes everywhere.
        let level = if self > 0.0 { (self * 255.0).min(255.0) } else { 0.0 };
        (level + 8_388_608.0).to_bits() as u8
    }
}

/// A sample as an array gets it.
trait Target: Copy {
    fn from_level(level: impl Level) -> Self;
}

impl Target for u8 {
    fn from_level(level: impl Level) -> Self {
        level.byte()
    }
}

impl Target for f32 {
    fn from_level(level: impl Level) -> Self {
        level.unit()
    }
}

fn paint<S: Level, T: Target>(from: ArrayView3<'_, S>, to: &mut [T], format: Format) {
    if from.shape()[..2] != format.size {
        resize(from, to, format);
    } else if from.strides()[1..] == [3, 1] {
        let mut spare = Vec::new();
        for (y, row) in from.outer_iter().enumerate() {
            put_row(interleaved(row, &mut spare), y, to, format);
        }
    } else {
        let to = ArrayViewMut3::from_shape(format.shape(), to).expect("a canvas holds one frame");
        let mut to = if format.channels == Channels::First { to.permuted_axes([1, 2, 0]) } else { to };
        for (to, from) in to.axis_iter_mut(Axis(2)).zip(from.axis_iter(Axis(2))) {
            Zip::from(to).and(from).for_each(|to, &from| *to = T::from_level(from));
        }
    }
}

/// A W,3 row as consecutive pixels, copied into `spare` only if it is not stored that way.
fn interleaved<'a, S: Copy>(row: ArrayView2<'a, S>, spare: &'a mut Vec<S>) -> &'a [[S; 3]] {
    let samples = row.to_slice().unwrap_or_else(|| {
        spare.clear();
        row.iter().for_each(|&sample| spare.push(sample));
        spare
    });
    samples.as_chunks().0
}

fn put_row<S: Level, T: Target>(row: &[[S; 3]], y: usize, to: &mut [T], format: Format) {
    let [height, width] = format.size;
    match format.channels {
        Channels::Last => {
            for (to, &from) in to[y * width * 3..].iter_mut().zip(row.as_flattened()) {
                *to = T::from_level(from);
            }
        }
        Channels::First => {
            let (red, rest) = to[y * width..].split_at_mut(height * width);
            let (green, blue) = rest.split_at_mut(height * width);
            for (((red, green), blue), &[r, g, b]) in red.iter_mut().zip(green).zip(blue).zip(row) {
                (*red, *green, *blue) = (T::from_level(r), T::from_level(g), T::from_level(b));
            }
        }
    }
}

/// The two source pixels that one output pixel lies between, along one axis.
struct Tap {
    near: usize,
    far: usize,
    far_weight: f32,
}

impl Tap {
    /// Half-pixel centres, in `f32` like PyTorch's, so that the weights round alike.
    fn all(from: usize, to: usize) -> impl Iterator<Item = Self> {
        let scale = from as f32 / to as f32;
        (0..to).map(move |at| {
            let centre = (scale * (at as f32 + 0.5) - 0.5).max(0.0);
            let near = (centre as usize).min(from - 1);
            Self { near, far: (near + 1).min(from - 1), far_weight: (centre - near as f32).min(1.0) }
        })
    }

    fn blend(&self, near: f32, far: f32) -> f32 {
        near + (far - near) * self.far_weight
    }
}

/// Bilinear interpolation without antialiasing. Only the rows and columns under a tap are read.
fn resize<S: Level, T: Target>(from: ArrayView3<'_, S>, to: &mut [T], format: Format) {
    let [height, width] = format.size;
    let columns: Vec<Tap> = Tap::all(from.dim().1, width).collect();
    let mut blended = vec![[0.0; 3]; width];
    let mut spare_upper = Vec::new();
    let mut spare_lower = Vec::new();
    for (y, row) in Tap::all(from.dim().0, height).enumerate() {
        let upper = interleaved(from.index_axis(Axis(0), row.near), &mut spare_upper);
        let lower = interleaved(from.index_axis(Axis(0), row.far), &mut spare_lower);
        for (pixel, column) in blended.iter_mut().zip(&columns) {
            let above = [&upper[column.near], &upper[column.far]];
            let below = [&lower[column.near], &lower[column.far]];
            for (c, sample) in pixel.iter_mut().enumerate() {
                let across =
                    |[near, far]: [&[S; 3]; 2]| column.blend(near[c].lone_unit(), far[c].lone_unit());
                *sample = row.blend(across(above), across(below));
            }
        }
        put_row(&blended, y, to, format);
    }
}
