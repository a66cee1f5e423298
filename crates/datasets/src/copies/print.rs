//! Reading each sample once, for what the search needs of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use fatwood_images::Filter;
use flate2::Crc;
use rayon::prelude::*;

use super::look::{Look, SIDE};
use crate::collection::row;
use crate::{Collection, Error, Frame, Images, Result, Survey};

/// A picture with a shorter side has too little detail to tell a near copy from a look-alike.
const LEAST_SIDE: usize = 16;

/// What is kept of a sample.
pub(super) struct Print {
    /// The same for samples with the same values.
    pub(super) checksum: u64,
    /// Only pictures with some detail have one.
    pub(super) look: Option<Box<Look>>,
}

impl Print {
    /// `values` are those of the sample, which `frame` shows if it is a picture.
    fn new(values: &[u8], frame: Option<&Frame>) -> Result<Self> {
        // The CRC is quick but too short. What else goes in is small, and tells nearly all pictures apart by itself.
        let mut whole = Crc::new();
        whole.update(values);
        let mut hasher = DefaultHasher::new();
        (whole.sum(), frame.map(Frame::width)).hash(&mut hasher);
        let Some(frame) = frame.filter(|frame| frame.height().min(frame.width()) >= LEAST_SIDE) else {
            values.hash(&mut hasher);
            return Ok(Self { checksum: hasher.finish(), look: None });
        };
        let small =
            frame.resize_and_crop([SIDE; 2], Filter::Bilinear, [0; 2], [SIDE; 2]).map_err(Error::picture)?;
        bytes(&small).hash(&mut hasher);
        let look = Box::new(Look::new(bytes(&small).as_chunks().0));
        Ok(Self { checksum: hasher.finish(), look: (!look.is_blank()).then_some(look) })
    }
}

fn bytes(frame: &Frame) -> &[u8] {
    frame.view().to_slice().expect("a frame is in row order")
}

impl Collection {
    /// Surveys `items`, and fills the place in `prints` of each of their samples that can be read.
    pub(super) fn take_prints(&self, items: &[Range<usize>], prints: &[OnceLock<Print>]) -> Survey {
        if let Some(images) = self.arrays() {
            items.par_iter().flat_map_iter(Range::clone).for_each(|index| {
                let item = self.samples[index].item;
                let values = match images {
                    Images::U8(images) => row(images, item),
                    Images::F32(images) => bytemuck::cast_slice(row(images, item)),
                };
                _ = Print::new(values, self.frame(index).ok().as_ref()).map(|print| prints[index].set(print));
            });
        }
        self.survey_with(items.to_vec(), |index, frame| {
            let print = Print::new(bytes(&frame), Some(&frame))?;
            // Any two clips may fade to black.
            if print.look.is_some() || !self.store.is_clip(self.samples[index].item) {
                _ = prints[index].set(print);
            }
            Ok(())
        })
    }
}
