//! An operation with its operands.

use std::sync::Arc;

use ndarray::ArrayD;

use crate::error::{Error, ErrorKind};
use crate::ops::{Levels, Op, Unary};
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
    /// A rounding before the rest. Only an integer product has this, or the one at the end.
    pub product_levels: Option<Levels>,
    /// A term for each element.
    pub addend: Option<ValueId>,
    /// Max-pooling, which makes the argmax a second output. Only a convolution with no addend has it.
    pub pool: Option<Window>,
    /// Whether the activation's input is a second output, for the backward pass. Only a linear layer keeps it.
    pub keeps_input: bool,
    /// If a gradient flows through it, its derivative follows from its output, its input is kept, or the node is a batch
    /// normalization with no addend.
    pub activation: Option<Unary>,
    /// In a backward pass, the gradient of an activation: its [`UnaryGradient`](crate::ops::UnaryGradient), with that one's first input.
    pub slope: Option<(Unary, ValueId)>,
    /// A rounding at the end.
    pub result_levels: Option<Levels>,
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
        let Epilogue { scale, bias, addend, slope, .. } = self.epilogue;
        let kept = slope.map(|(_, kept)| kept);
        self.inputs.iter().copied().chain([scale, bias, addend, kept].into_iter().flatten())
    }

    pub(crate) fn operands_mut(&mut self) -> impl Iterator<Item = &mut ValueId> {
        let Epilogue { scale, bias, addend, slope, .. } = &mut self.epilogue;
        let kept = slope.as_mut().map(|(_, kept)| kept);
        self.inputs.iter_mut().chain([scale, bias, addend].into_iter().flatten()).chain(kept)
    }

    /// Its first output in `f64`, as the [interpreter](crate::reference) computes it from the operands that `read` gives.
    pub fn evaluate<'a>(&self, read: impl Fn(ValueId) -> &'a ArrayD<f64>) -> Result<ArrayD<f64>, Error> {
        let outputs = crate::reference::evaluate(self, read, 0);
        let first =
            outputs.and_then(|outputs| outputs.into_iter().next().ok_or_else(|| "gives no output".into()));
        first.map_err(|fault| Error::new(ErrorKind::Input, &self.source.name, fault))
    }

    /// Whether its gradient rule goes back through any activation too. A normalization keeps its input anyway, and the
    /// activation's follows from that at little cost.
    pub(crate) fn undoes_its_activation(&self) -> bool {
        matches!(self.op, Op::BatchNorm(_)) && self.epilogue.addend.is_none()
    }

    /// What it does, in words for people, such as `conv+add+relu`.
    pub fn kind(&self) -> String {
        let Epilogue { addend, pool, activation, slope, .. } = self.epilogue;
        let fused = [
            addend.map(|_| "add"),
            pool.map(|_| "pool"),
            activation.map(Unary::name),
            slope.map(|_| "slope"),
        ];
        let words: Vec<_> = [self.op.name()].into_iter().chain(fused.into_iter().flatten()).collect();
        words.join("+")
    }
}
