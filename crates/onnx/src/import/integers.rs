//! What is known of quantized values, so that products of them run in integers.
//!
//! The quantized operators are all recorded through floats. Where a product's input and weight both came from bytes, the
//! product reads those, and the floats that nothing else reads are pruned.

use fatwood_graph::ops::{self, IntegerProduct, Levels};
use fatwood_graph::{ValueId, Window};
use rten_onnx::onnx::DataType;

use super::builder::Builder;
use super::fault::Result;
use super::quantized::Weight;

/// What a file says of the bytes that it makes or reads.
#[derive(Clone, Copy)]
pub(super) struct Coding {
    pub dtype: DataType,
    pub scale: ValueId,
    pub zero: Option<ValueId>,
}

impl Coding {
    /// The one unsigned byte that stands for zero.
    fn zero(self, b: &Builder) -> Option<u8> {
        let shift = match self.dtype {
            DataType::UINT8 => 0.0,
            DataType::INT8 => 128.0,
            _ => return None,
        };
        let zero = self.zero.map_or(Some(0.0), |zero| b.uniform(zero))?;
        u8::try_from((zero + shift) as i64).ok()
    }

    fn levels(self, b: &Builder) -> Option<Levels> {
        let scale = b.number(self.scale)? as f32;
        (scale.is_normal() && scale > 0.0).then_some(Levels { scale, zero: self.zero(b)? })
    }
}

/// Notes that `bytes` is `real`, rounded.
pub(super) fn note_rounding(b: &mut Builder, real: ValueId, bytes: ValueId, coding: Coding) {
    if let Some(levels) = coding.levels(b) {
        b.quantized.sources.insert(bytes, (real, levels));
    }
}

/// `real`, which is what `bytes` stand for, or the same in fewer steps. `weight` is its two factors.
pub(super) fn restored(
    b: &mut Builder,
    bytes: ValueId,
    mut real: ValueId,
    weight: Weight,
    coding: Coding,
) -> Result<ValueId> {
    if let Some(levels) = coding.levels(b) {
        real = match b.quantized.sources.get(&bytes).copied().filter(|&(_, own)| own == levels) {
            Some((source, _)) if b.quantized.levels.get(&source) == Some(&levels) => source,
            Some((source, _)) => rounded(b, source, bytes, levels)?,
            None => real,
        };
        b.quantized.levels.insert(real, levels);
    }
    if coding.zero(b) == Some(128) {
        b.quantized.weights.insert(real, weight);
    }
    Ok(real)
}

/// `source` on its `levels`. Every other reader of the same `bytes` then gets that value too.
fn rounded(b: &mut Builder, source: ValueId, bytes: ValueId, levels: Levels) -> Result<ValueId> {
    let rounded = b.add(ops::Quantize(levels), &[source])?;
    b.quantized.sources.insert(bytes, (rounded, levels));
    Ok(rounded)
}

/// A convolution with one group or a linear layer, whose weight may have its outputs last.
pub(super) struct Product {
    pub window: Option<Window>,
    pub x: ValueId,
    pub weight: ValueId,
    pub is_transposed: bool,
    pub bias: Option<ValueId>,
}

/// The product in integers, if its operands allow that.
pub(super) fn product(b: &mut Builder, product: Product) -> Result<Option<ValueId>> {
    let Product { window, x, weight, is_transposed, bias } = product;
    let Some(&levels) = b.quantized.levels.get(&x) else { return Ok(None) };
    let Some(&Weight { mut counts, mut scale }) = b.quantized.weights.get(&weight) else { return Ok(None) };
    let rank = if window.is_some() { 4 } else { 2 };
    if b.rank(counts) != rank {
        return Ok(None);
    }
    scale = b.with_rank(scale, rank)?;
    if is_transposed {
        counts = b.transpose(counts)?;
        scale = b.transpose(scale)?;
    }
    let outputs = b.shape(counts)[0];
    if b.size(scale) != b.shape(scale)[0] || b.size(counts) / outputs > IntegerProduct::MAX_DEPTH {
        return Ok(None);
    }
    let scales = b.reshape(scale, &[b.size(scale)])?;
    let scales = b.expand(scales, &[outputs])?;
    b.add_scaled(IntegerProduct { window, levels }, &[x, counts], Some(scales), bias).map(Some)
}
