//! Where the channel axis goes.

use std::fmt;
use std::str::FromStr;

use ndarray::{Array, ArrayD, Axis, Dimension, Ix4};

use crate::{Error, Result};

/// The order of a batch's axes, named after the framework that expects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// N,C,H,W.
    PyTorch,
    /// N,H,W,C.
    TensorFlow,
    /// N,C,H,W.
    MxNet,
}

impl Layout {
    fn channel_axis(self) -> Axis {
        match self {
            Self::PyTorch | Self::MxNet => Axis(1),
            Self::TensorFlow => Axis(3),
        }
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "pytorch" => Ok(Self::PyTorch),
            "tensorflow" => Ok(Self::TensorFlow),
            "mxnet" => Ok(Self::MxNet),
            _ => Err(Error::invalid_argument(format_args!(
                "unknown layout {name:?}: use pytorch, tensorflow or mxnet"
            ))),
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::PyTorch => "pytorch",
            Self::TensorFlow => "tensorflow",
            Self::MxNet => "mxnet",
        })
    }
}

/// Arranges an N,H,W or N,C,H,W batch as `layout` has it, contiguous. N,H,W gains a channel axis.
///
/// A contiguous batch is copied only to move several channels last.
///
/// ```
/// use fatwood_datasets::{Layout, ndarray::Array3, to_layout};
///
/// let grey = Array3::<u8>::zeros((5, 28, 28));
/// assert_eq!(to_layout(grey, Layout::TensorFlow)?.shape(), [5, 28, 28, 1]);
/// # Ok::<(), fatwood_datasets::Error>(())
/// ```
///
/// # Errors
///
/// If the batch has neither 3 nor 4 axes.
pub fn to_layout<T: Clone, D: Dimension>(batch: Array<T, D>, layout: Layout) -> Result<ArrayD<T>> {
    rearrange(batch.into_dyn(), Layout::PyTorch, layout)
}

/// As [`to_layout`], for a batch whose channel axis, if it has one, is where `from` puts it.
pub(crate) fn rearrange<T: Clone>(mut batch: ArrayD<T>, from: Layout, to: Layout) -> Result<ArrayD<T>> {
    let shape = batch.shape().to_vec();
    if batch.ndim() == 3 {
        batch.insert_axis_inplace(from.channel_axis());
    }
    let batch = batch.into_dimensionality::<Ix4>().map_err(|_| {
        Error::invalid_argument(format_args!(
            "the {to} layout needs images with 3 or 4 axes, but their shape is {shape:?}"
        ))
    })?;
    let order = match (from.channel_axis(), to.channel_axis()) {
        (Axis(1), Axis(3)) => [0, 2, 3, 1],
        (Axis(3), Axis(1)) => [0, 3, 1, 2],
        _ => [0, 1, 2, 3],
    };
    Ok(contiguous(batch.permuted_axes(order)).into_dyn())
}

/// The array in row order, copied only if it is not.
pub(crate) fn contiguous<T: Clone, D: Dimension>(array: Array<T, D>) -> Array<T, D> {
    if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() }
}

/// The layout that a shape of four axes shows, or `None` where it could be either.
pub(crate) fn infer([_, second, third, last]: [usize; 4]) -> Option<Layout> {
    let grey_or_rgb = |len| len == 1 || len == 3;
    match (grey_or_rgb(second), grey_or_rgb(third), grey_or_rgb(last)) {
        (true, _, false) => Some(Layout::PyTorch),
        (false, false, true) => Some(Layout::TensorFlow),
        (false, _, false) if second < third.min(last) => Some(Layout::PyTorch),
        _ => None,
    }
}
