//! The kernels of each operation. They are WGSL, put together here from a few patterns: a thread for each element, a
//! [reduction](reduce), and a tiled [product].
//!
//! None uses atomics or subgroups, and each sums in an order that the shapes alone decide. So a device gives the same
//! bytes each time.

mod attention;
mod conv;
mod copy;
mod functions;
mod index;
pub(crate) mod loss;
mod matmul;
mod norm;
mod pointwise;
mod pool;
mod product;
mod reduce;
pub(crate) mod unpack;
pub(crate) mod update;

use std::ops::Range;

use fatwood_graph::ops::{Backward, Binary, Op};
use fatwood_graph::{Epilogue, Graph, Node, Value, ValueId};

pub(crate) use self::index::fault;
use crate::code::Builder;
use crate::slot::Slot;

/// Why there is no kernel for a node. It reads on from the layer's name.
pub(crate) type Unfit = String;

/// The places in the few floats that tell the host how a submission went.
pub(crate) mod status {
    pub(crate) const LOSS: usize = 0;
    pub(crate) const NORM: usize = 1;
    /// What clipping multiplies the gradient by.
    pub(crate) const FACTOR: usize = 2;
    /// 1 if all was finite, so that the weights were stepped.
    pub(crate) const STEPPED: usize = 3;
    /// One more than the index of the first node that met a number which it cannot take, or else 0.
    pub(crate) const NODE: usize = 4;
    /// That number.
    pub(crate) const NUMBER: usize = 5;
    pub(crate) const LEN: usize = 8;
}

/// A node in its graph, with the slot of each value.
pub(crate) struct Site<'a> {
    pub graph: &'a Graph,
    pub node: &'a Node,
    pub slots: &'a [Slot],
    /// The two words of the pass's seed.
    pub seed: Slot,
    /// See [`status`].
    pub status: Slot,
}

impl Site<'_> {
    fn slot(&self, value: ValueId) -> Slot {
        self.slots[value.index()]
    }

    /// Those of the first `N` inputs.
    fn inputs<const N: usize>(&self) -> [Slot; N] {
        std::array::from_fn(|number| self.slot(self.node.inputs[number]))
    }

    fn outputs<const N: usize>(&self) -> [Slot; N] {
        std::array::from_fn(|number| self.slot(self.node.outputs[number]))
    }

    fn input(&self, number: usize) -> &Value {
        &self.graph[self.node.inputs[number]]
    }

    fn output(&self) -> &Value {
        &self.graph[self.node.outputs[0]]
    }
}

/// The length of a value's last axis.
fn width(value: &Value) -> usize {
    value.shape.last().copied().unwrap_or(1)
}

/// Whether the kernels can do a node with its epilogue.
pub(crate) fn accepts(_: &Graph, node: &Node) -> bool {
    let epilogue = node.epilogue;
    let is_known = epilogue.pool.is_none()
        && !epilogue.keeps_input
        && epilogue.slope.is_none()
        && epilogue.activation.is_none_or(functions::can_be_fused);
    match node.op {
        Op::BatchNorm(_)
        | Op::Conv(_)
        | Op::Linear(_)
        | Op::RunningNorm(_)
        | Op::Backward(Backward::ConvInputGradient(_)) => is_known,
        Op::Backward(Backward::SumOfProducts(_)) => epilogue == Epilogue::default(),
        Op::Binary(Binary::Add) => is_known && epilogue.addend.is_none(),
        _ => false,
    }
}

/// The outputs that a node's kernels can add straight to the gradient row.
pub(crate) fn adds(node: &Node) -> Range<usize> {
    match node.op {
        Op::Sum(_)
        | Op::Backward(
            Backward::ConvWeightGradient(_)
            | Backward::GatherGradient(_)
            | Backward::LinearWeightGradient(_)
            | Backward::SumOfProducts(_),
        ) => 0..1,
        Op::Backward(Backward::LayerNormWeightGradient(_)) => 0..2,
        Op::Backward(Backward::BatchNormGradient(_)) => 1..3,
        _ => 0..0,
    }
}

/// Adds a node's kernels.
pub(crate) fn lower(builder: &mut Builder, site: &Site<'_>) -> Result<(), Unfit> {
    let lacks = || format!("has the operation `{}`, which runs on the CPU alone", site.node.op.name());
    match &site.node.op {
        Op::Attention(op) => attention::forward(builder, site, op)?,
        Op::AveragePool(op) => pool::average(builder, site, op),
        Op::BatchNorm(op) => norm::batch_norm(builder, site, op),
        Op::Binary(op) => pointwise::binary(builder, site, *op),
        Op::Concat(op) => copy::concat(builder, site, op),
        Op::Conv(op) => conv::forward(builder, site, op),
        Op::ConvTranspose(op) => conv::spread(builder, site, &op.conv, [1, 0]),
        Op::Custom(_) | Op::IntegerProduct(_) | Op::Quantize(_) => return Err(lacks()),
        Op::Dropout(op) => pointwise::dropout(builder, site, op),
        Op::Expand(_) | Op::Reorder(_) => copy::whole(builder, site),
        Op::Gather(_) => index::gather(builder, site),
        Op::LayerNorm(op) => norm::layer_norm(builder, site, op),
        Op::Linear(_) => matmul::linear(builder, site),
        Op::MatMul(_) => matmul::matmul(builder, site),
        Op::MaxPool(op) => pool::max(builder, site, op),
        Op::Pad(op) => copy::pad(builder, site, op),
        Op::Permute(_) | Op::Reshape(_) => {}
        Op::Reduce(op) => reduce::fold(builder, site, &op.axes, op.combine),
        Op::Resample(op) => index::resample(builder, site, op),
        Op::RunningNorm(op) => norm::running_norm(builder, site, op),
        Op::Scatter(op) => index::scatter(builder, site, op),
        Op::Slice(op) => copy::slice(builder, site, op),
        Op::Softmax(op) => reduce::softmax(builder, site, op),
        Op::Sum(op) => reduce::fold(builder, site, &op.axes, Binary::Add),
        Op::Take(op) => index::take(builder, site, op),
        Op::TopIndices(op) => index::top_indices(builder, site, op),
        Op::Unary(op) => pointwise::unary(builder, site, *op),
        Op::Backward(op) => match op {
            Backward::Accumulate(_) => pointwise::accumulate(builder, site),
            Backward::AttentionGradient(op) => attention::backward(builder, site, &op.0)?,
            Backward::AveragePoolGradient(op) => pool::average_gradient(builder, site, op),
            Backward::BatchNormGradient(op) => norm::batch_norm_gradient(builder, site, op),
            Backward::ConvInputGradient(op) => conv::spread(builder, site, &op.conv, [0, 1]),
            Backward::ConvWeightGradient(op) => conv::weight_gradient(builder, site, &op.conv),
            Backward::CustomGradient(_) => return Err(lacks()),
            Backward::GatherGradient(_) => index::gather_gradient(builder, site),
            Backward::LayerNormInputGradient(op) => norm::layer_norm_input_gradient(builder, site, &op.0),
            Backward::LayerNormWeightGradient(op) => norm::layer_norm_weight_gradient(builder, site, &op.0),
            Backward::LinearInputGradient(_) => matmul::input_gradient(builder, site),
            Backward::LinearWeightGradient(_) => matmul::weight_gradient(builder, site),
            Backward::MaxPoolGradient(op) => pool::max_gradient(builder, site, op),
            Backward::SumOfProducts(op) => reduce::sum_of_products(builder, site, &op.0.axes),
            Backward::UnaryGradient(op) => pointwise::unary_gradient(builder, site, op.0),
        },
    }
    Ok(())
}
