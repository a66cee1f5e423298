//! From one sample to a network's input.

use std::borrow::Cow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rand::RngExt;
use rayon::ThreadPool;

use super::boxes::{Flips, follow};
use super::erase::erase;
use super::mix::Mix;
use super::value::Value;
use super::{Augment, Batches};
use crate::collection::{row, workers};
use crate::random::{Purpose, generator};
use crate::{Collection, Error, Frame, Framing, Images, Object, Preprocess, Result};

/// The checked settings of [`Batches`], and what its epochs share.
pub(super) struct Preparer {
    pub(super) collection: Collection,
    pub(super) pool: ThreadPool,
    /// Of one result.
    pub(super) shape: Vec<usize>,
    /// What each byte stands for, in all channels or in each, if bytes can stand for the results.
    pub(super) levels: Option<Arc<[[f32; 256]]>>,
    /// With a framing, it only normalizes.
    preprocess: Option<Preprocess>,
    framing: Option<Framing>,
    augment: Augment,
    seed: u64,
    /// Reduced pictures, by sample. The first to come stay: in a shuffled order no other choice hits more often.
    kept: Vec<OnceLock<Box<Frame>>>,
    room: AtomicUsize,
}

/// What a sample has beside its values.
#[derive(Default)]
pub(super) struct Prepared {
    /// With a framing.
    pub objects: Vec<Object>,
    pub erased: Option<[usize; 4]>,
}

impl Preparer {
    pub(super) fn new(settings: &Batches) -> Result<Self> {
        let Batches { collection, mut preprocess, framing, augment, seed, .. } = settings.clone();
        if let Some(framing) = &framing {
            let fault = "a framing is for pictures with boxes, and must give them all one shape";
            let shape = framing.shape().filter(|_| collection.has_boxes());
            let [_, height, width] = shape.ok_or_else(|| Error::invalid_argument(fault))?;
            preprocess = Some(framing.normalization([height, width]).map_err(Error::picture)?);
            augment.check_for_boxes()?;
        }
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
        augment.check()?;
        if shape.contains(&0) || (shape.len() < 2 && augment != Augment::none()) {
            return Err(Error::invalid_argument(format_args!("samples of shape {shape:?} are not pictures")));
        }
        let is_picture = matches!(shape[..], [_, _] | [1 | 3, _, _]);
        if augment.adjusts() && (!is_picture || matches!(collection.arrays(), Some(Images::F32(_)))) {
            return Err(Error::invalid_argument(
                "TrivialAugment, rotation and colour jitter need pictures of bytes, in grey or RGB, which these arrays are not",
            ));
        }
        let room = if collection.arrays().is_some() { 0 } else { settings.cache };
        let kept = vec![OnceLock::new(); if room > 0 { collection.len() } else { 0 }];
        let pool = workers(settings.threads)?;
        let levels = match (&preprocess, collection.arrays()) {
            _ if augment.mixup > 0.0 || augment.cutmix > 0.0 => None,
            (Some(preprocess), _) => Some((0..shape[0]).map(|channel| preprocess.levels(channel)).collect()),
            (None, Some(Images::U8(_))) => {
                Some([std::array::from_fn(|byte| f32::of_byte(byte as u8))].into())
            }
            (None, _) => None,
        };
        Ok(Self {
            collection,
            pool,
            shape,
            levels,
            preprocess,
            framing,
            augment,
            seed,
            kept,
            room: room.into(),
        })
    }

