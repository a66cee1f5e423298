//! From one sample to a network's input.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rand::RngExt;
use rayon::ThreadPool;

use super::random::{Purpose, generator};
use super::{Augment, Batches};
use crate::collection::{row, workers};
use crate::{Collection, Error, Frame, Images, Preprocess, Result};

/// The checked settings of [`Batches`], and what its epochs share.
pub(super) struct Preparer {
    pub(super) collection: Collection,
    pub(super) pool: ThreadPool,
    /// Of one result.
    pub(super) shape: Vec<usize>,
    preprocess: Option<Preprocess>,
    augment: Augment,
    seed: u64,
    /// Reduced pictures, by sample. The first to come stay: in a shuffled order no other choice hits more often.
    kept: Vec<OnceLock<Box<Frame>>>,
    room: AtomicUsize,
}

impl Preparer {
    pub(super) fn new(settings: &Batches) -> Result<Self> {
        let Batches { collection, preprocess, augment, seed, .. } = settings.clone();
        let shape = match (&preprocess, collection.arrays()) {
            (Some(_), Some(Images::F32(_))) => {
                return Err(Error::invalid_argument(
                    "arrays of floats are used as they are, with no preprocessing",
                ));
            }
            (Some(preprocess), _) => preprocess.shape().to_vec(),
            (None, Some(images)) => images.shape()[1..].to_vec(),
            (None, None) => return Err(Error::invalid_argument("pictures in files need a preprocessing")),
        };
        if !(augment.least_area > 0.0 && augment.least_area <= 1.0) {
            let cause =
                format_args!("a crop keeps above 0 and up to 1 of the area, not {}", augment.least_area);
            return Err(Error::invalid_argument(cause));
        }
        if shape.contains(&0) || (shape.len() < 2 && augment != Augment::none()) {
            return Err(Error::invalid_argument(format_args!("samples of shape {shape:?} are not pictures")));
        }
        let room = if collection.arrays().is_some() { 0 } else { settings.cache };
        let kept = vec![OnceLock::new(); if room > 0 { collection.len() } else { 0 }];
        let pool = workers(settings.threads)?;
        Ok(Self { collection, pool, shape, preprocess, augment, seed, kept, room: room.into() })
    }

    /// Writes sample `index`, as `epoch` sees it, to `values`.
    pub(super) fn fill(&self, epoch: usize, index: usize, values: &mut [f32]) -> Result<()> {
        let random = || generator(Purpose::Augment, self.seed, epoch, index);
        let mut random = (self.augment != Augment::none()).then(random);
        let flip = random.as_mut().is_some_and(|random| random.random()) && self.augment.flip;
        let crop = random.as_mut().filter(|_| self.augment.crops());
        if let Some(preprocess) = &self.preprocess {
            let mut frame = self.reduced(index)?;
            if let Some(random) = crop {
                frame = Cow::Owned(self.augment.cut(&frame, preprocess, random).map_err(Error::picture)?);
            }
            preprocess.normalize_into(&frame, values).map_err(Error::picture)?;
        } else {
            self.copy(index, values);
            if let (Some(random), Some(&size)) = (crop, self.shape.last_chunk()) {
                self.augment.shift(values, size, random);
            }
        }
        if flip {
            values.chunks_exact_mut(self.shape[self.shape.len() - 1]).for_each(<[f32]>::reverse);
        }
        Ok(())
    }

    /// Whether a sample costs no more than moving its values.
    pub(super) fn only_copies(&self) -> bool {
        self.preprocess.is_none()
    }

    fn copy(&self, index: usize, values: &mut [f32]) {
        let item = self.collection.samples[index].item;
        match self.collection.arrays().expect("files have a preprocessing") {
            Images::U8(images) => {
                values
                    .iter_mut()
                    .zip(row(images, item))
                    .for_each(|(value, &byte)| *value = f32::from(byte) / 255.0);
            }
            Images::F32(images) => values.copy_from_slice(row(images, item)),
        }
    }

    /// The sample with all done to it that is the same in every epoch.
    fn reduced(&self, index: usize) -> Result<Cow<'_, Frame>> {
        if let Some(frame) = self.kept.get(index).and_then(OnceLock::get) {
            return Ok(Cow::Borrowed(frame));
        }
        let frame = self.reduce(self.collection.frame(index)?)?;
        self.offer(index, &frame);
        Ok(Cow::Owned(frame))
    }

    fn reduce(&self, frame: Frame) -> Result<Frame> {
        let Some(preprocess) = &self.preprocess else { return Ok(frame) };
        let ([_, height, width], picture) = (preprocess.shape(), [frame.height(), frame.width()]);
        if !self.augment.crops() {
            return preprocess.fit(&frame).map_err(Error::picture);
        }
        match self.augment.working_size(picture, [height, width]) {
            size if size == picture => Ok(frame),
            size => frame.resize_and_crop(size, preprocess.filter(), [0, 0], size).map_err(Error::picture),
        }
    }

    /// Keeps a copy of `frame` if there is room. The first that does not fit closes the cache.
    fn offer(&self, index: usize, frame: &Frame) {
        let bytes = frame.view().len();
        if self
            .room
            .fetch_update(Relaxed, Relaxed, |room| Some(room.saturating_sub(bytes)))
            .is_ok_and(|room| room >= bytes)
        {
            self.kept[index].get_or_init(|| frame.clone().into());
        }
    }

    /// Keeps a sample that has been decoded anyway, if there is room.
    pub(super) fn keep(&self, index: usize, frame: Frame) -> Result<()> {
        if self.room.load(Relaxed) > 0 && self.kept[index].get().is_none() {
            self.offer(index, &self.reduce(frame)?);
        }
        Ok(())
    }
}
