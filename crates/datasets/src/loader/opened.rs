//! A dataset from when it is found until its account is closed.

use std::path::PathBuf;
use std::rc::Rc;

use ndarray::Axis;

use crate::formats::{Data, Reading};
use crate::{Account, Dataset, Images, Reason, Unit};

pub(super) struct Opened<'a> {
    pub(super) data: Box<dyn Data + 'a>,
    /// A named dataset has none.
    pub(super) path: Option<PathBuf>,
    pub(super) reading: Rc<Reading>,
}

impl Opened<'_> {
    /// Without the samples that hold a NaN or an infinity, if bad ones are to be skipped.
    pub(super) fn finite(&self, mut dataset: Dataset) -> Dataset {
        if let (true, Images::F32(images)) = (self.reading.skip_bad, &mut dataset.images) {
            let is_finite =
                |&sample: &usize| images.index_axis(Axis(0), sample).iter().all(|value| value.is_finite());
            let (good, bad): (Vec<_>, Vec<_>) = (0..dataset.labels.len()).partition(is_finite);
            for sample in &bad {
                self.reading.skip(
                    Reason::Bad,
                    Unit::Sample,
                    1,
                    format_args!("sample {sample} is not finite"),
                );
            }
            if !bad.is_empty() {
                *images = crate::layout::contiguous(images.select(Axis(0), &good));
                dataset.labels = dataset.labels.select(Axis(0), &good);
            }
        }
        dataset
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
