//! From arrays or an iterator to one batch at a time.

use fatwood_kernels::Buffer;
use ndarray::{ArrayView, ArrayViewD, Axis, Dimension, IxDyn};
use rand::seq::SliceRandom;

use crate::random::{Purpose, generator};
use crate::samples::Values;
use crate::{Batch, BoxError, Cpu, Error, Inputs, Samples, Targets};

/// Values that one task gathers.
const GATHER_CHUNK: usize = 8192;

/// What an epoch runs over: `&`[`Samples`], which the trainer cuts into batches, or ready-made [`Batches`].
pub trait Feed: sealed::Feed {}

impl<F: sealed::Feed> Feed for F {}

pub(crate) mod sealed {
    use super::{Batch, Cpu, Error};

    pub trait Feed {
        /// Starts an epoch, and returns its number of batches.
        fn begin(&mut self, stage: &mut Stage) -> usize;

        /// Batch number `index`; they are asked for in order.
        fn batch<'s>(&mut self, index: usize, stage: &'s mut Stage, cpu: &Cpu) -> Result<Batch<'s>, Error>;
    }

    /// How to cut this epoch, and the memory that holds one batch.
    #[derive(Debug, Default)]
    pub struct Stage {
        pub(crate) batch_size: usize,
        /// The seed and the epoch, if the samples are to be shuffled.
        pub(crate) shuffle: Option<(u64, usize)>,
        pub(super) order: Vec<usize>,
        pub(super) inputs: super::Buffer,
        pub(super) values: super::Buffer,
        pub(super) classes: Vec<u32>,
    }
}

use sealed::Stage;

impl Stage {
    /// Copies the samples whose indices are `order[picks]`.
    fn gather(&mut self, samples: &Samples, picks: std::ops::Range<usize>, cpu: &Cpu) -> Batch<'_> {
        let picks = &self.order[picks];
        let inputs = match &samples.inputs.0 {
            Values::Floats(from) => gather(from.view(), picks, &mut self.inputs, cpu, |x| x),
            Values::Pixels(from) => {
                gather(from.view(), picks, &mut self.inputs, cpu, |x| f32::from(x) / 255.0)
            }
        };
        let targets = match &samples.targets {
            Targets::Values(from) => gather(from.view(), picks, &mut self.values, cpu, |x| x).into(),
            Targets::Classes(from) => {
                self.classes.clear();
                self.classes.extend(picks.iter().map(|&pick| from[pick]));
                ArrayView::from(&self.classes).into()
            }
        };
        Batch { inputs, targets }
    }

    fn count_to(&mut self, count: usize) {
        self.order.clear();
        self.order.extend(0..count);
    }
}

fn gather<'a, T: Copy + Sync>(
    from: ArrayViewD<T>,
    picks: &[usize],
    to: &'a mut Buffer,
    cpu: &Cpu,
    convert: impl Fn(T) -> f32 + Sync,
) -> ArrayViewD<'a, f32> {
    let mut shape: IxDyn = from.raw_dim();
    shape[0] = picks.len();
    let (to, size, flat) = (to.first(shape.size()), shape.size() / picks.len(), from.as_slice());
    cpu.for_chunks(
        to,
        GATHER_CHUNK.next_multiple_of(size),
        #[inline(always)]
        |start, chunk| {
            for (to, &pick) in chunk.chunks_exact_mut(size).zip(&picks[start / size..]) {
                match flat {
                    Some(flat) => {
                        to.iter_mut().zip(&flat[pick * size..]).for_each(|(to, &x)| *to = convert(x))
                    }
                    None => to
                        .iter_mut()
                        .zip(from.index_axis(Axis(0), pick))
                        .for_each(|(to, &x)| *to = convert(x)),
                }
            }
        },
    );
    ArrayView::from_shape(shape, to).expect("the buffer has the shape's size")
}

impl sealed::Feed for &Samples<'_> {
    fn begin(&mut self, stage: &mut Stage) -> usize {
        stage.count_to(self.count());
        if let Some((seed, epoch)) = stage.shuffle {
            stage.order.shuffle(&mut generator(seed, Purpose::Order { epoch }));
        }
        self.count().div_ceil(stage.batch_size)
    }

    fn batch<'s>(&mut self, index: usize, stage: &'s mut Stage, cpu: &Cpu) -> Result<Batch<'s>, Error> {
        let first = index * stage.batch_size;
        Ok(stage.gather(self, first..first + stage.batch_size.min(self.count() - first), cpu))
    }
}

/// An epoch of ready-made batches, taken in order. They may differ in size.
///
/// The count is given up front, because schedules need the fraction of the epoch that is done. Exactly that many
/// are taken, so an endless iterator can serve many epochs by reference.
pub struct Batches<'a> {
    batches: Box<dyn Iterator<Item = Result<Samples<'a>, Error>> + 'a>,
    count: usize,
}

impl<'a> Batches<'a> {
    /// The first `count` pairs of inputs and targets.
    pub fn new<X, Y>(batches: impl IntoIterator<Item = (X, Y), IntoIter: 'a>, count: usize) -> Self
    where
        X: Into<Inputs<'a>>,
        Y: Into<Targets<'a>>,
    {
        Self { batches: Box::new(batches.into_iter().map(|(x, y)| Samples::new(x, y))), count }
    }

    /// [`Batches::new`] for an iterator that can fail. Its first error ends the epoch.
    pub fn fallible<X, Y, E>(
        batches: impl IntoIterator<Item = Result<(X, Y), E>, IntoIter: 'a>,
        count: usize,
    ) -> Self
    where
        X: Into<Inputs<'a>>,
        Y: Into<Targets<'a>>,
        E: Into<BoxError>,
    {
        let checked = batches
            .into_iter()
            .map(|batch| batch.map_err(Error::other).and_then(|(x, y)| Samples::new(x, y)));
        Self { batches: Box::new(checked), count }
    }
}

impl sealed::Feed for Batches<'_> {
    fn begin(&mut self, _: &mut Stage) -> usize {
        self.count
    }

    fn batch<'s>(&mut self, index: usize, stage: &'s mut Stage, cpu: &Cpu) -> Result<Batch<'s>, Error> {
        let ended = || Error::data(format!("the iterator ended after {index} of {} batches", self.count));
        let samples = self.batches.next().ok_or_else(ended)??;
        stage.count_to(samples.count());
        Ok(stage.gather(&samples, 0..samples.count(), cpu))
    }
}

impl std::fmt::Debug for Batches<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches").field("count", &self.count).finish_non_exhaustive()
    }
}
