//! From arrays to one batch at a time.

use std::ops::Range;

use fatwood_kernels::Buffer;
use ndarray::{ArrayView, ArrayViewD, Axis, Dimension, IxDyn};
use rand::seq::SliceRandom;

use crate::random::{Purpose, generator};
use crate::samples::Values;
use crate::{Batch, Cpu, Error, Ranks, Samples, Targets};

/// Values that one task gathers.
const GATHER_CHUNK: usize = 8192;

/// What an epoch runs over: `&`[`Samples`], which the trainer cuts into batches, or ready-made [`Batches`](crate::Batches).
pub trait Feed: sealed::Feed {}

impl<F: sealed::Feed> Feed for F {}

pub(crate) mod sealed {
    use super::{Batch, Cpu, Error, Ranks};

    pub trait Feed {
        /// The number of batches in an epoch.
        fn batches(&self, batch_size: usize) -> usize;

        /// The number of samples in an epoch, if that is known.
        fn samples(&self) -> Option<usize> {
            None
        }

        /// Settles an epoch's order, given the seed and the epoch if it is to be shuffled.
        fn arrange(&self, _: &mut Stage, _shuffle: Option<(u64, usize)>) {}

        /// This rank's share of batch number `index`; they are asked for in order.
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
        pub(crate) ranks: Ranks,
        /// The training epoch's order; empty if it is the given one.
        pub(super) order: Vec<usize>,
        pub(super) inputs: super::Buffer,
        pub(super) values: super::Buffer,
        pub(super) classes: Vec<u32>,
    }
}

use sealed::{Order, Stage};

impl Stage {
    /// Copies the samples at these places of the order.
    pub(crate) fn gather<'s>(
        &'s mut self,
        samples: &Samples,
        places: Range<usize>,
        order: Order,
        cpu: &Cpu,
    ) -> Batch<'s> {
        let picks = self.order.get(places.clone()).filter(|_| order == Order::Arranged);
        let picks = Picks { places, picks };
        let inputs = match &samples.inputs.0 {
            Values::Floats(from) => picks.copy(from.view(), &mut self.inputs, cpu, |x| x),
            Values::Pixels(from) => picks.copy(from.view(), &mut self.inputs, cpu, unit),
        };
        let targets = match &samples.targets {
            Targets::Values(from) => picks.copy(from.view(), &mut self.values, cpu, |x| x).into(),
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
            GATHER_CHUNK.next_multiple_of(size.max(1)),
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

    fn samples(&self) -> Option<usize> {
        Some(self.count())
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
        let share = stage.ranks.share(stage.batch_size.min(self.count() - first), stage.batch_size);
        Ok(stage.gather(self, first + share.start..first + share.end, order, cpu))
    }
}
