//! A collection as batches of network inputs, decoded ahead of their use.

mod adjust;
mod augment;
mod boxes;
mod epoch;
mod erase;
mod mix;
#[cfg(test)]
mod originals;
mod prepare;
mod value;

use std::fmt;
use std::sync::{Arc, OnceLock};

use rand::seq::SliceRandom;

pub use self::augment::Augment;
use self::epoch::Part;
pub use self::epoch::{Batch, BatchBytes, Epoch};
use self::prepare::Preparer;
use crate::random::{Purpose, generator};
use crate::{Collection, Error, Framing, Preprocess, Result, Survey};

const DEFAULT_CACHE_BYTES: usize = 1 << 30;

/// How a [`Collection`] is cut into batches. [`Collection::batches`] starts one; keep it for all epochs.
///
/// What a batch holds depends only on the seed, the epoch and its number: not on the threads, the cache, or
/// the batches that were read before it.
#[derive(Clone)]
#[must_use]
pub struct Batches {
    collection: Collection,
    size: usize,
    preprocess: Option<Preprocess>,
    framing: Option<Framing>,
    augment: Augment,
    shuffle: bool,
    drop_last: bool,
    seed: u64,
    threads: usize,
    cache: usize,
    rank: usize,
    ranks: usize,
    preparer: OnceLock<Result<Arc<Preparer>>>,
}

impl Collection {
    /// Batches of `size` samples, the last perhaps fewer. By default they are in order and not augmented.
    pub fn batches(&self, size: usize) -> Batches {
        Batches {
            collection: self.clone(),
            size,
            preprocess: None,
            framing: None,
            augment: Augment::none(),
            shuffle: false,
            drop_last: false,
            seed: 0,
            threads: 0,
            cache: DEFAULT_CACHE_BYTES,
            rank: 0,
            ranks: 1,
            preparer: OnceLock::new(),
        }
    }
}

impl Batches {
    /// What is done to each picture. Files need this. Without it arrays keep their shape, floats their values,
    /// and bytes are divided by 255.
    pub fn preprocess(self, preprocess: Preprocess) -> Self {
        Self { preprocess: Some(preprocess), framing: None, ..self.changed() }
    }

    /// In place of a preprocessing, for pictures with boxes: each batch then has their [objects](Batch::objects). It
    /// must give all pictures one shape.
    pub fn framing(self, framing: Framing) -> Self {
        Self { framing: Some(framing), preprocess: None, ..self.changed() }
    }

    /// Random changes to each sample, new in each epoch.
    pub fn augment(self, augment: Augment) -> Self {
        Self { augment, ..self.changed() }
    }

    /// Whether each epoch has an order of its own.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether each epoch leaves out a short last batch.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Decides the order and the augmentation. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self.changed() }
    }

    /// How many threads decode. The default, 0, is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self.changed() }
    }

    /// How many bytes of decoded and reduced pictures are kept for later epochs. The default is 1 GiB.
    pub fn cache(self, bytes: usize) -> Self {
        Self { cache: bytes, ..self.changed() }
    }

    /// Gives only the `rank`-th of `ranks` near-equal parts of each batch, and reads no other samples.
    ///
    /// The parts in order are the whole batch. A short last batch goes to as many ranks as can have two samples,
    /// which BatchNorm needs; the parts of the others are empty.
    pub fn share(self, rank: usize, ranks: usize) -> Self {
        Self { rank, ranks, ..self }
    }

    /// The number of batches in an epoch.
    pub fn len(&self) -> usize {
        let size = self.size.max(1);
        if self.drop_last { self.collection.len() / size } else { self.collection.len().div_ceil(size) }
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Decodes every sample now, so that no bad file stops an epoch. This also fills the cache. With a
    /// [share](Self::share), the ranks divide the samples among them.
    ///
    /// # Errors
    ///
    /// As for [`Survey::require_readable`], or if a setting is out of range or does not suit the samples.
    pub fn check(&self) -> Result<Survey> {
        let preparer = self.preparer()?;
        let keep = |index, frame| preparer.keep(index, frame);
        let items = self.collection.items().skip(self.rank).step_by(self.ranks).collect();
        let survey = preparer.pool.install(|| self.collection.survey_with(items, keep));
        survey.require_readable()?;
        if self.preprocess.is_some() && self.collection.arrays().is_some() && !self.is_empty() {
            self.collection.frame(0)?;
        }
        Ok(survey)
    }

    /// The samples of `epoch`, in the order that its batches hold them.
    pub fn order(&self, epoch: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.collection.len()).collect();
        if self.shuffle {
            order.shuffle(&mut generator(Purpose::Order, self.seed, epoch, 0));
        }
        order
    }

    /// Starts to decode the batches of `epoch`.
    ///
    /// # Errors
    ///
    /// If a setting is out of range or does not suit the samples.
    pub fn epoch(&self, epoch: usize) -> Result<Epoch> {
        self.epoch_from(epoch, 0)
    }

    /// As [`epoch`](Self::epoch), from its batch `first`. The earlier ones are not read.
    ///
    /// # Errors
    ///
    /// If a setting is out of range or does not suit the samples.
    pub fn epoch_from(&self, epoch: usize, first: usize) -> Result<Epoch> {
        self.start(epoch, first, false)
    }

    /// As [`epoch_from`](Self::epoch_from), but each batch has [bytes](Batch::bytes) in place of its images, as a GPU
    /// would rather have. Arrays of floats, mixup and CutMix have no such form, and give `None`.
    ///
    /// # Errors
    ///
    /// If a setting is out of range or does not suit the samples.
    pub fn epoch_of_bytes(&self, epoch: usize, first: usize) -> Result<Option<Epoch>> {
        self.preparer()?.levels.is_some().then(|| self.start(epoch, first, true)).transpose()
    }

    fn start(&self, epoch: usize, first: usize, as_bytes: bool) -> Result<Epoch> {
        let preparer = self.preparer()?;
        let part = |(number, batch): (usize, &[usize])| {
            let ranks =
                if batch.len() < self.size { self.ranks.min(batch.len() / 2).max(1) } else { self.ranks };
            let [start, end] =
                [self.rank, self.rank + 1].map(|rank| (batch.len() * rank.min(ranks)).div_ceil(ranks));
            Part { number, whole: batch.to_vec(), own: start..end }
        };
        Epoch::start(
            preparer,
            epoch,
            self.order(epoch).chunks(self.size).take(self.len()).enumerate().skip(first).map(part).collect(),
            as_bytes,
        )
    }

    fn preparer(&self) -> Result<Arc<Preparer>> {
        if self.size == 0 {
            return Err(Error::invalid_argument("a batch needs at least one sample"));
        }
        if self.rank >= self.ranks {
            return Err(Error::invalid_argument(format_args!(
                "there is no rank {} of {}",
                self.rank, self.ranks
            )));
        }
        self.preparer.get_or_init(|| Preparer::new(self).map(Arc::new)).clone()
    }

    /// Forgets the threads and the cache that earlier settings made.
    fn changed(self) -> Self {
        Self { preparer: OnceLock::new(), ..self }
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Batches");
        fields.field("collection", &self.collection).field("size", &self.size).finish_non_exhaustive()
    }
}
