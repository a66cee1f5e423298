//! Functions of each element, arithmetic and logic. Truth values are 0 and 1.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{Binary, Unary};
use rten_onnx::onnx::DataType;

use super::Made;
use crate::file::{is_float, range_of};
use crate::import::builder::{Builder, Tensor};
use crate::import::fault::{Result, unsupported};
use crate::import::patterns;
use crate::import::reader::Reader;

/// The first input, unless it has a type so narrow that files may count on its wrapping round.
pub(super) fn wide(node: &Reader) -> Made {
    match node.dtype(0)? {
        dtype @ (DataType::INT8 | DataType::UINT8 | DataType::INT16 | DataType::UINT16) => {
            Err(unsupported(format_args!("arithmetic in {dtype}")))
        }
        _ => node.input(0),
    }
}

/// Combines any number of inputs.
pub(super) fn arithmetic(b: &mut Builder, node: &Reader, op: Binary) -> Made {
    let mut y = if matches!(op, Binary::Max | Binary::Min) { node.input(0)? } else { wide(node)? };
    for &other in &node.all_inputs()?[1..] {
        y = combine(b, node, op, y, other)?;
    }
    Ok(y)
}

fn combine(b: &mut Builder, node: &Reader, op: Binary, first: ValueId, second: ValueId) -> Made {
    // The engine can overwrite the first operand, so that should be the larger.
    let swaps = matches!(op, Binary::Add | Binary::Mul) && b.size(first) < b.size(second);
    let y = if swaps { b.binary(op, second, first)? } else { b.binary(op, first, second)? };
    match op {
        Binary::Add if node.is_float() => patterns::sum(b, y),
        Binary::Mul | Binary::Div if node.is_float() => patterns::product(b, y),
        _ => Ok(y),
    }
}

pub(super) fn mean(b: &mut Builder, node: &Reader) -> Made {
    let sum = arithmetic(b, node, Binary::Add)?;
    b.with(Binary::Div, sum, node.input_count() as f64)
}

pub(super) fn divide(b: &mut Builder, node: &Reader) -> Made {
    let mut dividend = node.input(0)?;
    let divisor = node.input(1)?;
    if !node.is_float() {
        let left = b.binary(Binary::Rem, dividend, divisor)?;
        dividend = b.binary(Binary::Sub, dividend, left)?;
    }
    combine(b, node, Binary::Div, dividend, divisor)
}

pub(super) fn modulo(b: &mut Builder, node: &Reader) -> Made {
    let divisor = node.input(1)?;
    let left = b.binary(Binary::Rem, node.input(0)?, divisor)?;
    if node.flag("fmod", false)? {
        return Ok(left);
    }
    // Without `fmod`, the result has the divisor's sign.
    let sign = b.unary(Unary::Sign, divisor)?;
    let aligned = b.binary(Binary::Mul, left, sign)?;
    let is_opposed = b.with(Binary::Less, aligned, 0.0)?;
    let correction = b.binary(Binary::Mask, divisor, is_opposed)?;
    b.binary(Binary::Add, left, correction)
}

pub(super) fn power(b: &mut Builder, node: &Reader) -> Made {
    let x = wide(node)?;
    let exponent = node.input(1)?;
    let number = b.folded(exponent).filter(|numbers| numbers.len() == 1 && numbers.ndim() <= b.rank(x));
    let y = match number.and_then(|numbers| numbers.first()) {
        Some(0.5) => b.unary(Unary::Sqrt, x)?,
        Some(2.0) => b.binary(Binary::Mul, x, x)?,
        Some(3.0) => {
            let square = b.binary(Binary::Mul, x, x)?;
            b.binary(Binary::Mul, x, square)?
        }
        _ => b.binary(Binary::Pow, x, exponent)?,
    };
    if node.is_float() { Ok(y) } else { truncate(b, y) }
}

pub(super) fn truncate(b: &mut Builder, x: ValueId) -> Made {
    let fraction = b.with(Binary::Rem, x, 1.0)?;
    b.binary(Binary::Sub, x, fraction)
}

pub(super) fn ceil(b: &mut Builder, node: &Reader) -> Made {
    let negated = b.with(Binary::Mul, node.input(0)?, -1.0)?;
    let floor = b.unary(Unary::Floor, negated)?;
    b.with(Binary::Mul, floor, -1.0)
}

