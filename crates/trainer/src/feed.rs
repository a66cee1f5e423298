//! From arrays to one batch at a time.

use std::ops::Range;

use fatwood_kernels::Buffer;
use ndarray::{ArrayView, ArrayViewD, Axis, Dimension, IxDyn};
use rand::seq::SliceRandom;
use sealed::{Order, Stage};

use crate::held::Held;
use crate::objective::room;
use crate::random::{Purpose, generator};
use crate::samples::Values;
use crate::{Batch, Cpu, Error, Inputs, Named, Ranks, Samples, Targets};

/// Values that one task gathers.
const GATHER_CHUNK: usize = 8192;

/// What an epoch runs over: `&`[`Samples`], which the trainer cuts into batches, or ready-made [`Batches`](crate::Batches).
pub trait Feed: sealed::Feed {}

impl<F: sealed::Feed> Feed for F {}

pub(crate) mod sealed {
    use super::{Batch, Cpu, Error, Held, Ranks};

    pub trait Feed {
        /// The number of batches in an epoch. With `drop_last`, a short one at the end does not count.
        fn batches(&self, batch_size: usize, drop_last: bool) -> usize;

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

        /// Whether each batch has one input, of bytes, and one target, and may be asked for a step early.
        fn reads_ahead(&self) -> bool;

        /// In place of `batch`, for training on one rank, if it reads ahead.
        fn hold(&mut self, index: usize, stage: &Stage, held: &mut Held) -> Result<(), Error>;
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
        pub(crate) drop_last: bool,
        pub(crate) ranks: Ranks,
        /// The training epoch's order; empty if it is the given one.
        pub(super) order: Vec<usize>,
        /// One for each array of inputs or targets.
        pub(super) slots: Vec<super::Slot>,
    }
}

/// The memory for one array of a batch.
#[derive(Debug, Default)]
struct Slot {
    floats: Buffer,
    classes: Vec<u32>,
}

impl Stage {
    /// The samples at these places of the order. Inputs that already lie as a model takes them are not copied.
    pub(crate) fn gather<'s>(
        &'s mut self,
        samples: &Samples<'s>,
        places: Range<usize>,
        order: Order,
        cpu: &Cpu,
    ) -> Result<Batch<'s>, Error> {
        let picks = self.order.get(places.clone()).filter(|_| order == Order::Arranged);
        let picks = Picks { places, picks, cpu };
        let arrays = 2 + samples.named_inputs.len() + samples.named_targets.len();
        self.slots.resize_with(arrays.max(self.slots.len()), Slot::default);
        let mut slots = self.slots.iter_mut();
        let mut slot = || slots.next().expect("each array has a slot");

        let inputs = picks.inputs(&samples.inputs, slot())?;
        let targets = picks.targets(&samples.targets, slot())?;
        let mut batch = Batch { inputs, targets, named_inputs: Named::new(), named_targets: Named::new() };
        for (name, inputs) in samples.named_inputs.iter() {
            batch.named_inputs.push(name, picks.inputs(inputs, slot())?);
        }
        for (name, targets) in samples.named_targets.iter() {
            batch.named_targets.push(name, picks.targets(targets, slot())?);
        }
        Ok(batch)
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
    cpu: &'a Cpu,
}

impl Picks<'_> {
    #[inline(always)]
    fn sample(&self, row: usize) -> usize {
        self.picks.map_or(self.places.start + row, |picks| picks[row])
    }

    fn inputs<'s>(&self, inputs: &Inputs<'s>, slot: &'s mut Slot) -> Result<ArrayViewD<'s, f32>, Error> {
        match &inputs.0 {
            Values::Borrowed(from) if self.picks.is_none() && from.is_standard_layout() => {
                Ok(from.clone().slice_axis_move(Axis(0), self.places.clone().into()))
            }
            Values::Borrowed(from) => self.copy(from.view(), &mut slot.floats, |x| x),
            Values::Owned(from) => self.copy(from.view(), &mut slot.floats, |x| x),
            Values::Pixels(from) => self.copy(from.view(), &mut slot.floats, unit),
            Values::Levelled(from) => {
                self.fill(from.bytes.raw_dim(), &mut slot.floats, |sample, to| from.expand(sample, to))
            }
            Values::Indices(from) => self.copy(from.view(), &mut slot.floats, |index| index as f32),
        }
    }

    fn targets<'s>(&self, targets: &Targets<'_>, slot: &'s mut Slot) -> Result<Targets<'s>, Error> {
        Ok(match targets {
            Targets::Values(from) => self.copy(from.view(), &mut slot.floats, |x| x)?.into(),
            Targets::Classes(from) => {
                slot.classes.clear();
                slot.classes.extend((0..self.places.len()).map(|row| from[self.sample(row)]));
                ArrayView::from(&slot.classes).into()
            }
        })
    }

    fn copy<'a, T: Copy + Sync>(
        &self,
        from: ArrayViewD<T>,
        buffer: &'a mut Buffer,
        convert: impl Fn(T) -> f32 + Sync,
    ) -> Result<ArrayViewD<'a, f32>, Error> {
        let flat = from.as_slice();
        self.fill(
            from.raw_dim(),
            buffer,
            #[inline(always)]
            |sample, to| match flat {
                Some(flat) => {
                    let from = &flat[sample * to.len()..];
                    to.iter_mut().zip(from).for_each(|(to, &x)| *to = convert(x));
                }
                None => {
                    to.iter_mut().zip(from.index_axis(Axis(0), sample)).for_each(|(to, &x)| *to = convert(x))
                }
            },
        )
    }

    /// The batch from an array of this `shape`, of which `write` gives one sample.
    fn fill<'a>(
        &self,
        mut shape: IxDyn,
        buffer: &'a mut Buffer,
        write: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Result<ArrayViewD<'a, f32>, Error> {
        let size: usize = shape.slice()[1..].iter().product();
        shape[0] = self.places.len();
        let to = room(buffer, shape.clone())?.into_slice().expect("it is contiguous");
        self.cpu.for_chunks(
            to,
            GATHER_CHUNK.next_multiple_of(size.max(1)),
            #[inline(always)]
            |start, chunk| {
                for (row, to) in (start / size..).zip(chunk.chunks_exact_mut(size)) {
                    write(self.sample(row), to);
                }
            },
        );
        Ok(ArrayView::from_shape(shape, to).expect("the buffer has the shape's size"))
    }
}

impl sealed::Feed for &Samples<'_> {
    fn batches(&self, batch_size: usize, drop_last: bool) -> usize {
        if drop_last { self.count() / batch_size } else { self.count().div_ceil(batch_size) }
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
        stage.gather(&self.view(), first + share.start..first + share.end, order, cpu)
    }

    fn reads_ahead(&self) -> bool {
        let is_bytes = matches!(self.inputs.0, Values::Pixels(_) | Values::Levelled(_));
        is_bytes && self.named_inputs.is_empty() && self.named_targets.is_empty()
    }

    fn hold(&mut self, index: usize, stage: &Stage, held: &mut Held) -> Result<(), Error> {
        let first = index * stage.batch_size;
        let places = first..self.count().min(first + stage.batch_size);
        held.fill(self, places.clone(), stage.order.get(places))
    }
}
