//! Attention, as an operator of its own and as exporters spell it out.

use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_graph::{Node, ValueId};

use super::builder::Builder;
use super::fault::{Result, misfit, require, unsupported};
use super::operators::matmul;
use super::patterns::is_near;
use super::reader::{Reader, Tensor};

/// The product of `shares` and `values` as one operation, if it is attention with no mask among tokens of one kind.
pub(super) fn recognise(b: &mut Builder, shares: ValueId, values: ValueId) -> Result<Option<ValueId>> {
    let shape = b.shape(values);
    let [.., tokens, depth] = shape[..] else { return Ok(None) };
    // An Einsum that is spelled out joins the batch and the heads for each product.
    let shares = b.unshaped(shares, 2);
    let Some(Node { op: Op::Softmax(softmax), inputs, .. }) = b.producer(shares) else { return Ok(None) };
    let (scores, scale) = b.unscaled(inputs[0]);
    let Some(Node { op: Op::MatMul(_), inputs, .. }) = b.producer(b.unshaped(scores, 2)) else {
        return Ok(None);
    };
    let (queries, query_scale) = b.unscaled(inputs[0]);
    let (keys, key_scale) = b.unscaled(inputs[1]);
    if softmax.axis != b.rank(shares) - 1 || b.shape(queries) != shape || b.size(keys) != b.size(values) {
        return Ok(None);
    }

    let usual = (depth as f64).sqrt().recip();
    let scale = scale * query_scale * key_scale;
    let queries = if is_near(scale, usual) { queries } else { b.with(Binary::Mul, queries, scale / usual)? };
    let keys = b.transpose(keys)?;
    let heads = if shape.len() > 3 { shape[shape.len() - 3] } else { 1 };
    let batch = b.size(values) / (heads * tokens * depth);
    let mut parts = Vec::new();
    for part in [queries, keys, values] {
        let by_head = b.reshape(part, &[batch, heads, tokens, depth])?;
        parts.push(join_heads(b, by_head)?);
    }
    let all = b.concat(&parts, 2)?;
    let mixed = b.add(ops::Attention { heads }, &[all])?;
    let by_head = split_heads(b, mixed, heads)?;
    b.reshape(by_head, &shape).map(Some)
}

/// From N,T,H·D to N,H,T,D.
fn split_heads(b: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let [batch, tokens, width] = b.shape(x)[..] else { return Err(misfit("needs inputs of one rank")) };
    let split = b.reshape(x, &[batch, tokens, heads, width / heads])?;
    b.permute(split, &[0, 2, 1, 3])
}

/// The other way.
fn join_heads(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let by_token = b.permute(x, &[0, 2, 1, 3])?;
    let shape = b.shape(by_token);
    b.reshape(by_token, &[shape[0], shape[1], shape[2] * shape[3]])
}

/// Repeats each head of the keys or the values for the heads of the queries that share it.
fn shared(b: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let own = b.shape(x)[1];
    require(heads.is_multiple_of(own), format_args!("cannot share {own} heads among {heads}"))?;
    b.pick(x, 1, heads, |head| head / (heads / own))
}

/// The operator, without the caches and windows of language models.
pub(super) fn attention(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    if (4..node.input_count()).any(|index| node.tensor(index).is_ok()) {
        return Err(unsupported("a cache of keys"));
    }
    let mut inputs = [node.input(0)?, node.input(1)?, node.input(2)?];
    let is_joined = b.rank(inputs[0]) == 3;
    for (input, heads) in inputs.iter_mut().zip(["q_num_heads", "kv_num_heads", "kv_num_heads"]) {
        node.ignore(&[heads]);
        if is_joined {
            *input = split_heads(b, *input, node.count(heads, 0)?)?;
        }
        require(b.rank(*input) == 4, "needs inputs with three or four axes")?;
    }
    let [queries, keys, values] = inputs;
    let shape = b.shape(queries);
    let keys = shared(b, keys, shape[1])?;
    let values = shared(b, values, shape[1])?;
    node.ignore(&["softmax_precision", "qk_matmul_output_mode"]);

    let keys = b.transpose(keys)?;
    let products = matmul::multiply(b, queries, keys)?;
    let mut scores = b.with(Binary::Mul, products, node.float("scale", (shape[3] as f64).sqrt().recip())?)?;
    let cap = node.float("softcap", 0.0)?;
    if cap > 0.0 {
        let scaled = b.with(Binary::Div, scores, cap)?;
        let bounded = b.unary(Unary::Tanh, scaled)?;
        scores = b.with(Binary::Mul, bounded, cap)?;
    }
    let shares = masked_softmax(b, node, scores)?;
    let mixed = matmul::multiply(b, shares, values)?;
    let y = if is_joined { join_heads(b, mixed)? } else { mixed };
    Ok(vec![b.tensor(y, node.dtype(0)?)])
}

fn masked_softmax(b: &mut Builder, node: &Reader, mut scores: ValueId) -> Result<ValueId> {
    let [.., queries, keys] = b.shape(scores)[..] else { unreachable!("scores are a product of matrices") };
    let never = b.scalar(f64::NEG_INFINITY)?;
    if node.flag("is_causal", false)? {
        let is_earlier = (0..queries).flat_map(|query| (0..keys).map(move |key| f64::from(key <= query)));
        let is_earlier = b.listed(&[queries, keys], is_earlier)?;
        scores = b.select(is_earlier, scores, never)?;
    }
    let Some(mask) = node.optional(3) else { return b.add(ops::Softmax { axis: 3 }, &[scores]) };
    if b.shape(mask).last() != Some(&keys) {
        return Err(unsupported("a mask that is shorter than the keys"));
    }
    scores = match node.dtype(3)? == rten_onnx::onnx::DataType::BOOL {
        true => b.select(mask, scores, never)?,
        false => b.binary(Binary::Add, scores, mask)?,
    };
    // A query that may see no key gives zeros.
    let best = b.reduce(Binary::Max, scores, &[3])?;
    let sees = b.binary(Binary::Less, never, best)?;
    let shares = b.add(ops::Softmax { axis: 3 }, &[scores])?;
    b.binary(Binary::Mask, shares, sees)
}