pub(super) fn compare(b: &mut Builder, node: &Reader) -> Made {
    node.gives(DataType::BOOL);
    let operator = node.operator();
    let mut pair = [node.input(0)?, node.input(1)?];
    if operator.starts_with("Greater") {
        pair.reverse();
    }
    let [left, right] = pair;
    if matches!(operator, "Greater" | "Less") {
        return b.binary(Binary::Less, left, right);
    }
    let is_equal = b.binary(Binary::Equal, left, right)?;
    match operator {
        "Equal" => Ok(is_equal),
        "Xor" => b.onto(Binary::Sub, 1.0, is_equal),
        _ => {
            let is_less = b.binary(Binary::Less, left, right)?;
            b.binary(Binary::Add, is_less, is_equal)
        }
    }
}

pub(super) fn select(b: &mut Builder, node: &Reader) -> Made {
    node.gives(node.dtype(1)?);
    let condition = node.input(0)?;
    let chosen = node.input(1)?;
    let other = node.input(2)?;
    // PyTorch writes zeros over the rows of attention that its mask emptied, also where there is no mask.
    let nan_guard = patterns::guarded_softmax(b, condition, chosen, other);
    if nan_guard { Ok(other) } else { b.select(condition, chosen, other) }
}

pub(super) fn is_nan(b: &mut Builder, node: &Reader) -> Made {
    node.gives(DataType::BOOL);
    let is_number = b.binary(Binary::Equal, node.input(0)?, node.input(0)?)?;
    b.onto(Binary::Sub, 1.0, is_number)
}

pub(super) fn is_infinite(b: &mut Builder, node: &Reader) -> Made {
    node.gives(DataType::BOOL);
    // Nothing equals a NaN.
    let sought = |name: &str, infinity: f64| Ok(if node.flag(name, true)? { infinity } else { f64::NAN });
    let [above, below]: [Result<f64>; 2] =
        [sought("detect_positive", f64::INFINITY), sought("detect_negative", f64::NEG_INFINITY)];
    let is_above = b.with(Binary::Equal, node.input(0)?, above?)?;
    let is_below = b.with(Binary::Equal, node.input(0)?, below?)?;
    b.binary(Binary::Add, is_above, is_below)
}

/// Floats of every width are computed as `f32`, so a cast among them does nothing.
pub(super) fn cast(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    node.ignore(&["saturate", "round_mode"]);
    let to = if node.operator() == "Cast" { DataType(node.int("to", 0)? as i32) } else { node.dtype(1)? };
    let source = node.tensor(0)?;
    let lacking = || unsupported(format_args!("a cast from {} to {to}", source.dtype));
    let range = if is_float(to) { None } else { Some(range_of(to).ok_or_else(lacking)?) };
    let Some(x) = source.value else { return Ok(vec![Tensor::empty(source.shape.clone(), to)]) };
    let y = match (range_of(source.dtype), range) {
        (_, None) => x,
        _ if to == DataType::BOOL && source.dtype != to => {
            let is_zero = b.with(Binary::Equal, x, 0.0)?;
            b.onto(Binary::Sub, 1.0, is_zero)?
        }
        (None, Some(_)) => truncate(b, x)?,
        (Some(from), Some(range)) => {
            // Whole numbers that the engine computes lie within 32 bits.
            let fits = |number: &f64| range.contains(number);
            let holds_all = fits(from.start()) && fits(from.end()) || to == DataType::INT32;
            let fits = b.folded(x).map_or(holds_all, |numbers| numbers.iter().all(fits));
            if fits { x } else { return Err(lacking()) }
        }
    };
    Ok(vec![b.tensor(y, to)])
}

