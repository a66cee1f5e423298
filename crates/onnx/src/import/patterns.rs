//! The coarse operations that exporters write as many small ones.
//!
//! Each function looks at a value that was just recorded, and may return another that is equal to it. The nodes that
//! nothing reads any more are pruned at the end.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use fatwood_graph::ops::{Binary, Op, Unary};
use fatwood_graph::{Node, ValueId};

use super::absorb::absorbed;
use super::builder::Builder;
use super::fault::Result;
use super::layer_norm;

/// Constants are written with a few digits, or in 16 bits.
const TOLERANCE: f64 = 2e-4;
/// The most factors that are taken off one value.
const MAX_FACTORS: usize = 4;

pub(super) fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= TOLERANCE * b.abs()
}

impl Builder<'_> {
    pub(super) fn number(&self, value: ValueId) -> Option<f64> {
        self.folded(value).filter(|numbers| numbers.len() == 1)?.first().copied()
    }

    pub(super) fn input_of(&self, op: Unary, value: ValueId) -> Option<ValueId> {
        self.producer(value).filter(|node| node.op == op.into()).map(|node| node.inputs[0])
    }

    pub(super) fn operands_of(&self, op: Binary, value: ValueId) -> Option<[ValueId; 2]> {
        self.producer(value).filter(|node| node.op == op.into()).map(|node| [node.inputs[0], node.inputs[1]])
    }

    /// The operands of an `op` that commutes, in both orders.
    pub(super) fn either_way(
        &self,
        op: Binary,
        value: ValueId,
    ) -> impl Iterator<Item = [ValueId; 2]> + use<> {
        self.operands_of(op, value).into_iter().flat_map(|[a, b]| [[a, b], [b, a]])
    }

    /// The other operand and the number, if `op` has one number.
    pub(super) fn with_number(&self, op: Binary, value: ValueId) -> Option<(ValueId, f64)> {
        let orders = self.either_way(op, value).take(if op == Binary::Div { 1 } else { 2 });
        orders.into_iter().find_map(|[x, number]| Some((x, self.number(number)?)))
    }

    /// What is left of a value without its constant factors, and their product.
    pub(super) fn unscaled(&self, mut value: ValueId) -> (ValueId, f64) {
        let mut scale = 1.0;
        for _ in 0..MAX_FACTORS {
            let divided = || self.with_number(Binary::Div, value).map(|(x, divisor)| (x, divisor.recip()));
            let Some((x, factor)) = self.with_number(Binary::Mul, value).or_else(divided) else { break };
            value = x;
            scale *= factor;
        }
        (value, scale)
    }

    /// What `value` was before a reshape that kept its last `axes` as they are.
    pub(super) fn unshaped(&self, value: ValueId, axes: usize) -> ValueId {
        let last = |value| self.shape(value).into_iter().rev().take(axes).collect::<Vec<_>>();
        match self.producer(value) {
            Some(Node { op: Op::Reshape(_), inputs, .. }) if last(inputs[0]) == last(value) => inputs[0],
            _ => value,
        }
    }

    /// `x`, if `value` is `x · x`.
    pub(super) fn root_of_square(&self, value: ValueId) -> Option<ValueId> {
        self.operands_of(Binary::Mul, value).filter(|[a, b]| a == b).map(|[x, _]| x)
    }
}

/// After a multiplication or a division of floats.
pub(super) fn product(b: &mut Builder, value: ValueId) -> Result<ValueId> {
    let (core, scale) = b.unscaled(value);
    if core != value && (scale - 1.0).abs() < 1e-7 {
        return Ok(core);
    }
    if let Some(normalized) = layer_norm::in_product(b, value)? {
        return Ok(normalized);
    }
    Ok(match b.either_way(Binary::Mul, value).find_map(|[x, gate]| gated(b, x, gate)) {
        Some((op, x, scale)) => {
            let y = b.unary(op, x)?;
            if (scale - 1.0).abs() < 1e-7 { y } else { b.with(Binary::Mul, y, scale)? }
        }
        None => absorbed(b, Binary::Mul, value)?,
    })
}