    /// Writes sample `index`, as `epoch` sees it, to `values`.
    pub(super) fn fill<T: Value>(&self, epoch: usize, index: usize, values: &mut [T]) -> Result<Prepared> {
        let random = || generator(Purpose::Augment, self.seed, epoch, index);
        let mut random = (self.augment != Augment::none()).then(random);
        let flips = Flips {
            across: random.as_mut().is_some_and(|random| random.random()) && self.augment.flip,
            down: self.augment.vertical_flip
                && generator(Purpose::VerticalFlip, self.seed, epoch, index).random(),
        };
        let crop = random.as_mut().filter(|_| self.augment.crops());
        let mut prepared = Prepared::default();
        if let Some(preprocess) = &self.preprocess {
            let mut frame = self.reduced(index)?;
            if let Some(framing) = &self.framing {
                let size = self.collection.picture_size(index).unwrap_or([frame.height(), frame.width()]);
                let mut placement = framing.place(size);
                if let Some(random) = crop {
                    let zoomed = self.augment.zoom(&frame, framing, &mut placement, random);
                    frame = Cow::Owned(zoomed.map_err(Error::picture)?);
                }
                prepared.objects = follow(self.collection.objects(index), &placement, flips);
            } else if let Some(random) = crop {
                frame = Cow::Owned(self.augment.cut(&frame, preprocess, random).map_err(Error::picture)?);
            }
            self.adjust(epoch, index, &mut frame);
            T::spread(preprocess, &frame, values).map_err(Error::picture)?;
        } else {
            if self.augment.adjusts() {
                self.copy_adjusted(epoch, index, values)?;
            } else {
                self.copy(index, values);
            }
            if let (Some(random), Some(&size)) = (crop, self.shape.last_chunk()) {
                self.augment.shift(values, size, random);
            }
        }
        let Some(&size @ [height, width]) = self.shape.last_chunk() else { return Ok(prepared) };
        // Reversing a whole plane mirrors it both ways.
        if flips.down {
            values.chunks_exact_mut(height * width).for_each(<[T]>::reverse);
        }
        if flips.across != flips.down {
            values.chunks_exact_mut(width).for_each(<[T]>::reverse);
        }
        if self.augment.erase > 0.0 {
            let random = &mut generator(Purpose::Erase, self.seed, epoch, index);
            prepared.erased = erase(values, size, self.augment.erase, random);
        }
        Ok(prepared)
    }

    /// How the batch of this `number` in `epoch` is mixed, if it is.
    pub(super) fn mix(&self, epoch: usize, number: usize) -> Option<Mix> {
        let random = &mut generator(Purpose::Mix, self.seed, epoch, number);
        Mix::draw(&self.augment, *self.shape.last_chunk()?, random)
    }

    fn adjust(&self, epoch: usize, index: usize, frame: &mut Cow<'_, Frame>) {
        for adjustment in self.augment.adjustments(|purpose| generator(purpose, self.seed, epoch, index)) {
            frame.to_mut().adjust(adjustment);
        }
    }

    /// [`copy`](Self::copy) by way of a picture. A grey one stays grey.
    fn copy_adjusted<T: Value>(&self, epoch: usize, index: usize, values: &mut [T]) -> Result<()> {
        let mut frame = Cow::Owned(self.collection.frame(index)?);
        self.adjust(epoch, index, &mut frame);
        let planes = frame.view().permuted_axes([2, 0, 1]);
        values.iter_mut().zip(planes).for_each(|(value, &byte)| *value = T::of_byte(byte));
        Ok(())
    }

    /// Whether a sample costs no more than moving its values.
    pub(super) fn only_copies(&self) -> bool {
        self.preprocess.is_none() && !self.augment.adjusts()
    }

    fn copy<T: Value>(&self, index: usize, values: &mut [T]) {
        let item = self.collection.samples[index].item;
        match self.collection.arrays().expect("files have a preprocessing") {
            Images::U8(images) => {
                values.iter_mut().zip(row(images, item)).for_each(|(value, &byte)| *value = T::of_byte(byte));
            }
            Images::F32(images) => values.copy_from_slice(bytemuck::cast_slice(row(images, item))),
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
        if let Some(framing) = &self.framing {
            return self.augment.reduce_for(frame, framing).map_err(Error::picture);
        }
        let Some(preprocess) = &self.preprocess else { return Ok(frame) };
        let [_, height, width] = preprocess.shape();
        let picture = [frame.height(), frame.width()];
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
