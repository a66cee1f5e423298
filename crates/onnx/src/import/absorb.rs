//! Folding a constant factor or term into the product before it.

use fatwood_graph::ops::{self, Binary, IntegerProduct, Op};
use fatwood_graph::{Node, ValueId};

use super::builder::Builder;
use super::fault::Result;

/// Makes a factor or a term for each channel the weight or the bias of the layer before it, if that has none.
pub(crate) fn absorbed(b: &mut Builder, op: Binary, value: ValueId) -> Result<ValueId> {
    for [y, channels] in b.either_way(op, value) {
        let y = linear_of_rows(b, y)?;
        let Some(Node { op: layer, mut inputs, epilogue, .. }) = b.producer(y).cloned() else { continue };
        let rank = b.rank(y);
        let axis =
            if matches!(layer, Op::Conv(_) | Op::IntegerProduct(IntegerProduct { window: Some(_), .. })) {
                1
            } else {
                rank.saturating_sub(1)
            };
        let len = b.size(channels);
        if rank == 0 || b.shape(y)[axis] != len || b.shape(channels)[axis] != len {
            continue;
        }
        let is_all = |input: usize, number: f64| {
            b.folded(inputs[input]).is_some_and(|numbers| numbers.iter().all(|&own| own == number))
        };
        let slot = match (&layer, op) {
            (Op::Conv(_) | Op::IntegerProduct(_) | Op::Linear(_), Binary::Add) if epilogue.bias.is_none() => {
                None
            }
            (Op::LayerNorm(_), Binary::Mul) if is_all(1, 1.0) && is_all(2, 0.0) => Some(1),
            (Op::LayerNorm(_), Binary::Add) if is_all(2, 0.0) => Some(2),
            _ => continue,
        };
        let row = b.reshape(channels, &[len])?;
        slot.into_iter().for_each(|slot| inputs[slot] = row);
        return b.add_scaled(layer, &inputs, epilogue.scale, slot.is_none().then_some(row));
    }
    Ok(value)
}

/// A linear layer on all its leading axes, if `value` is one whose rows were joined before and parted after it, as
/// Keras does. Otherwise `value` itself.
pub(crate) fn linear_of_rows(b: &mut Builder, value: ValueId) -> Result<ValueId> {
    let Some(Node { op: Op::Linear(_), inputs, epilogue, .. }) = b.producer(b.unshaped(value, 1)).cloned()
    else {
        return Ok(value);
    };
    let mut shape = b.shape(value);
    if shape.len() <= b.rank(inputs[0]) {
        return Ok(value);
    }
    shape.pop();
    shape.extend(b.shape(inputs[0]).last());
    let rows = b.reshape(inputs[0], &shape)?;
    b.add_biased(ops::Linear, &[rows, inputs[1]], epilogue.bias)
}
