//! Binding each node to its kernels. All sizes are worked out here, so that a pass only looks up slices.

mod conv;
mod custom;
mod index;
mod matmul;
mod norm;
mod pointwise;
mod step;

use fatwood_graph::ops::{Backward, Binary, Op, Unary};
use fatwood_graph::{Epilogue, Graph, Node};

use self::step::{Site, Unfit};
pub(crate) use self::step::{Step, weights};

/// Whether the kernels can do a node with its epilogue. `stable` is [`Graph::stable`].
pub(crate) fn accepts(node: &Node, stable: &[bool]) -> bool {
    let Epilogue { addend, pool, activation, .. } = node.epilogue;
    let at_most_relu = matches!(activation, None | Some(Unary::Relu));
    match node.op {
        Op::Conv(_) => {
            at_most_relu && pool.is_none_or(|pool| pool.size == pool.stride && pool.padding == [0, 0])
        }
        Op::Linear(_) if packs_once(node, stable) => at_most_relu || activation == Some(Unary::Gelu),
        Op::Linear(_) | Op::Binary(Binary::Add) => at_most_relu && addend.is_none(),
        Op::BatchNorm(_) | Op::RunningNorm(_) => at_most_relu,
        Op::Backward(Backward::ConvInputGradient(_)) => activation.is_none(),
        _ => false,
    }
}

/// Whether the node has weights that stay the same from pass to pass, and that its kernel reads packed.
pub(crate) fn packs_once(node: &Node, stable: &[bool]) -> bool {
    matches!(node.op, Op::Conv(_) | Op::Linear(_))
        && weights(node).all(|value| stable.get(value.index()) == Some(&true))
}

/// The step for a node, or why there is none. `packed` is whether it [packs once](packs_once).
pub(crate) fn bind(graph: &Graph, node: &Node, packed: bool) -> Result<Step, Unfit> {
    let site = &Site { graph, node };
    Ok(match &node.op {
        Op::Attention(op) => matmul::attention(site, op)?,
        Op::AveragePool(op) => conv::average_pool(site, op)?,
        Op::BatchNorm(op) => norm::batch_norm(site, op),
        Op::Binary(op) => pointwise::binary(site, *op),
        Op::Concat(op) => index::concat(site, op),
        Op::Conv(op) => conv::conv(site, op)?,
        Op::Custom(op) => custom::forward(site, op),
        Op::Dropout(op) => pointwise::dropout(site, op),
        Op::Expand(_) | Op::Reorder(_) => index::copy(site),
        Op::Gather(_) => index::gather(site),
        Op::LayerNorm(op) => norm::layer_norm(site, op),
        Op::Linear(_) if packed => matmul::packed_linear(site),
        Op::Linear(_) => matmul::linear(site),
        Op::MatMul(_) => matmul::matmul(site),
        Op::MaxPool(op) => conv::max_pool(site, op)?,
        Op::Pad(op) => index::pad(site, op),
        Op::Permute(_) | Op::Reshape(_) => Step::new(|_, _| ()),
        Op::RunningNorm(op) => norm::running_norm(site, op),
        Op::Slice(op) => index::slice(site, op),
        Op::Softmax(op) => norm::softmax(site, op),
        Op::Sum(op) => norm::sum(site, op),
        Op::Unary(op) => pointwise::unary(site, *op),
        Op::Backward(op) => match op {
            Backward::Accumulate(_) => pointwise::accumulate(site),
            Backward::AttentionGradient(op) => matmul::attention_gradient(site, op)?,
            Backward::AveragePoolGradient(op) => conv::average_pool_gradient(site, op)?,
            Backward::BatchNormGradient(op) => norm::batch_norm_gradient(site, op),
            Backward::ConvInputGradient(op) => conv::input_gradient(site, op)?,
            Backward::ConvWeightGradient(op) => conv::weight_gradient(site, op)?,
            Backward::CustomGradient(op) => custom::gradient(site, op),
            Backward::GatherGradient(_) => index::gather_gradient(site),
            Backward::LayerNormInputGradient(op) => norm::layer_norm_input_gradient(site, op),
            Backward::LayerNormWeightGradient(op) => norm::layer_norm_weight_gradient(site, op),
            Backward::LinearInputGradient(_) => matmul::input_gradient(site),
            Backward::LinearWeightGradient(_) => matmul::weight_gradient(site),
            Backward::MaxPoolGradient(op) => conv::max_pool_gradient(site, op)?,
            Backward::UnaryGradient(op) => pointwise::unary(site, op.0),
        },
    })
}
