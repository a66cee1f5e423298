//! A node, ready to run.

use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use fatwood_graph::memory::Writes;
use fatwood_graph::ops::Unary;
use fatwood_graph::passes::Halves;
use fatwood_graph::{Graph, Node, Value, ValueId};
use fatwood_kernels::{Activation, Isa};

use crate::call::{Call, Outputs, Packed};

/// Why a kernel cannot do a node, or its numbers. It reads on from the layer's name.
pub(crate) type Unfit = String;

type Kernel = dyn Fn(&Call<'_>, Outputs<'_>) -> Result<(), Unfit> + Send + Sync + RefUnwindSafe;
type Packer = dyn Fn(&Call<'_>, &mut Packed) + Send + Sync + RefUnwindSafe;

pub(crate) struct Step {
    pub run: Box<Kernel>,
    pub writes: Writes,
    pub halves: Halves,
    pub packing: Option<Packing>,
}

/// How a step's [`weights`] are put in the order that its kernel reads them.
pub(crate) struct Packing {
    /// Names that order. Steps with the same weights and the same form share them.
    pub form: Arc<str>,
    pub pack: Box<Packer>,
}

impl Step {
    /// A step that overwrites its outputs.
    pub(super) fn new(run: impl Fn(&Call<'_>, Outputs<'_>) + Send + Sync + RefUnwindSafe + 'static) -> Self {
        Self::checking(move |call, outputs| {
            run(call, outputs);
            Ok(())
        })
    }

    /// A step that may find fault with its operands' numbers.
    pub(super) fn checking(
        run: impl Fn(&Call<'_>, Outputs<'_>) -> Result<(), Unfit> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self { run: Box::new(run), writes: Writes::default(), halves: Halves::default(), packing: None }
    }

    /// It can work in the memory of any one of these operands.
    pub(super) fn over(mut self, operands: impl IntoIterator<Item = ValueId>) -> Self {
        self.writes.over = operands.into_iter().collect();
        self
    }

    /// It adds to these outputs.
    pub(super) fn adding(mut self, outputs: Range<usize>) -> Self {
        self.writes.adds = outputs;
        self
    }

    /// It rounds these operands to bf16, and can read them so.
    pub(super) fn rounding(mut self, factors: impl IntoIterator<Item = ValueId>) -> Self {
        self.halves.factors.extend(factors);
        self
    }

    /// It can read or write these values as bf16.
    pub(super) fn halving(mut self, values: impl IntoIterator<Item = ValueId>) -> Self {
        self.halves.others.extend(values);
        self
    }

    pub(super) fn packing(
        self,
        form: impl Into<Arc<str>>,
        pack: impl Fn(&Call<'_>, &mut Packed) + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self { packing: Some(Packing { form: form.into(), pack: Box::new(pack) }), ..self }
    }
}

/// What a convolution or a linear layer packs: its weight, and any scale and bias.
pub(crate) fn weights(node: &Node) -> impl Iterator<Item = ValueId> {
    [node.inputs.get(1).copied(), node.epilogue.scale, node.epilogue.bias].into_iter().flatten()
}

/// A node in its graph, and the instructions that are to run it.
pub(crate) struct Site<'a> {
    pub graph: &'a Graph,
    pub node: &'a Node,
    pub isa: Isa,
}

impl Site<'_> {
    /// The first `N` inputs.
    pub(super) fn inputs<const N: usize>(&self) -> [ValueId; N] {
        *self.node.inputs.first_chunk().expect("the shape rule has counted the inputs")
    }

    pub(super) fn shape(&self, value: ValueId) -> &[usize] {
        &self.graph[value].shape
    }

    /// The length of a value's last axis.
    pub(super) fn width(&self, value: ValueId) -> usize {
        self.shape(value).last().copied().unwrap_or(1)
    }

    /// The first output.
    pub(super) fn result(&self) -> ValueId {
        self.node.outputs[0]
    }

    pub(super) fn output(&self) -> &Value {
        &self.graph[self.result()]
    }

    /// That of its epilogue.
    pub(super) fn activation(&self) -> Activation {
        activation(self.node.epilogue.activation).expect("only what a kernel can do is fused")
    }
}

/// The same for the kernels, if they can end with it.
pub(super) fn activation(function: Option<Unary>) -> Option<Activation> {
    let Some(function) = function else { return Some(Activation::Identity) };
    Some(match function {
        Unary::Clip(min, max) => Activation::Clip(min, max),
        Unary::Gelu => Activation::Gelu,
        Unary::HardSigmoid => Activation::HardSigmoid,
        Unary::HardSwish => Activation::HardSwish,
        Unary::LeakyRelu(slope) => Activation::LeakyRelu(slope),
        Unary::Relu => Activation::Relu,
        Unary::Sigmoid => Activation::Sigmoid,
        Unary::Silu => Activation::Silu,
        _ => return None,
    })
}
