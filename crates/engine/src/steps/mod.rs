//! Binding each node to its kernels. All sizes are worked out here, so that a pass only looks up slices.

mod bf16;
mod conv;
mod custom;
mod ending;
mod index;
mod integer;
mod matmul;
mod norm;
mod pointwise;
mod pool;
mod step;
mod take;

use fatwood_graph::ops::{Backward, Binary, Op, Unary};
use fatwood_graph::{Epilogue, Node};

use self::step::Unfit;
pub(crate) use self::step::{Site, Step, weights};

/// Whether the kernels can do a node with its epilogue. `stable` is [`Graph::stable`].
pub(crate) fn accepts(site: &Site, stable: &[bool]) -> bool {
    let node = site.node;
    let Epilogue { addend, pool, keeps_input, activation, slope, .. } = node.epilogue;
    let at_most_relu = matches!(activation, None | Some(Unary::Relu));
    let is_known = step::activation(activation).is_some();
    let slope_is_known = slope.is_none_or(|(function, _)| ending::slope(function).is_some());
    let is_bf16 = || bf16::product_kernel(site).is_some();
    match &node.op {
        Op::Conv(op) if !conv::is_plain(op) => is_known && addend.is_none() && pool.is_none(),
        Op::Conv(_) => is_known && pool.is_none_or(|pool| pool.size == pool.stride && pool.padding == [0, 0]),
        Op::Linear(_) => is_known && (!keeps_input || !packs_once(node, stable) || is_bf16()),
        Op::Binary(Binary::Add) => at_most_relu && addend.is_none(),
        Op::BatchNorm(_) | Op::IntegerProduct(_) | Op::RunningNorm(_) => is_known,
        Op::Backward(op) if activation.is_none() && slope_is_known => match op {
            Backward::ConvInputGradient(op) => conv::is_plain(&op.conv) && (slope.is_none() || is_bf16()),
            Backward::LayerNormInputGradient(_) => slope.is_none(),
            Backward::LinearInputGradient(_) | Backward::SumOfProducts(_) => true,
            _ => false,
        },
        _ => false,
    }
}

/// Whether the node has weights that stay the same from pass to pass, and that its kernel reads packed.
pub(crate) fn packs_once(node: &Node, stable: &[bool]) -> bool {
    matches!(node.op, Op::Conv(_) | Op::IntegerProduct(_) | Op::Linear(_))
        && weights(node).all(|value| stable.get(value.index()) == Some(&true))
}

/// The step for a node, or why there is none. `packed` is whether it [packs once](packs_once).
pub(crate) fn bind(site: &Site, packed: bool) -> Result<Step, Unfit> {
    if let Some(step) = bf16::bind(site) {
        return Ok(step);
    }
    Ok(match &site.node.op {
        Op::Attention(op) => matmul::attention(site, op)?,
        Op::AveragePool(op) => pool::average_pool(site, op)?,
        Op::BatchNorm(op) => norm::batch_norm(site, op),
        Op::Binary(op) => pointwise::binary(site, *op),
        Op::Concat(op) => index::concat(site, op),
        Op::Conv(op) => conv::conv(site, op)?,
        Op::ConvTranspose(op) => conv::transpose(site, op)?,
        Op::Custom(op) => custom::forward(site, op),
        Op::Dropout(op) => pointwise::dropout(site, op),
        Op::Expand(_) | Op::Reorder(_) => index::copy(site),
        Op::Gather(_) => index::gather(site),
        Op::IntegerProduct(op) => integer::product(site, op)?,
        Op::LayerNorm(op) => norm::layer_norm(site, op),
        Op::Linear(_) if packed => matmul::packed_linear(site),
        Op::Linear(_) => matmul::linear(site),
        Op::MatMul(_) => matmul::matmul(site),
        Op::MaxPool(op) => pool::max_pool(site, op)?,
        Op::Pad(op) => index::pad(site, op),
        Op::Permute(_) | Op::Reshape(_) => Step::new(|_, _| ()),
        Op::Quantize(op) => integer::quantize(site, op),
        Op::Reduce(op) => norm::reduce(site, op),
        Op::Resample(op) => index::resample(site, op),
        Op::RunningNorm(op) => norm::running_norm(site, op),
        Op::Scatter(op) => take::scatter(site, op),
        Op::Slice(op) => index::slice(site, op),
        Op::Softmax(op) => norm::softmax(site, op),
        Op::Sum(op) => norm::sum(site, op),
        Op::Take(op) => take::take(site, op),
        Op::TopIndices(op) => take::top_indices(site, op),
        Op::Unary(op) => pointwise::unary(site, *op),
        Op::Backward(op) => match op {
            Backward::Accumulate(_) => pointwise::accumulate(site),
            Backward::AttentionGradient(op) => matmul::attention_gradient(site, op)?,
            Backward::AveragePoolGradient(op) => pool::average_pool_gradient(site, op)?,
            Backward::BatchNormGradient(op) => norm::batch_norm_gradient(site, op),
            Backward::ConvInputGradient(op) => conv::input_gradient(site, op)?,
            Backward::ConvWeightGradient(op) => conv::weight_gradient(site, op)?,
            Backward::CustomGradient(op) => custom::gradient(site, op),
            Backward::GatherGradient(_) => index::gather_gradient(site),
            Backward::LayerNormInputGradient(op) => norm::layer_norm_input_gradient(site, op),
            Backward::LayerNormWeightGradient(op) => norm::layer_norm_weight_gradient(site, op),
            Backward::LinearInputGradient(_) => matmul::input_gradient(site),
            Backward::LinearWeightGradient(_) => matmul::weight_gradient(site),
            Backward::MaxPoolGradient(op) => pool::max_pool_gradient(site, op)?,
            Backward::SumOfProducts(op) => norm::sum_of_products(site, op),
            Backward::UnaryGradient(op) => pointwise::unary(site, op.0),
        },
    })
}
