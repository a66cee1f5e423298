//! The `Attention` operator.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary, Unary};

use super::matmul;
use crate::import::attention::{join_heads, split_heads};
use crate::import::builder::{Builder, Tensor};
use crate::import::fault::{Result, require, unsupported};
use crate::import::reader::Reader;

/// Repeats each head of the keys or the values for the heads of the queries that share it.
fn shared(b: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let own = b.shape(x)[1];
    require(heads.is_multiple_of(own), format_args!("cannot share {own} heads among {heads}"))?;
    b.pick(x, 1, heads, |head| head / (heads / own))
}

/// The operator, without the caches and windows of language models.
pub(crate) fn attention(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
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
