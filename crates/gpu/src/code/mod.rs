//! A graph as a list of kernels, with a place for all that they read and write.

mod placement;
mod rows;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::placement::{Place, Placement};
pub(crate) use self::rows::RowPages;
use crate::kernel::Kernel;
use crate::settings::Settings;
use crate::slot::{Area, Slot};

/// Where a tensor lives, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// From its first kernel to its last.
    Arena,
    /// The host fills it for each pass.
    Inbox,
    /// The host reads it after each pass.
    Outbox,
    /// It stays from pass to pass: constants, state, and what follows from those and frozen weights.
    Kept,
}

/// What the host puts in a tensor that is [kept](Home::Kept).
#[derive(Clone, Debug)]
pub(crate) enum Content {
    Constant(Arc<[f32]>),
    /// This part of the model's state.
    State(Range<usize>),
}

#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub len: usize,
    pub home: Home,
    pub content: Option<Content>,
}

/// The parts of a step, in their order. A submission runs those that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// What is the same in each pass, until the weights or the state change.
    Prepare,
    /// The gradient of earlier batches is scaled or cleared.
    Keep,
    /// A batch of bytes becomes floats.
    Unpack,
    Forward,
    /// The sums of each row of logits, for cross-entropy.
    Softmax,
    Loss,
    Backward,
    /// The gradient's norm.
    Norm,
    Update,
}

impl Stage {
    pub(crate) const COUNT: usize = 9;
}

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub stage: Stage,
    /// The index of the node that it belongs to, if it does to one.
    pub node: Option<usize>,
}

/// Collects the kernels of a program.
pub(crate) struct Builder {
    pub settings: Settings,
    pub tensors: Vec<Tensor>,
    pub launches: Vec<Launch>,
    /// Of the kernels that come next.
    pub stage: Stage,
    pub node: Option<usize>,
}

impl Builder {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings, tensors: Vec::new(), launches: Vec::new(), stage: Stage::Forward, node: None }
    }

    pub(crate) fn launch(&mut self, kernel: Kernel) {
        self.launches.push(Launch { kernel, stage: self.stage, node: self.node });
    }

    pub(crate) fn tensor(&mut self, home: Home, len: usize) -> Slot {
        self.add(Tensor { len, home, content: None })
    }

    pub(crate) fn scratch(&mut self, len: usize) -> Slot {
        self.tensor(Home::Arena, len)
    }

    pub(crate) fn given(&mut self, content: Content) -> Slot {
        let len = match &content {
            Content::Constant(numbers) => numbers.len(),
            Content::State(range) => range.len(),
        };
        self.add(Tensor { len, home: Home::Kept, content: Some(content) })
    }

    /// A constant that kernels read as [words](crate::kernel::Element::Word).
    pub(crate) fn words(&mut self, words: impl IntoIterator<Item = u32>) -> Slot {
        self.given(Content::Constant(words.into_iter().map(f32::from_bits).collect()))
    }

    fn add(&mut self, tensor: Tensor) -> Slot {
        self.tensors.push(tensor);
        Slot { area: Area::Tensor(self.tensors.len() - 1), start: 0 }
    }

    /// Moves each kernel whose results are the same in every pass to [`Stage::Prepare`], and keeps those results. So a
    /// frozen convolution's weights are rearranged, and its normalization folded, just once.
    pub(crate) fn hoist(&mut self) {
        let mut varies: Vec<_> =
            self.tensors.iter().map(|tensor| matches!(tensor.home, Home::Inbox | Home::Outbox)).collect();
        let is_steady = |launch: &Launch, varies: &[bool]| {
            launch.kernel.operands.iter().all(|operand| match operand.slot.area {
                Area::Tensor(tensor) => !varies[tensor],
                Area::Row { changes, .. } => !changes,
                Area::Nothing => true,
            })
        };
        // A tensor may have several writers, of which a later one shows that it varies.
        let mut is_settled = false;
        while !is_settled {
            is_settled = true;
            for launch in &self.launches {
                if !is_steady(launch, &varies) {
                    launch
                        .written()
                        .for_each(|tensor| is_settled &= std::mem::replace(&mut varies[tensor], true));
                }
            }
        }
        for launch in self.launches.iter_mut().filter(|launch| is_steady(launch, &varies)) {
            launch.stage = Stage::Prepare;
            launch.written().for_each(|tensor| self.tensors[tensor].home = Home::Kept);
        }
    }
}

impl Launch {
    /// The tensors that it reads or writes.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = usize> {
        self.kernel.operands.iter().filter_map(|operand| operand.slot.tensor())
    }

    fn written(&self) -> impl Iterator<Item = usize> {
        let written = self.kernel.operands.iter().filter(|operand| operand.is_written);
        written.filter_map(|operand| operand.slot.tensor())
    }
}
