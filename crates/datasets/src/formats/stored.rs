//! From arrays as a file holds them to a checked [`Dataset`].

use std::fmt::Display;

use ndarray::{Array, ArrayD, Dimension};

use crate::array::match_array;
use crate::{AnyArray, Dataset, Error, Images, Layout, Result, layout};

const DECLARE: &str = "say how it is stored with --stored-layout (Loader::stored_layout)";

/// An array, and how messages name the place it came from.
pub(crate) struct Part {
    pub(crate) array: AnyArray,
    pub(crate) origin: String,
}

impl Part {
    pub(super) fn bytes<D: Dimension>(images: Array<u8, D>, origin: &str) -> Self {
        Self { array: AnyArray::U8(images.into_dyn()), origin: origin.into() }
    }

    pub(super) fn labels(labels: Vec<u32>, origin: &str) -> Self {
        Self { array: AnyArray::U32(Array::from(labels).into_dyn()), origin: origin.into() }
    }

    /// Sets the negative labels to 0, and says of each whether it was a class already.
    pub(crate) fn clear_negatives(&mut self) -> Vec<bool> {
        fn clear<T: Copy + Default + Ord>(labels: &mut ArrayD<T>) -> Vec<bool> {
            let are_classes = labels.iter().map(|&label| label >= T::default()).collect();
            labels.mapv_inplace(|label| label.max(T::default()));
            are_classes
        }
        match_array!(&mut self.array, integers(labels) => clear(labels), floats(labels) => vec![true; labels.len()])
    }

    pub(super) fn class_indices(&self) -> Result<Vec<u32>> {
        to_labels(&self.array).map_err(|error| error.at(&self.origin))
    }
}

/// What a format reads.
pub(crate) struct Stored {
    pub(crate) images: Part,
    pub(crate) labels: Part,
    pub(crate) classes: Vec<String>,
}

impl Stored {
    /// `declared` is the layout of images with four axes, if the caller knows it.
    pub(crate) fn into_dataset(self, declared: Option<Layout>) -> Result<Dataset> {
        let Self { images: Part { array, origin }, labels, classes } = self;
        let images = to_images(array, declared, &origin)?;
        let indices = labels.class_indices()?;
        let mut dataset = Dataset::new(images, indices)
            .map_err(|error| error.at(format_args!("{origin} and {}", labels.origin)))?;
        dataset.classes = classes;
        Ok(dataset)
    }
}

fn to_images(array: AnyArray, declared: Option<Layout>, origin: &str) -> Result<Images> {
    let stored_layout = match <[usize; 4]>::try_from(array.shape()) {
        Ok(shape) => Some(match declared.or_else(|| layout::infer(shape)) {
            Some(layout @ Layout::TensorFlow) if declared.is_none() && matches!(array, AnyArray::F32(_)) => {
                log::warn!("{origin}: shape {shape:?} is read as N,H,W,C; if it is not, {DECLARE}");
                layout
            }
            Some(layout) => layout,
            None if matches!(array, AnyArray::F32(_)) => {
                log::warn!(
                    "{origin}: shape {shape:?} could be N,H,W,C; it is read as N,C,H,W. If it is not, {DECLARE}"
                );
                Layout::PyTorch
            }
            None => {
                return Err(Error::invalid_data(format_args!(
                    "{origin}: shape {shape:?} could be N,C,H,W or N,H,W,C; save the images as float32 \
                     N,C,H,W, or {DECLARE}"
                )));
            }
        }),
        Err(_) => None,
    };
    let images = match array {
        AnyArray::U8(bytes) => Images::U8(bytes),
        other => Images::F32(other.into_f32()),
    };
    match stored_layout {
        Some(layout) => images.rearranged(layout, Layout::PyTorch),
        None => Ok(images),
    }
}

fn to_labels(array: &AnyArray) -> Result<Vec<u32>> {
    let shape = array.shape();
    if !matches!(shape, [_] | [_, 1]) {
        return Err(Error::invalid_data(format_args!(
            "labels must be one class index per sample, N or N,1, but their shape is {shape:?}"
        )));
    }
    match_array!(
        array,
        integers(labels) => class_indices(labels),
        floats(_) => Err(Error::invalid_data("labels must be integers, but they are floats")),
    )
}

fn class_indices<T: Copy + Display + TryInto<u32>>(labels: &ArrayD<T>) -> Result<Vec<u32>> {
    let convert = |(sample, &label): (usize, &T)| {
        label.try_into().map_err(|_| {
            Error::invalid_data(format_args!(
                "the label of sample {sample} is {label}, but labels run from 0 to {}",
                u32::MAX
            ))
        })
    };
    labels.iter().enumerate().map(convert).collect()
}
