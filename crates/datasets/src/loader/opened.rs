//! A dataset from when it is found until its account is closed.

use std::path::PathBuf;
use std::rc::Rc;

use ndarray::Axis;

use crate::formats::{Data, Reading, Stored};
use crate::layout::contiguous;
use crate::{Account, Dataset, Images, Layout, Reason, Result, Unit};

pub(super) struct Opened<'a> {
    pub(super) data: Box<dyn Data + 'a>,
    /// A named dataset has none.
    pub(super) path: Option<PathBuf>,
    pub(super) reading: Rc<Reading>,
}

impl Opened<'_> {
    /// Without the samples that have a negative label or hold a NaN or an infinity, if bad ones are to be skipped.
    pub(super) fn dataset(&self, mut stored: Stored, layout: Option<Layout>) -> Result<Dataset> {
        if !self.reading.skip_bad {
            return stored.into_dataset(layout);
        }
        let origin = stored.images.origin.clone();
        let is_labelled = stored.labels.clear_negatives();
        let mut dataset = stored.into_dataset(layout)?;
        let is_finite = |sample| match &dataset.images {
            Images::F32(images) => images.index_axis(Axis(0), sample).iter().all(|value| value.is_finite()),
            Images::U8(_) => true,
        };
        let mut good = Vec::new();
        for (sample, is_labelled) in is_labelled.into_iter().enumerate() {
            if is_labelled && is_finite(sample) {
                good.push(sample);
            } else {
                let fault = if is_labelled { "is not finite" } else { "has a negative label" };
                self.reading.skip(
                    Reason::Bad,
                    Unit::Sample,
                    1,
                    format_args!("{origin}: sample {sample} {fault}"),
                );
            }
        }
        if good.len() < dataset.len() {
            dataset.labels = dataset.labels.select(Axis(0), &good);
            dataset.images = match &dataset.images {
                Images::U8(images) => contiguous(images.select(Axis(0), &good)).into(),
                Images::F32(images) => contiguous(images.select(Axis(0), &good)).into(),
            };
        }
        Ok(dataset)
    }

    /// Without the items that cannot be read, if bad ones are to be skipped.
    #[cfg(feature = "images")]
    pub(super) fn readable(&self, all: crate::Collection) -> crate::Collection {
        if !self.reading.skip_bad {
            return all;
        }
        let (readable, faults) = all.readable();
        faults.iter().for_each(|fault| self.reading.skip(Reason::Bad, Unit::Sample, 1, fault));
        let counts = all.counts().into_iter().zip(readable.counts());
        for (class, _) in
            all.classes().iter().zip(counts).filter(|(_, (before, now))| *before > 0 && *now == 0)
        {
            self.reading.note(format_args!("a split has no readable sample left in the class {class:?}"));
        }
        readable
    }

    /// Counts the files that were not used, and logs the account.
    pub(super) fn close(self) -> Account {
        let account = self.reading.close(self.path.as_deref(), &self.data.used());
        account.log();
        account
    }
}
