//! Normalizations.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary, Unary};

use super::Made;
use crate::import::builder::{Builder, Tensor, check_taps};
use crate::import::fault::{Result, require, unsupported};
use crate::import::reader::Reader;
use crate::import::{layer_norm, patterns};

/// The kernels need one above zero, and the smallest float changes no other sum.
fn epsilon(node: &Reader) -> Result<f64> {
    Ok(node.float("epsilon", 1e-5)?.max(f32::MIN_POSITIVE.into()))
}

pub(super) fn batch(b: &mut Builder, node: &Reader) -> Made {
    node.ignore(&["momentum", "is_test"]);
    if !node.flag("spatial", true)? || node.opset < 14 && node.wants(1) {
        return Err(unsupported("statistics for each pixel, or in its old training form"));
    }
    if node.flag("training_mode", false)? {
        return by_own_statistics(b, node);
    }
    let mut inputs = node.all_inputs()?;
    // Running statistics stay as they are in fine-tuning.
    inputs.iter_mut().skip(3).try_for_each(|input| b.frozen(*input).map(|frozen| *input = frozen))?;
    b.add(ops::RunningNorm { epsilon: epsilon(node)? as f32 }, &inputs)
}

/// Normalizer-free networks standardize their weights with this.
fn by_own_statistics(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let rank = b.rank(x);
    let axes: Vec<_> = (0..rank).filter(|&axis| axis != 1).collect();
    let mean = b.mean(x, &axes)?;
    let centred = b.binary(Binary::Sub, x, mean)?;
    let deviation = root_mean_square(b, centred, &axes, epsilon(node)?)?;
    let y = b.binary(Binary::Div, centred, deviation)?;
    let weight = b.along(node.input(1)?, 1, rank)?;
    let bias = b.along(node.input(2)?, 1, rank)?;
    affine(b, y, weight, Some(bias))
}

/// `y · weight + bias`, each as the layer's own if it can be.
fn affine(b: &mut Builder, y: ValueId, weight: ValueId, bias: Option<ValueId>) -> Made {
    let scaled = b.binary(Binary::Mul, y, weight)?;
    let scaled = patterns::product(b, scaled)?;
    let Some(bias) = bias else { return Ok(scaled) };
    let moved = b.binary(Binary::Add, scaled, bias)?;
    patterns::sum(b, moved)
}

pub(super) fn layer(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    node.ignore(&["stash_type"]);
    let x = node.input(0)?;
    let shape = b.shape(x);
    let axis = node.axis(-1, shape.len())?;
    let rows = b.reshape(x, &[&shape[..axis], &[shape[axis..].iter().product()]].concat())?;
    let standard = layer_norm::standardize(b, rows, axis, epsilon(node)?)?;
    let standard = b.reshape(standard, &shape)?;
    let mut outputs = vec![affine(b, standard, node.input(1)?, node.optional(2))?];
    if node.wants(1) || node.wants(2) {
        let axes: Vec<_> = (axis..shape.len()).collect();
        let mean = b.mean(x, &axes)?;
        let centred = b.binary(Binary::Sub, x, mean)?;
        let deviation = root_mean_square(b, centred, &axes, epsilon(node)?)?;
        outputs.extend([mean, b.onto(Binary::Div, 1.0, deviation)?]);
    }
    let dtype = node.dtype(0)?;
    Ok(outputs.into_iter().map(|value| b.tensor(value, dtype)).collect())
}

fn root_mean_square(b: &mut Builder, x: ValueId, axes: &[usize], epsilon: f64) -> Made {
    let squares = b.binary(Binary::Mul, x, x)?;
    let mean = b.mean(squares, axes)?;
    let raised = b.with(Binary::Add, mean, epsilon)?;
    b.unary(Unary::Sqrt, raised)
}

pub(super) fn rms(b: &mut Builder, node: &Reader) -> Made {
    node.ignore(&["stash_type"]);
    let x = node.input(0)?;
    let axes: Vec<_> = (node.axis(-1, b.rank(x))?..b.rank(x)).collect();
    let size = root_mean_square(b, x, &axes, epsilon(node)?)?;
    let y = b.binary(Binary::Div, x, size)?;
    b.binary(Binary::Mul, y, node.input(1)?)
}

/// `GroupNormalization`, and `InstanceNormalization`, which has a group for each channel.
pub(super) fn group(b: &mut Builder, node: &Reader) -> Made {
    node.ignore(&["stash_type"]);
    let x = node.input(0)?;
    let shape = b.shape(x);
    require(shape.len() >= 2, "needs channels")?;
    let groups = node.count("num_groups", shape[1] as i64)?;
    let rows = b.reshape(x, &[shape[0], groups, b.size(x) / shape[0] / groups])?;
    let standard = layer_norm::standardize(b, rows, 2, epsilon(node)?)?;
    // Opset 18 has a weight for each group, and not for each channel.
    let by_group = b.size(node.input(1)?) != shape[1];
    let y = if by_group { standard } else { b.reshape(standard, &shape)? };
    let weight = b.along(node.input(1)?, 1, b.rank(y))?;
    let bias = b.along(node.input(2)?, 1, b.rank(y))?;
    let y = affine(b, y, weight, Some(bias))?;
    b.reshape(y, &shape)
}

pub(super) fn lp(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let axis = node.axis(-1, b.rank(x))?;
    let is_euclidean = match node.int("p", 2)? {
        p @ (1 | 2) => p == 2,
        other => return Err(unsupported(format_args!("a p of {other}"))),
    };
    let terms = if is_euclidean { b.binary(Binary::Mul, x, x)? } else { b.unary(Unary::Abs, x)? };
    let sum = b.reduce(Binary::Add, terms, &[axis])?;
    let length = if is_euclidean { b.unary(Unary::Sqrt, sum)? } else { sum };
    let y = b.binary(Binary::Div, x, length)?;
    b.binary(Binary::Mask, y, length)
}

pub(super) fn local_response(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let channels = b.shape(x).get(1).copied().unwrap_or(1);
    let size = node.count("size", 0)?;
    check_taps(channels, size.min(channels))?;
    let weight = (node.float("alpha", 1e-4)? / size as f64) as f32;
    let neighbours = |channel: usize| {
        (channel.saturating_sub((size - 1) / 2)..channels.min(channel + size / 2 + 1))
            .map(|other| (other, weight))
    };
    let squares = b.binary(Binary::Mul, x, x)?;
    let sums = b.add(ops::Resample::new(1, (0..channels).map(neighbours)), &[squares])?;
    let raised = b.with(Binary::Add, sums, node.float("bias", 1.0)?)?;
    let divisor = b.with(Binary::Pow, raised, node.float("beta", 0.75)?)?;
    b.binary(Binary::Div, x, divisor)
}
