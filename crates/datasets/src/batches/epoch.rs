//! One pass over a collection, a few batches ahead of its reader.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::thread::{self, JoinHandle};
use std::{fmt, mem};

use ndarray::{ArrayView1, ArrayViewD};
use rayon::prelude::*;

use super::prepare::{Prepared, Preparer};
use super::value::Value;
use crate::{Error, ErrorKind, Object, Result};

/// Batches that may wait for the reader, beside the one being made.
const AHEAD: usize = 2;

/// Fewer values than this are not worth a thread's waking.
const VALUES_PER_TASK: usize = 1 << 16;

/// Network inputs with their labels. Dropping it lends its memory to a later batch.
pub struct Batch {
    /// With `levels`, their memory holds bytes.
    values: Vec<f32>,
    levels: Option<Arc<[[f32; 256]]>>,
    erased: Vec<[usize; 4]>,
    shape: Vec<usize>,
    labels: Vec<u32>,
    objects: Vec<Vec<Object>>,
    indices: Vec<usize>,
    whole_len: usize,
    mixed: Option<(f32, Vec<usize>)>,
    spares: Sender<Vec<f32>>,
}

/// The inputs of a [`Batch`], before they become floats.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchBytes<'a> {
    /// In the shape that [`Batch::images`] would have.
    pub bytes: ArrayViewD<'a, u8>,
    /// What each byte stands for: one table, or one for each channel.
    pub levels: &'a [[f32; 256]],
    /// Empty, or for each input the top, left, height and width of a rectangle that is 0 whatever its bytes.
    pub erased: &'a [[usize; 4]],
}

impl Batch {
    /// The inputs in row order: N,C,H,W after a preprocessing, and otherwise shaped as they are stored.
    ///
    /// # Panics
    ///
    /// In an [epoch of bytes](crate::Batches::epoch_of_bytes).
    pub fn images(&self) -> ArrayViewD<'_, f32> {
        assert!(self.levels.is_none(), "this batch has bytes in place of images");
        ArrayViewD::from_shape(&self.shape[..], &self.values).expect("the values were sized by the shape")
    }

    /// The inputs, in an [epoch of bytes](crate::Batches::epoch_of_bytes).
    pub fn bytes(&self) -> Option<BatchBytes<'_>> {
        let levels = self.levels.as_deref()?;
        let bytes = ArrayViewD::from_shape(&self.shape[..], bytemuck::cast_slice(&self.values));
        Some(BatchBytes {
            bytes: bytes.expect("the values were sized by the shape"),
            levels,
            erased: &self.erased,
        })
    }

    /// The class of each input.
    pub fn labels(&self) -> ArrayView1<'_, u32> {
        ArrayView1::from(&self.labels)
    }

    /// With a [framing](crate::Batches::framing), the objects in each input, in its pixels.
    pub fn objects(&self) -> &[Vec<Object>] {
        &self.objects
    }

    /// Which sample of the collection each input is.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// After [mixup or CutMix](crate::Augment::mixup): the share of each input that is its own sample's, and for each
    /// input the sample that the rest is from. The targets are to be mixed alike.
    pub fn mixed(&self) -> Option<(f32, &[usize])> {
        self.mixed.as_ref().map(|(share, partners)| (*share, &partners[..]))
    }

    /// The number of inputs.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether there are no inputs, as in a late rank's [share](crate::Batches::share) of a short batch.
    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }

    /// The number of inputs in the shares of all ranks together.
    pub fn whole_len(&self) -> usize {
        self.whole_len
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // After the epoch nobody wants it.
        self.spares.send(mem::take(&mut self.values)).ok();
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("shape", &self.shape).field("indices", &self.indices).finish()
    }
}

/// The batches of one epoch, in order. At most three are held ready. Dropping it stops the decoding.
///
/// A batch with an unreadable sample is an error, and the later ones still follow.
#[derive(Debug)]
#[must_use]
pub struct Epoch {
    ready: Receiver<Result<Batch>>,
    left: usize,
    stop: Arc<AtomicBool>,
    maker: Option<JoinHandle<()>>,
}

/// One rank's part of a batch.
pub(super) struct Part {
    /// The batch's, in its epoch.
    pub(super) number: usize,
    /// The samples of all ranks.
    pub(super) whole: Vec<usize>,
    pub(super) own: Range<usize>,
}

