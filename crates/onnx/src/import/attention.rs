//! Attention, as an operator of its own and as exporters spell it out.

use fatwood_graph::ops::{self, Binary, Op};
use fatwood_graph::{Node, ValueId};

use super::builder::Builder;
use super::fault::{Result, misfit};
use super::patterns::is_near;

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
pub(crate) fn split_heads(b: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let [batch, tokens, width] = b.shape(x)[..] else { return Err(misfit("needs inputs of one rank")) };
    let split = b.reshape(x, &[batch, tokens, heads, width / heads])?;
    b.permute(split, &[0, 2, 1, 3])
}

/// The other way.
pub(crate) fn join_heads(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let by_token = b.permute(x, &[0, 2, 1, 3])?;
    let shape = b.shape(by_token);
    b.reshape(by_token, &[shape[0], shape[1], shape[2] * shape[3]])
}
