//! An operation with its operands.

use std::sync::Arc;

use crate::ops::{Op, Unary};
use crate::value::ValueId;
use crate::window::Window;

/// One use of an operation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// In the order that the operation documents.
    pub inputs: Vec<ValueId>,
    /// What is done to the first output before it is stored.
    pub epilogue: Epilogue,
    /// A gradient flows through the first alone.
    pub outputs: Vec<ValueId>,
    /// What it came from.
    pub source: Source,
}

/// The work that an operation takes in from those after it, while its result is in cache. The fields apply in order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Epilogue {
    /// A factor for each channel. It gets no gradient.
    pub scale: Option<ValueId>,
    /// A term for each channel.
    pub bias: Option<ValueId>,
    /// A term for each element.
    pub addend: Option<ValueId>,
    /// Max-pooling, which makes the argmax a second output. Only a convolution with no addend has it.
    pub pool: Option<Window>,
    /// If a gradient flows through it, it is one whose derivative follows from its output.
    pub activation: Option<Unary>,
}

/// The layer that a node came from. Passes hand it on to the nodes that they make.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// For messages.
    pub name: Arc<str>,
    /// Counts the calls of [`Graph::enter`](crate::Graph::enter).
    pub number: usize,
    /// Whether the node belongs to the backward pass.
    pub backward: bool,
}

impl Node {
    /// Every value that it reads: the inputs, and then the epilogue's.
    pub fn operands(&self) -> impl Iterator<Item = ValueId> + '_ {
        let Epilogue { scale, bias, addend, .. } = self.epilogue;
        self.inputs.iter().copied().chain([scale, bias, addend].into_iter().flatten())
    }

    pub(crate) fn operands_mut(&mut self) -> impl Iterator<Item = &mut ValueId> {
        let Epilogue { scale, bias, addend, .. } = &mut self.epilogue;
        self.inputs.iter_mut().chain([scale, bias, addend].into_iter().flatten())
    }

    /// What it does, in words for people, such as `conv+add+relu`.
    pub fn kind(&self) -> String {
        let Epilogue { addend, pool, activation, .. } = self.epilogue;
        let fused = [addend.map(|_| "add"), pool.map(|_| "pool"), activation.map(Unary::name)];
        let words: Vec<_> = [self.op.name()].into_iter().chain(fused.into_iter().flatten()).collect();
        words.join("+")
    }
}