impl Epoch {
    pub(super) fn start(
        preparer: Arc<Preparer>,
        epoch: usize,
        plan: Vec<Part>,
        as_bytes: bool,
    ) -> Result<Self> {
        let (sender, ready) = sync_channel(AHEAD);
        let stop = Arc::new(AtomicBool::new(false));
        let left = plan.len();
        let stopped = Arc::clone(&stop);
        let make_all = move || {
            let (spares, spare) = channel();
            let mut others = Vec::new();
            for part in plan {
                let indices = part.whole[part.own.clone()].to_vec();
                let labels = indices.iter().map(|&index| preparer.collection.labels()[index]).collect();
                let shape = [&[indices.len()], &preparer.shape[..]].concat();
                let mut batch = Batch {
                    values: spare.try_recv().unwrap_or_default(),
                    levels: preparer.levels.clone().filter(|_| as_bytes),
                    erased: Vec::new(),
                    shape,
                    labels,
                    objects: Vec::new(),
                    indices,
                    whole_len: part.whole.len(),
                    mixed: None,
                    spares: spares.clone(),
                };
                let fill = if as_bytes { fill::<u8> } else { fill::<f32> };
                let outcome =
                    fill(&preparer, epoch, &batch.indices, &mut batch.values, &stopped).and_then(|samples| {
                        if samples.iter().any(|sample| sample.erased.is_some()) {
                            batch.erased =
                                samples.iter().map(|sample| sample.erased.unwrap_or_default()).collect();
                        }
                        batch.objects = samples.into_iter().map(|sample| sample.objects).collect();
                        mix(&preparer, epoch, &part, &mut batch, &mut others, &stopped)
                    });
                if stopped.load(Relaxed) || sender.send(outcome.map(|()| batch)).is_err() {
                    return;
                }
            }
        };
        let maker =
            thread::Builder::new().name("fatwood-batches".into()).spawn(make_all).map_err(Error::io)?;
        Ok(Self { ready, left, stop, maker: Some(maker) })
    }
}

/// Mixes each input with the one at its place in the reversed whole batch. `others` is room for those.
fn mix(
    preparer: &Preparer,
    epoch: usize,
    part: &Part,
    batch: &mut Batch,
    others: &mut Vec<f32>,
    stop: &AtomicBool,
) -> Result<()> {
    let Some(mix) = preparer.mix(epoch, part.number) else { return Ok(()) };
    let partners: Vec<_> = part.own.clone().map(|place| part.whole[part.whole.len() - 1 - place]).collect();
    if batch.len() == batch.whole_len {
        others.clear();
        let inputs = batch.values.rchunks_exact(preparer.shape.iter().product());
        inputs.for_each(|input| others.extend_from_slice(input));
    } else {
        // They are other ranks' samples.
        fill::<f32>(preparer, epoch, &partners, others, stop)?;
    }
    mix.apply(&mut batch.values, others);
    batch.mixed = Some((mix.share(), partners));
    Ok(())
}

/// Fills the memory of `values` with those of type `T`. Of several faults, it gives the first.
fn fill<T: Value>(
    preparer: &Preparer,
    epoch: usize,
    indices: &[usize],
    values: &mut Vec<f32>,
    stop: &AtomicBool,
) -> Result<Vec<Prepared>> {
    let each: usize = preparer.shape.iter().product();
    let len = each.saturating_mul(indices.len());
    let floats = len.div_ceil(size_of::<f32>() / size_of::<T>());
    if values.len() < floats {
        *values = bytemuck::try_zeroed_vec(floats).map_err(|()| {
            let shape = [&[indices.len()], &preparer.shape[..]].concat();
            Error::new(ErrorKind::Io, format_args!("not enough memory for a batch of shape {shape:?}"))
        })?;
    }
    values.truncate(floats);
    let values = &mut bytemuck::cast_slice_mut(values)[..len];
    let prepare = |(values, &index): (&mut [T], &usize)| {
        if stop.load(Relaxed) { Ok(Prepared::default()) } else { preparer.fill(epoch, index, values) }
    };
    if preparer.only_copies() && len <= 4 * VALUES_PER_TASK {
        return values.chunks_exact_mut(each).zip(indices).map(prepare).collect();
    }
    let samples =
        values.par_chunks_exact_mut(each).zip(indices).with_max_len((VALUES_PER_TASK / each).max(1));
    preparer.pool.install(|| samples.map(prepare).collect::<Vec<_>>()).into_iter().collect()
}

impl Iterator for Epoch {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let batch = self.ready.recv().ok();
        if batch.is_none()
            && let Some(Err(panic)) = self.maker.take().map(JoinHandle::join)
        {
            std::panic::resume_unwind(panic);
        }
        batch
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Epoch {}

impl Drop for Epoch {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        // Frees a maker that waits to send. The channel closes when it has ended.
        self.ready.iter().for_each(drop);
    }
}
