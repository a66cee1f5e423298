//! Pictures as bytes, which stand for a model's inputs.

use ndarray::{ArrayView, ArrayViewD, Dimension};

use crate::Error;

/// What each byte stands for.
pub(crate) type Levels = [f32; 256];

/// `byte / 255`.
pub(crate) static UNIT: [Levels; 1] = {
    let mut levels = [0.0; 256];
    let mut byte = 0;
    while byte < levels.len() {
        levels[byte] = byte as f32 / 255.0;
        byte += 1;
    }
    [levels]
};

/// Inputs as bytes with a table of their values, which is a quarter of the way to a GPU. They convert to
/// [`Inputs`](crate::Inputs).
#[derive(Clone, Debug)]
pub struct Pixels<'a> {
    pub(crate) bytes: ArrayViewD<'a, u8>,
    pub(crate) levels: &'a [Levels],
    pub(crate) erased: &'a [[usize; 4]],
}

impl<'a> Pixels<'a> {
    /// The first axis of `bytes` counts samples. There is one table of `levels` for them all, or one for each of three
    /// channels along the second axis.
    ///
    /// `erased` is empty, or has the top, left, height and width of a rectangle for each sample, in its last two axes.
    /// The inputs there are 0.
    pub fn new<D: Dimension>(
        bytes: ArrayView<'a, u8, D>,
        levels: &'a [[f32; 256]],
        erased: &'a [[usize; 4]],
    ) -> Result<Self, Error> {
        let bytes = bytes.into_dyn();
        let shape = bytes.shape();
        let has_levels = matches!((levels.len(), shape), (1, [_, ..]) | (3, [_, 3, ..]));
        let is_inside = |&[top, left, rows, columns]: &[usize; 4]| match *shape {
            [samples, .., height, width] => {
                erased.len() == samples
                    && top.saturating_add(rows) <= height
                    && left.saturating_add(columns) <= width
            }
            _ => false,
        };
        if !(bytes.is_standard_layout() && has_levels && erased.iter().all(is_inside)) {
            return Err(Error::data(format!(
                "bytes of shape {shape:?} must be in the standard layout, and suit their {} tables and {} rectangles",
                levels.len(),
                erased.len()
            )));
        }
        Ok(Self { bytes, levels, erased })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.bytes.shape()
    }

    /// In row order.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes.to_slice().expect("they are in the standard layout")
    }

    /// One table, or three.
    pub fn levels(&self) -> &'a [[f32; 256]] {
        self.levels
    }

    /// No rectangle, or one for each sample.
    pub fn erased(&self) -> &'a [[usize; 4]] {
        self.erased
    }

    /// The height and width that the rectangles lie in.
    pub fn sides(&self) -> [usize; 2] {
        self.shape()[1..].last_chunk().copied().unwrap_or([1, 1])
    }

    pub(crate) fn view(&self) -> Pixels<'_> {
        Pixels { bytes: self.bytes.view(), levels: self.levels, erased: self.erased }
    }

    /// Writes what one sample stands for.
    pub(crate) fn expand(&self, sample: usize, values: &mut [f32]) {
        let bytes = &self.bytes()[sample * values.len()..][..values.len()];
        let each = values.len() / self.levels.len();
        for ((values, bytes), levels) in values.chunks_mut(each).zip(bytes.chunks(each)).zip(self.levels) {
            values.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = levels[usize::from(byte)]);
        }
        if let Some(&[top, left, rows, columns]) = self.erased.get(sample) {
            let [height, width] = self.sides();
            for plane in values.chunks_mut(height * width) {
                plane.chunks_mut(width).skip(top).take(rows).for_each(|row| row[left..][..columns].fill(0.0));
            }
        }
    }
}
