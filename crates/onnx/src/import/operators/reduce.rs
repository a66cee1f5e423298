//! Operators along whole axes.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary, Unary};
use rten_onnx::onnx::DataType;

use super::Made;
use super::pointwise::truncate;
use super::shape::without;
use crate::import::builder::{Builder, Tensor, check_taps};
use crate::import::fault::{Result, misfit, require, unsupported};
use crate::import::reader::{Reader, axes, axis};

pub(super) fn reduce(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let keeps_all = node.flag("noop_with_empty_axes", false)?;
    let axes = match node.whole_numbers(b, "axes", 1)?.unwrap_or_default() {
        listed if listed.is_empty() && !keeps_all => (0..b.rank(x)).collect(),
        listed => axes(&listed, b.rank(x))?,
    };
    let kind = &node.operator()["Reduce".len()..];
    let terms = match kind {
        "L1" => b.unary(Unary::Abs, x)?,
        "L2" | "SumSquare" => b.binary(Binary::Mul, x, x)?,
        _ => x,
    };
    let y = match kind {
        "LogSumExp" => {
            let [largest, rest] = log_sum_exp(b, x, &axes)?;
            b.binary(Binary::Add, largest, rest)?
        }
        "Max" => b.reduce(Binary::Max, terms, &axes)?,
        "Min" => b.reduce(Binary::Min, terms, &axes)?,
        "Prod" => b.reduce(Binary::Mul, terms, &axes)?,
        "Mean" => b.mean(terms, &axes)?,
        _ => b.reduce(Binary::Add, terms, &axes)?,
    };
    let y = match kind {
        "L2" => b.unary(Unary::Sqrt, y)?,
        "LogSum" => b.unary(Unary::Log, y)?,
        _ => y,
    };
    let y = if node.is_float() { y } else { truncate(b, y)? };
    drop_axes(b, node, y, &axes)
}

fn drop_axes(b: &mut Builder, node: &Reader, y: ValueId, axes: &[usize]) -> Made {
    if node.flag("keepdims", true)? { Ok(y) } else { b.reshape(y, &without(&b.shape(y), axes)) }
}

/// The logarithm of the sum of `eˣ` in two parts, so that nothing overflows: the largest `x`, and the rest.
fn log_sum_exp(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<[ValueId; 2]> {
    let largest = b.reduce(Binary::Max, x, axes)?;
    let largest = b.unary(Unary::Clip(f32::MIN, f32::MAX), largest)?;
    let lowered = b.binary(Binary::Sub, x, largest)?;
    let powers = b.unary(Unary::Exp, lowered)?;
    let sum = b.reduce(Binary::Add, powers, axes)?;
    Ok([largest, b.unary(Unary::Log, sum)?])
}

/// `Softmax`, `LogSoftmax` and `Hardmax`.
pub(super) fn softmax(b: &mut Builder, node: &Reader) -> Made {
    normalize(b, node, node.input(0)?, node.opset)
}

/// Before opset 13 these work on all axes from `axis` on, as if those were one.
pub(super) fn normalize(b: &mut Builder, node: &Reader, x: ValueId, opset: i64) -> Made {
    let shape = b.shape(x);
    let axis = node.axis(if opset < 13 { 1 } else { -1 }, shape.len())?;
    let joined = [&shape[..axis], &[shape[axis..].iter().product()]].concat();
    let x = if opset < 13 { b.reshape(x, &joined)? } else { x };
    let y = match node.operator() {
        "LogSoftmax" => {
            let [largest, rest] = log_sum_exp(b, x, &[axis])?;
            let lowered = b.binary(Binary::Sub, x, largest)?;
            b.binary(Binary::Sub, lowered, rest)?
        }
        "Hardmax" => {
            let len = b.shape(x)[axis];
            let best = b.add(ops::TopIndices { axis, count: 1 }, &[x])?;
            let places = b.listed(&[len], (0..len).map(|place| place as f64))?;
            let places = b.along(places, axis, b.rank(x))?;
            b.binary(Binary::Equal, best, places)?
        }
        _ => b.add(ops::Softmax { axis }, &[x])?,
    };
    b.reshape(y, &shape)
}

/// `ArgMax` and `ArgMin`.
pub(super) fn arg_extreme(b: &mut Builder, node: &Reader) -> Made {
    node.gives(DataType::INT64);
    let x = b.with(Binary::Mul, node.input(0)?, if node.operator() == "ArgMin" { -1.0 } else { 1.0 })?;
    let axis = node.axis(0, b.rank(x))?;
    let first = ops::TopIndices { axis, count: 1 };
    let best = if node.flag("select_last_index", false)? {
        let last = b.shape(x)[axis] - 1;
        let reversed = b.pick(x, axis, last + 1, |place| last - place)?;
        let from_the_end = b.add(first, &[reversed])?;
        b.onto(Binary::Sub, last as f64, from_the_end)?
    } else {
        b.add(first, &[x])?
    };
    drop_axes(b, node, best, &[axis])
}

pub(super) fn top_k(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let axis = node.axis(-1, b.rank(x))?;
    let count = node.number(b, 1)?.unwrap_or(node.int("k", -1)? as f64);
    require(count >= 0.0, "needs a k")?;
    if count == 0.0 {
        return Err(unsupported("an empty tensor"));
    }
    node.ignore(&["sorted"]);
    let ranked = b.with(Binary::Mul, x, if node.flag("largest", true)? { 1.0 } else { -1.0 })?;
    let indices = b.add(ops::TopIndices { axis, count: count as usize }, &[ranked])?;
    let values = b.add(ops::Take { axis }, &[x, indices])?;
    Ok(vec![b.tensor(values, node.dtype(0)?), b.tensor(indices, DataType::INT64)])
}

/// In doubling steps: after each, a place holds the sum of twice as many before it.
pub(super) fn cumulative_sum(b: &mut Builder, node: &Reader) -> Made {
    let mut y = node.input(0)?;
    let listed = node.number(b, 1)?.ok_or_else(|| misfit("needs an axis"))?;
    let axis = axis(listed as i64, b.rank(y))?;
    let len = b.shape(y)[axis];
    check_taps(len, 2 * (len.ilog2() as usize + 1))?;
    let is_reversed = node.flag("reverse", false)?;
    let earlier = |place: usize, distance: usize| match is_reversed {
        true => Some(place + distance).filter(|&other| other < len),
        false => place.checked_sub(distance),
    };
    if node.flag("exclusive", false)? {
        y = b.add(
            ops::Resample::new(axis, (0..len).map(|place| earlier(place, 1).map(|other| (other, 1.0)))),
            &[y],
        )?;
    }
    for distance in (0..).map(|step| 1 << step).take_while(|&distance| distance < len) {
        let terms =
            |place| [Some(place), earlier(place, distance)].into_iter().flatten().map(|other| (other, 1.0));
        y = b.add(ops::Resample::new(axis, (0..len).map(terms)), &[y])?;
    }
    Ok(y)
}
