//! From a collection to arrays.

use ndarray::{Array4, Axis};
use rayon::prelude::*;

use super::{Collection, Store};
use crate::{Dataset, Error, ErrorKind, Images, Result};

impl Collection {
    /// Reads every sample into memory, unscaled: as N,H,W if all files are grey, and otherwise as N,3,H,W.
    ///
    /// # Errors
    ///
    /// If a file is unreadable, the pictures differ in size, or they may have several labels.
    pub fn to_dataset(&self) -> Result<Dataset> {
        if self.is_multi_label() {
            let cause = "arrays have one label for each sample, and these samples may have several";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let rows = || self.samples.iter().map(|sample| sample.item).collect::<Vec<_>>();
        let images = match &*self.store {
            Store::Arrays(Images::U8(images)) => images.select(Axis(0), &rows()).into(),
            Store::Arrays(Images::F32(images)) => images.select(Axis(0), &rows()).into(),
            _ => self.decode_all()?,
        };
        let mut dataset = Dataset::new(images, self.labels.to_vec())?;
        if self.named {
            dataset.classes = self.classes.to_vec();
        }
        Ok(dataset)
    }

    fn decode_all(&self) -> Result<Images> {
        if self.is_empty() {
            return Ok(Array4::<u8>::zeros([0, 3, 0, 0]).into());
        }
        let first = self.frame(0)?;
        let shape @ [_, _, height, width] = [self.len(), 3, first.height(), first.width()];
        let len = shape.iter().try_fold(1, |len: usize, &side| len.checked_mul(side));
        let no_room = || Error::new(ErrorKind::Io, format_args!("not enough memory for the shape {shape:?}"));
        let bytes = len.and_then(|len| bytemuck::try_zeroed_vec(len).ok()).ok_or_else(no_room)?;
        let mut images = Array4::<u8>::from_shape_vec(shape, bytes).map_err(Error::invalid_data)?;

        let mut slots = images.outer_iter_mut();
        let items: Vec<_> =
            self.items().map(|item| (slots.by_ref().take(item.len()).collect::<Vec<_>>(), item)).collect();
        let outcomes = items.into_par_iter().map(|(mut slots, item)| {
            let mut grey = false;
            self.read(item.clone(), |index, frame| {
                if [frame.height(), frame.width()] != [height, width] {
                    return Err(Error::invalid_data(format_args!(
                        "{} is {}x{}, but {} is {height}x{width}; one array needs pictures of one size",
                        self.name(item.start),
                        frame.height(),
                        frame.width(),
                        self.name(0)
                    )));
                }
                slots[index - item.start].assign(&frame.view().permuted_axes([2, 0, 1]));
                grey = frame.was_grey();
                Ok(())
            })?;
            Ok(grey)
        });
        let all_grey = outcomes.try_reduce(|| true, |a, b| Ok(a && b))?;
        Ok(if all_grey { images.index_axis(Axis(1), 0).to_owned().into() } else { images.into() })
    }
}
