//! A batch that was read ahead.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ndarray::{ArrayView, Axis, CowArray, Ix1};

use crate::device::Parcel;
use crate::pixels::{Levels, UNIT};
use crate::samples::Values;
use crate::{Batch, Error, Pixels, Samples, Targets};

/// A copy of one batch, which no longer borrows its feed.
#[derive(Debug, Default)]
pub struct Held {
    ticket: u64,
    shape: Vec<usize>,
    bytes: Vec<u8>,
    levels: Vec<Levels>,
    erased: Vec<[usize; 4]>,
    targets: Option<Targets<'static>>,
}

impl Held {
    /// Takes the `picks` of the samples, or else those at `places`.
    pub(crate) fn fill(
        &mut self,
        samples: &Samples<'_>,
        places: Range<usize>,
        picks: Option<&[usize]>,
    ) -> Result<(), Error> {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let (bytes, levels, erased) = match &samples.inputs.0 {
            Values::Pixels(bytes) => (bytes.view(), &UNIT[..], &[][..]),
            Values::Levelled(pixels) => (pixels.bytes.view(), pixels.levels, pixels.erased),
            _ => return Err(Error::data("batches that are read ahead must be bytes")),
        };
        if !(samples.named_inputs.is_empty() && samples.named_targets.is_empty()) {
            return Err(Error::data("batches that are read ahead can have no further inputs or targets"));
        }
        if places.is_empty() {
            return Err(Error::no_samples());
        }
        let picks = picks.map_or_else(|| places.collect(), <[usize]>::to_vec);

        self.ticket = TICKETS.fetch_add(1, Relaxed);
        self.shape = [&[picks.len()], &bytes.shape()[1..]].concat();
        self.bytes.clear();
        let lack = |_| Error::too_large(format_args!("a batch of {:?}", self.shape));
        self.bytes.try_reserve_exact(self.shape.iter().product()).map_err(lack)?;
        for sample in picks.iter().map(|&pick| bytes.index_axis(Axis(0), pick)) {
            match sample.as_slice() {
                Some(sample) => self.bytes.extend_from_slice(sample),
                None => self.bytes.extend(sample),
            }
        }
        self.levels = levels.to_vec();
        self.erased = picks.iter().filter_map(|&pick| erased.get(pick).copied()).collect();
        self.targets = Some(match &samples.targets {
            Targets::Classes(classes) => {
                Targets::Classes(CowArray::<_, Ix1>::from(classes.select(Axis(0), &picks)))
            }
            Targets::Values(values) => {
                values.select(Axis(0), &picks).as_standard_layout().into_owned().into()
            }
        });
        Ok(())
    }

    pub(crate) fn parcel(&self) -> Parcel<'_> {
        let bytes =
            ArrayView::from_shape(&self.shape[..], &self.bytes).expect("they were copied by the shape");
        Parcel { ticket: self.ticket, pixels: Pixels { bytes, levels: &self.levels, erased: &self.erased } }
    }

    pub(crate) fn targets(&self) -> Targets<'_> {
        self.targets.as_ref().expect("it has been filled").view()
    }

    /// The batch as a loss sees it. Its inputs have no values.
    pub(crate) fn without_inputs(&self) -> Batch<'_> {
        let inputs = ArrayView::from_shape((self.shape[0], 0), &[]).expect("the shape is empty");
        Batch::new(inputs, self.targets())
    }
}
