//! Layer normalization, as exporters spell it out.

use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_graph::{Node, ValueId};

use super::absorb::absorbed;
use super::builder::Builder;
use super::fault::Result;

/// A value and the axis along which its mean is taken.
#[derive(Clone, Copy, PartialEq)]
struct Rows {
    x: ValueId,
    axis: usize,
}

/// A weight, or 1, over the root of the variance of `rows` plus `epsilon`.
struct Scale {
    rows: Rows,
    epsilon: f64,
    weight: Option<ValueId>,
}

/// A layer normalization along `axis` with no weight or bias of its own.
pub(super) fn standardize(b: &mut Builder, x: ValueId, axis: usize, epsilon: f64) -> Result<ValueId> {
    let last = b.rank(x) - 1;
    let rows = b.move_axis(x, axis, last)?;
    let width = [b.shape(x)[axis]];
    let inputs = [rows, b.filled(&width, 1.0)?, b.filled(&width, 0.0)?];
    let y = b.add(ops::LayerNorm { epsilon: epsilon as f32 }, &inputs)?;
    b.move_axis(y, last, axis)
}

/// The normalization that `value` is, if it is `(x - mean) / deviation` or `(x - mean) · scale`.
pub(super) fn in_product(b: &mut Builder, value: ValueId) -> Result<Option<ValueId>> {
    let divided = b.operands_of(Binary::Div, value).and_then(|[x, divisor]| Some((x, over(b, divisor)?)));
    let multiplied = b.either_way(Binary::Mul, value).filter_map(|[x, factor]| Some((x, scale(b, factor)?)));
    let found = divided.into_iter().chain(multiplied).find(|(x, scale)| centred(b, *x) == Some(scale.rows));
    found.map(|(_, scale)| normalize(b, &scale)).transpose()
}

/// The normalization that `value` is, if it is `x · scale + (bias - mean · scale)`, as TensorFlow has it.
pub(super) fn in_sum(b: &mut Builder, value: ValueId) -> Result<Option<ValueId>> {
    let found = b.either_way(Binary::Add, value).find_map(|[scaled, shift]| {
        let [bias, scaled_mean] = b.operands_of(Binary::Sub, shift)?;
        b.either_way(Binary::Mul, scaled).find_map(|[x, factor]| {
            let scale = scale(b, factor).filter(|scale| scale.rows.x == x)?;
            let mut means = b.either_way(Binary::Mul, scaled_mean);
            means
                .any(|[mean, other]| other == factor && mean_of(b, mean) == Some(scale.rows))
                .then_some((scale, bias))
        })
    });
    let Some((scale, bias)) = found else { return Ok(None) };
    let normalized = normalize(b, &scale)?;
    let moved = b.binary(Binary::Add, normalized, bias)?;
    absorbed(b, Binary::Add, moved).map(Some)
}

fn normalize(b: &mut Builder, scale: &Scale) -> Result<ValueId> {
    let standard = standardize(b, scale.rows.x, scale.rows.axis, scale.epsilon)?;
    let Some(weight) = scale.weight else { return Ok(standard) };
    let scaled = b.binary(Binary::Mul, standard, weight)?;
    absorbed(b, Binary::Mul, scaled)
}

fn scale(b: &Builder, value: ValueId) -> Option<Scale> {
    let inverse = |value| {
        let [one, deviation] = b.operands_of(Binary::Div, value)?;
        over(b, deviation).filter(|_| b.number(one) == Some(1.0))
    };
    let weighted = |[value, weight]: [ValueId; 2]| Some(Scale { weight: Some(weight), ..inverse(value)? });
    inverse(value).or_else(|| b.either_way(Binary::Mul, value).find_map(weighted))
}

/// The scale that dividing by `deviation` amounts to.
fn over(b: &Builder, deviation: ValueId) -> Option<Scale> {
    let (variance, epsilon) = b.with_number(Binary::Add, b.input_of(Unary::Sqrt, deviation)?)?;
    let rows = variance_of(b, variance).or_else(|| corrected_variance_of(b, variance))?;
    (epsilon > 0.0).then_some(Scale { rows, epsilon, weight: None })
}

fn mean_of(b: &Builder, value: ValueId) -> Option<Rows> {
    let (sum, count) = b.with_number(Binary::Div, value)?;
    let Node { op: Op::Sum(op), inputs, .. } = b.producer(sum)? else { return None };
    let [axis] = op.axes[..] else { return None };
    (count == b.shape(inputs[0])[axis] as f64).then_some(Rows { x: inputs[0], axis })
}

/// The rows, if `value` is those less their means.
fn centred(b: &Builder, value: ValueId) -> Option<Rows> {
    let [x, mean] = b.operands_of(Binary::Sub, value)?;
    mean_of(b, mean).filter(|rows| rows.x == x)
}

fn variance_of(b: &Builder, value: ValueId) -> Option<Rows> {
    let squares = mean_of(b, value)?;
    centred(b, b.root_of_square(squares.x)?).filter(|rows| rows.axis == squares.axis)
}

/// Keras takes off the square of the centred rows' mean, which is 0 but for rounding, and keeps the rest from going
/// below 0.
fn corrected_variance_of(b: &Builder, value: ValueId) -> Option<Rows> {
    let (difference, 0.0) = b.with_number(Binary::Max, value)? else { return None };
    let [variance, correction] = b.operands_of(Binary::Sub, difference)?;
    let residues = mean_of(b, b.root_of_square(correction)?)?;
    variance_of(b, variance)
        .filter(|&rows| rows.axis == residues.axis && centred(b, residues.x) == Some(rows))
}
