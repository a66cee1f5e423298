//! Labelled images in memory.

use ndarray::{Array, Array1, ArrayD, ArrayViewD, Dimension};

use crate::layout::{contiguous, rearrange};
use crate::{Error, Layout, Result, normalize};

/// A batch of images whose first axis counts the samples. Those that this crate returns are contiguous,
/// in row order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Images {
    /// Bytes as they were stored, unscaled.
    U8(ArrayD<u8>),
    /// Normalized values, or those of a file that does not hold bytes.
    F32(ArrayD<f32>),
}

impl Images {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::U8(images) => images.shape(),
            Self::F32(images) => images.shape(),
        }
    }

    /// Borrows the images as bytes.
    ///
    /// # Errors
    ///
    /// If they are f32. Nothing is converted.
    pub fn as_u8(&self) -> Result<ArrayViewD<'_, u8>> {
        match self {
            Self::U8(images) => Ok(images.view()),
            Self::F32(_) => Err(Error::invalid_argument("the images are f32, not u8")),
        }
    }

    /// Borrows the images as floats.
    ///
    /// # Errors
    ///
    /// If they are u8. Nothing is converted.
    pub fn as_f32(&self) -> Result<ArrayViewD<'_, f32>> {
        match self {
            Self::F32(images) => Ok(images.view()),
            Self::U8(_) => Err(Error::invalid_argument("the images are u8, not f32")),
        }
    }

    pub(crate) fn rearranged(self, from: Layout, to: Layout) -> Result<Self> {
        Ok(match self {
            Self::U8(images) => Self::U8(rearrange(images, from, to)?),
            Self::F32(images) => Self::F32(rearrange(images, from, to)?),
        })
    }
}

impl<D: Dimension> From<Array<u8, D>> for Images {
    fn from(images: Array<u8, D>) -> Self {
        Self::U8(images.into_dyn())
    }
}

impl<D: Dimension> From<Array<f32, D>> for Images {
    fn from(images: Array<f32, D>) -> Self {
        Self::F32(images.into_dyn())
    }
}

/// Images with one label each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dataset {
    /// As loaded: N,H,W for grey, N,C,H,W where the data has a channel axis, other ranks as stored.
    pub images: Images,
    /// The class of each image, counted from 0.
    pub labels: Array1<u32>,
    /// The name of each class, by label. Empty when the data has no names.
    pub classes: Vec<String>,
    /// Where the channel axis is, so that changes of layout can follow one another.
    layout: Layout,
}

impl Dataset {
    /// Pairs images (N,H,W, N,C,H,W or any other N,…) with their labels.
    ///
    /// # Errors
    ///
    /// If the images have fewer than two axes, or the counts differ.
    pub fn new(images: impl Into<Images>, labels: impl Into<Array1<u32>>) -> Result<Self> {
        let images = images.into();
        let labels = contiguous(labels.into());
        match *images.shape() {
            [count, _, ..] if count == labels.len() => {}
            [count, _, ..] => {
                let cause = format!("there are {count} images but {} labels", labels.len());
                return Err(Error::invalid_data(cause));
            }
            ref shape => {
                let cause = format!("images need at least 2 axes, but their shape is {shape:?}");
                return Err(Error::invalid_data(cause));
            }
        }
        let images = match images {
            Images::U8(images) => Images::U8(contiguous(images)),
            Images::F32(images) => Images::F32(contiguous(images)),
        };
        Ok(Self { images, labels, classes: Vec::new(), layout: Layout::PyTorch })
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// A copy with f32 images standardised over `axes` of their present shape. See [`normalize`].
    ///
    /// For N,H,W, `[1, 2]` treats each image alone and `[0, 1, 2]` the set as a whole. For N,C,H,W,
    /// `[0, 2, 3]` treats each channel alone.
    ///
    /// # Errors
    ///
    /// If `axes` is empty, repeats an axis or names one that the images lack.
    pub fn normalize(&self, axes: &[usize]) -> Result<Self> {
        let images = Images::F32(match &self.images {
            Images::U8(images) => normalize(images.view(), axes)?,
            Images::F32(images) => normalize(images.view(), axes)?,
        });
        Ok(Self { images, labels: self.labels.clone(), classes: self.classes.clone(), layout: self.layout })
    }

    /// Arranges the images as `layout` has them, from whichever layout they are in. N,H,W gains a
    /// channel axis.
    ///
    /// # Errors
    ///
    /// If the images have neither 3 nor 4 axes.
    pub fn into_layout(self, layout: Layout) -> Result<Self> {
        Ok(Self { images: self.images.rearranged(self.layout, layout)?, layout, ..self })
    }
}