/// After an addition of floats.
pub(super) fn sum(b: &mut Builder, value: ValueId) -> Result<ValueId> {
    if let Some((x, 0.0)) = b.with_number(Binary::Add, value) {
        return Ok(x);
    }
    match layer_norm::in_sum(b, value)? {
        Some(normalized) => Ok(normalized),
        None => absorbed(b, Binary::Add, value),
    }
}

/// `clip(x, min, max)`. `clip(x + 3, 0, 6)` is six times a hard sigmoid.
pub(super) fn clip(b: &mut Builder, x: ValueId, min: f64, max: f64) -> Result<ValueId> {
    if let (Some((x, 3.0)), 0.0, 6.0) = (b.with_number(Binary::Add, x), min, max) {
        let gate = b.unary(Unary::HardSigmoid, x)?;
        return b.with(Binary::Mul, gate, 6.0);
    }
    b.unary(
        if min == 0.0 && max == f64::INFINITY { Unary::Relu } else { Unary::Clip(min as f32, max as f32) },
        x,
    )
}

/// Whether `where(condition, chosen, other)` only puts zeros for the NaNs in a softmax of plain products. Those come
/// from a row that a mask has emptied, and there is no mask.
pub(super) fn guarded_softmax(b: &Builder, condition: ValueId, chosen: ValueId, other: ValueId) -> bool {
    let is_nan = b.operands_of(Binary::Sub, condition).is_some_and(|[one, is_number]| {
        b.number(one) == Some(1.0) && b.operands_of(Binary::Equal, is_number) == Some([other; 2])
    });
    let scores =
        b.producer(other).filter(|node| matches!(node.op, Op::Softmax(_))).map(|node| node.inputs[0]);
    let products = scores.and_then(|scores| b.producer(b.unscaled(scores).0));
    let is_zero = b.number(chosen) == Some(0.0) && b.rank(chosen) <= b.rank(other);
    is_nan && is_zero && products.is_some_and(|node| matches!(node.op, Op::MatMul(_)))
}

/// The activation, its input and a factor whose product is `x · gate`.
fn gated(b: &Builder, x: ValueId, gate: ValueId) -> Option<(Unary, ValueId, f64)> {
    let (gate, gate_scale) = b.unscaled(gate);
    let (core, core_scale) = b.unscaled(x);
    [(x, 1.0), (core, core_scale)].into_iter().find_map(|(x, scale)| {
        let scale = scale * gate_scale;
        if b.input_of(Unary::Sigmoid, gate) == Some(x) {
            return Some((Unary::Silu, x, scale));
        }
        if b.input_of(Unary::HardSigmoid, gate) == Some(x) {
            return Some((Unary::HardSwish, x, scale));
        }
        Some((gelu(b, x, gate)?, x, 2.0 * scale))
    })
}

/// Which GELU of `x` has half of `gate` as its factor.
fn gelu(b: &Builder, x: ValueId, gate: ValueId) -> Option<Unary> {
    // Both curves are odd, so `1 - erf(-u)` is `1 + erf(u)`.
    let taken = || b.operands_of(Binary::Sub, gate).filter(|&[one, _]| b.number(one) == Some(1.0));
    let (curve, sign) = match b.with_number(Binary::Add, gate) {
        Some((curve, 1.0)) => (curve, 1.0),
        _ => (taken()?[1], -1.0),
    };
    let is_times = |value: ValueId, factor: f64, of: &dyn Fn(ValueId) -> bool| {
        let (core, scale) = b.unscaled(value);
        is_near(scale, factor) && of(core)
    };
    if let Some(argument) = b.input_of(Unary::Erf, curve) {
        return is_times(argument, sign * FRAC_1_SQRT_2, &|core| core == x).then_some(Unary::Gelu);
    }
    let is_cube =
        |value| b.either_way(Binary::Mul, value).any(|[a, c]| a == x && b.root_of_square(c) == Some(x));
    let is_cubic =
        |value| b.either_way(Binary::Add, value).any(|[a, c]| a == x && is_times(c, Unary::CUBIC, &is_cube));
    is_times(b.input_of(Unary::Tanh, curve)?, sign * FRAC_2_PI.sqrt(), &is_cubic).then_some(Unary::GeluTanh)
}