pub(super) fn clip(b: &mut Builder, node: &Reader) -> Made {
    let mut y = node.input(0)?;
    let mut bounds = [node.float("min", f64::NEG_INFINITY)?, node.float("max", f64::INFINITY)?];
    for (index, op) in [Binary::Max, Binary::Min].into_iter().enumerate() {
        let Some(bound) = node.tensor(1 + index).ok().and_then(|tensor| tensor.value) else { continue };
        match b
            .folded(bound)
            .filter(|numbers| numbers.len() == 1 && (node.is_float() || b.folded(y).is_none()))
        {
            Some(numbers) => bounds[index] = numbers.sum(),
            None => {
                // The lower bound comes first, so that the upper one wins where they cross.
                y = b.with(Binary::Max, y, std::mem::replace(&mut bounds[0], f64::NEG_INFINITY))?;
                y = b.binary(op, y, bound)?;
            }
        }
    }
    if bounds == [f64::NEG_INFINITY, f64::INFINITY] {
        Ok(y)
    } else {
        patterns::clip(b, y, bounds[0], bounds[1])
    }
}

pub(super) fn gelu(b: &mut Builder, node: &Reader) -> Made {
    match node.text("approximate", "none")? {
        "none" => b.unary(Unary::Gelu, node.input(0)?),
        "tanh" => b.unary(Unary::GeluTanh, node.input(0)?),
        other => Err(unsupported(format_args!("the approximation {other}"))),
    }
}

pub(super) fn hard_sigmoid(b: &mut Builder, node: &Reader) -> Made {
    let slope = node.float("alpha", 0.2)?;
    let offset = node.float("beta", 0.5)?;
    if (slope - 1.0 / 6.0).abs() < 1e-6 && offset == 0.5 {
        return b.unary(Unary::HardSigmoid, node.input(0)?);
    }
    let scaled = b.with(Binary::Mul, node.input(0)?, slope)?;
    let moved = b.with(Binary::Add, scaled, offset)?;
    b.unary(Unary::Clip(0.0, 1.0), moved)
}

/// `max(x, 0)`, plus what `below` makes of `min(x, 0)`.
fn rectified(b: &mut Builder, x: ValueId, below: impl FnOnce(&mut Builder, ValueId) -> Made) -> Made {
    let positive = b.unary(Unary::Relu, x)?;
    let negative = b.unary(Unary::Clip(f32::NEG_INFINITY, 0.0), x)?;
    let negative = below(b, negative)?;
    b.binary(Binary::Add, positive, negative)
}

pub(super) fn prelu(b: &mut Builder, node: &Reader) -> Made {
    rectified(b, node.input(0)?, |b, negative| b.binary(Binary::Mul, negative, node.input(1)?))
}

/// `Elu`, `Celu` and `Selu`.
pub(super) fn elu(b: &mut Builder, node: &Reader) -> Made {
    let is_scaled = node.operator() == "Selu";
    let alpha = node.float("alpha", if is_scaled { 1.673_263_2 } else { 1.0 })?;
    let y = rectified(b, node.input(0)?, |b, negative| {
        let exponent = b.with(Binary::Div, negative, if node.operator() == "Celu" { alpha } else { 1.0 })?;
        let power = b.unary(Unary::Exp, exponent)?;
        let lowered = b.with(Binary::Sub, power, 1.0)?;
        b.with(Binary::Mul, lowered, alpha)
    })?;
    b.with(Binary::Mul, y, if is_scaled { node.float("gamma", 1.050_701)? } else { 1.0 })
}

/// The functions that join `x`, or its sine, with one other function of it.
pub(super) fn gated(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    match node.operator() {
        "Mish" => {
            let soft = b.unary(Unary::Softplus, x)?;
            let gate = b.unary(Unary::Tanh, soft)?;
            b.binary(Binary::Mul, x, gate)
        }
        "Softsign" => {
            let size = b.unary(Unary::Abs, x)?;
            let divisor = b.with(Binary::Add, size, 1.0)?;
            b.binary(Binary::Div, x, divisor)
        }
        "Swish" => {
            let scaled = b.with(Binary::Mul, x, node.float("alpha", 1.0)?)?;
            let gate = b.unary(Unary::Sigmoid, scaled)?;
            combine(b, node, Binary::Mul, x, gate)
        }
        "Tan" => {
            let sine = b.unary(Unary::Sin, x)?;
            let cosine = b.unary(Unary::Cos, x)?;
            b.binary(Binary::Div, sine, cosine)
        }
        _ => {
            let is_above = b.onto(Binary::Less, node.float("alpha", 1.0)?, x)?;
            b.binary(Binary::Mask, x, is_above)
        }
    }
}
