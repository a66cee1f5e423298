//! From arrays or an iterator to one batch at a time.

use std::ops::Range;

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
        /// The number of batches in an epoch.
        fn batches(&self, batch_size: usize) -> usize;

        /// Settles an epoch's order, given the seed and the epoch if it is to be shuffled.
        fn arrange(&self, _: &mut Stage, _shuffle: Option<(u64, usize)>) {}

        /// Batch number `index`; they are asked for in order.
        fn batch<'s>(
            &'s mut self,
            index: usize,
            order: Order,
            stage: &'s mut Stage,
            cpu: &Cpu,
        ) -> Result<Batch<'s>, Error>;
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Order {
        Given,
        Arranged,
    }

    /// How to cut this epoch, and the memory that holds one batch.
    #[derive(Debug, Default)]
    pub struct Stage {
        pub(crate) batch_size: usize,
        /// The training epoch's order; empty if it is the given one.
        pub(super) order: Vec<usize>,
        pub(super) inputs: super::Buffer,
        pub(super) values: super::Buffer,
        pub(super) classes: Vec<u32>,
    }
}

use sealed::{Order, Stage};

impl Stage {
    /// The samples at these places of the order. They are copied unless they lie ready.
    fn gather<'s>(
        &'s mut self,
        samples: &'s Samples,
        places: Range<usize>,
        order: Order,
        cpu: &Cpu,
    ) -> Batch<'s> {
        let picks = self.order.get(places.clone()).filter(|_| order == Order::Arranged);
        let picks = Picks { places, picks };
        let inputs = match &samples.inputs.0 {
            Values::Floats(from) => picks.floats(from.view(), &mut self.inputs, cpu),
            Values::Pixels(from) => picks.copy(from.view(), &mut self.inputs, cpu, unit),
        };
        let targets = match &samples.targets {
            Targets::Values(from) => picks.floats(from.view(), &mut self.values, cpu).into(),
            Targets::Classes(from) => {
                self.classes.clear();
                self.classes.extend((0..picks.places.len()).map(|row| from[picks.sample(row)]));
                ArrayView::from(&self.classes).into()
            }
        };
        Batch { inputs, targets }
    }
}

/// Exactly `byte / 255`, without the division, which would take most of the time. The first product is exact.
#[inline(always)]
fn unit(byte: u8) -> f32 {
    const HIGH: f64 = 257.0 / 65536.0;
    f32::from(byte) * HIGH as f32 + f32::from(byte) * (1.0 / 255.0 - HIGH) as f32
}

/// The samples of a batch: `picks`, or else those at `places`.
struct Picks<'a> {
    places: Range<usize>,
    picks: Option<&'a [usize]>,
}

impl Picks<'_> {
    #[inline(always)]
    fn sample(&self, row: usize) -> usize {
        self.picks.map_or(self.places.start + row, |picks| picks[row])
    }

    fn floats<'a>(&self, from: ArrayViewD<'a, f32>, to: &'a mut Buffer, cpu: &Cpu) -> ArrayViewD<'a, f32> {
        match self.picks {
            None if from.is_standard_layout() => from.slice_axis_move(Axis(0), self.places.clone().into()),
            _ => self.copy(from, to, cpu, |x| x),
        }
    }

    fn copy<'a, T: Copy + Sync>(
        &self,
        from: ArrayViewD<T>,
        to: &'a mut Buffer,
        cpu: &Cpu,
        convert: impl Fn(T) -> f32 + Sync,
    ) -> ArrayViewD<'a, f32> {
        let (mut shape, size): (IxDyn, usize) = (from.raw_dim(), from.shape()[1..].iter().product());
        shape[0] = self.places.len();
        let (to, flat) = (to.first(shape.size()), from.as_slice());
        cpu.for_chunks(
            to,
            GATHER_CHUNK.next_multiple_of(size),
            #[inline(always)]
            |start, chunk| {
                for (row, to) in (start / size..).zip(chunk.chunks_exact_mut(size)) {
                    let sample = self.sample(row);
                    let Some(flat) = flat else {
                        to.iter_mut()
                            .zip(from.index_axis(Axis(0), sample))
                            .for_each(|(to, &x)| *to = convert(x));
                        continue;
                    };
                    for (to, &x) in to.iter_mut().zip(&flat[sample * size..]) {
                        *to = convert(x);
                    }
                }
            },
        );
        ArrayView::from_shape(shape, to).expect("the buffer has the shape's size")
    }
}

impl sealed::Feed for &Samples<'_> {
    fn batches(&self, batch_size: usize) -> usize {
        self.count().div_ceil(batch_size)
    }

    fn arrange(&self, stage: &mut Stage, shuffle: Option<(u64, usize)>) {
        stage.order.clear();
        if let Some((seed, epoch)) = shuffle {
            stage.order.extend(0..self.count());
            stage.order.shuffle(&mut generator(seed, Purpose::Order { epoch }));
        }
    }

    fn batch<'s>(
        &'s mut self,
        index: usize,
        order: Order,
        stage: &'s mut Stage,
        cpu: &Cpu,
    ) -> Result<Batch<'s>, Error> {
        let first = index * stage.batch_size;
        Ok(stage.gather(self, first..first + stage.batch_size.min(self.count() - first), order, cpu))
    }
}

/// An epoch of ready-made batches, taken in order. They may differ in size.
///
/// The count is given up front, because schedules need the fraction of the epoch that is done. Exactly that many
/// are taken, so an endless iterator can serve many epochs by reference. In an epoch that has begun, the count is
/// still the whole epoch's, and the iterator starts at the trainer's `progress().batch`.
pub struct Batches<'a> {
    batches: Box<dyn Iterator<Item = Result<Samples<'a>, Error>> + 'a>,
    count: usize,
    current: Option<Samples<'a>>,
}

impl<'a> Batches<'a> {
    /// The first `count` pairs of inputs and targets.
    pub fn new<X, Y>(batches: impl IntoIterator<Item = (X, Y), IntoIter: 'a>, count: usize) -> Self
    where
        X: Into<Inputs<'a>>,
        Y: Into<Targets<'a>>,
    {
        Self { batches: Box::new(batches.into_iter().map(|(x, y)| Samples::new(x, y))), count, current: None }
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
        Self { batches: Box::new(checked), count, current: None }
    }
}

impl sealed::Feed for Batches<'_> {
    fn batches(&self, _: usize) -> usize {
        self.count
    }

    fn batch<'s>(
        &'s mut self,
        index: usize,
        _: Order,
        stage: &'s mut Stage,
        cpu: &Cpu,
    ) -> Result<Batch<'s>, Error> {
        self.current = None;
        let ended = || Error::data(format!("the iterator ended after {index} of {} batches", self.count));
        let samples = self.current.insert(self.batches.next().ok_or_else(ended)??);
        Ok(stage.gather(samples, 0..samples.count(), Order::Given, cpu))
    }
}

impl std::fmt::Debug for Batches<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches").field("count", &self.count).finish_non_exhaustive()
    }
}
