//! Steps that compute each element by itself, in place where they can.

use std::f32::consts::{FRAC_2_SQRT_PI, SQRT_2};
use std::panic::RefUnwindSafe;

use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_kernels::scalar::*;
use fatwood_kernels::{self as kernels, Activation};

use super::index::walk;
use super::step::{Site, Step};

/// The step of a [`Unary`] or of its gradient, whichever the node is.
pub(super) fn unary(site: &Site, op: Unary) -> Step {
    // Each closure is marked so that it is compiled for the kernel's instruction set.
    macro_rules! either {
        (|$x:ident| $forward:expr, |$kept:ident, $dy:ident| $backward:expr) => {
            match site.node.op {
                Op::Unary(_) => map(
                    site,
                    #[inline(always)]
                    move |$x| $forward,
                ),
                _ => zip(
                    site,
                    #[inline(always)]
                    move |$kept, $dy| $backward,
                ),
            }
        };
    }
    let step = match op {
        Unary::Abs => either!(|x| x.abs(), |x, dy| dy * sign(x)),
        Unary::Atan => either!(|x| x.atan(), |x, dy| dy / (1.0 + x * x)),
        Unary::Clip(min, max) => either!(|x| clip(x, min, max), |y, dy| dy * inside(y, min, max)),
        Unary::Cos => either!(|x| x.cos(), |x, dy| -dy * x.sin()),
        // Taken from one side, it is exactly odd, and zero at zero.
        Unary::Erf => either!(|x| sign(x) * erf(x.abs()).abs(), |x, dy| dy * FRAC_2_SQRT_PI * (-x * x).exp()),
        Unary::Exact if matches!(site.node.op, Op::Unary(_)) => exact(site),
        Unary::Exact => zip(site, |_, dy| dy),
        Unary::Exp => either!(|x| x.exp(), |y, dy| dy * y),
        Unary::Floor => either!(|x| x.floor(), |_y, _dy| 0.0),
        Unary::Gelu => either!(|x| gelu(x), |x, dy| dy * gelu_slope(x)),
        Unary::GeluTanh => either!(|x| x * tanh_gate(x), |x, dy| dy * gelu_tanh_slope(x)),
        Unary::HardSigmoid => either!(|x| hard_sigmoid(x), |y, dy| dy * inside(y, 0.0, 1.0) / 6.0),
        Unary::HardSwish => either!(|x| hard_swish(x), |x, dy| dy * hard_swish_slope(x)),
        Unary::LeakyRelu(slope) => {
            either!(|x| leaky_relu(x, slope), |x, dy| if x > 0.0 { dy } else { dy * slope })
        }
        Unary::Log => either!(|x| x.ln(), |x, dy| dy / x),
        Unary::Relu => either!(|x| relu(x), |y, dy| if y <= 0.0 { 0.0 } else { dy }),
        Unary::Round => either!(|x| x.round_ties_even(), |_y, _dy| 0.0),
        Unary::Sigmoid => either!(|x| sigmoid(x), |y, dy| dy * y * (1.0 - y)),
        Unary::Sign => either!(|x| sign(x), |_y, _dy| 0.0),
        Unary::Silu => either!(|x| silu(x), |x, dy| dy * silu_slope(x)),
        Unary::Sin => either!(|x| x.sin(), |x, dy| dy * x.cos()),
        Unary::Softplus => either!(|x| relu(x) + (-x.abs()).exp().ln_1p(), |x, dy| dy * sigmoid(x)),
        Unary::Sqrt => either!(|x| x.sqrt(), |y, dy| 0.5 * dy / y),
        Unary::Tanh => either!(|x| tanh(x), |y, dy| dy * (1.0 - y * y)),
    };
    // The others may be part of a position or a probability, for which 8 bits are too few.
    let is_activation = match op {
        // Rounding must not carry a result past a bound, as it would 1 − 1e-7 to 1.
        Unary::Clip(min, max) => [min, max].iter().all(|bound| bound.to_bits() & 0xffff == 0),
        Unary::Gelu
        | Unary::GeluTanh
        | Unary::HardSwish
        | Unary::LeakyRelu(_)
        | Unary::Relu
        | Unary::Silu => true,
        _ => false,
    };
    if is_activation { halving_all(site, step) } else { step }
}

/// For a step that [`map`] or [`zip`] has made.
fn halving_all(site: &Site, step: Step) -> Step {
    step.halving(site.node.operands()).halving([site.result()])
}

#[inline(always)]
fn sign(x: f32) -> f32 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

/// Twice `√(2/π)`: `(1 + tanh(u)) / 2` is `sigmoid(2u)`.
const GATE_SCALE: f32 = SQRT_2 * FRAC_2_SQRT_PI;

#[inline(always)]
fn tanh_gate(x: f32) -> f32 {
    sigmoid(GATE_SCALE * x * (1.0 + Unary::CUBIC as f32 * x * x))
}

#[inline(always)]
fn gelu_tanh_slope(x: f32) -> f32 {
    let gate = tanh_gate(x);
    gate + x * gate * (1.0 - gate) * GATE_SCALE * (1.0 + 3.0 * Unary::CUBIC as f32 * x * x)
}

fn exact(site: &Site) -> Step {
    const LIMIT: f32 = (1 << f32::MANTISSA_DIGITS) as f32;
    let [x] = site.inputs();
    let step = Step::checking(move |call, [y, ..]| {
        call.start_from(x, y);
        match y.iter().find(|number| number.is_nan() || number.abs() >= LIMIT) {
            Some(number) => Err(format!("has the whole number {number}, and those must stay below {LIMIT}")),
            None => Ok(()),
        }
    });
    step.over([x])
}

#[inline(always)]
pub(super) fn larger(a: f32, b: f32) -> f32 {
    if (a > b) | a.is_nan() { a } else { b }
}

#[inline(always)]
pub(super) fn smaller(a: f32, b: f32) -> f32 {
    if (a < b) | a.is_nan() { a } else { b }
}

pub(super) fn binary(site: &Site, op: Binary) -> Step {
    let step = match op {
        Binary::Add if site.activation() == Activation::Relu => broadcast(site, |a, b| relu(a + b)),
        Binary::Add => broadcast(site, |a, b| a + b),
        Binary::Sub => broadcast(site, |a, b| a - b),
        Binary::Mul => broadcast(site, |a, b| a * b),
        Binary::Div => broadcast(site, |a, b| a / b),
        Binary::Rem => broadcast(site, |a, b| a % b),
        Binary::Pow => broadcast(site, f32::powf),
        Binary::Max => broadcast(site, larger),
        Binary::Min => broadcast(site, smaller),
        Binary::Equal => broadcast(site, |a, b| f32::from(a == b)),
        Binary::Less => broadcast(site, |a, b| f32::from(a < b)),
        Binary::Mask => broadcast(site, |a, b| if b == 0.0 { 0.0 } else { a }),
    };
    let [a, b] = site.inputs();
    if op == Binary::Add && site.shape(a) == site.shape(b) { halving_all(site, step) } else { step }
}

pub(super) fn dropout(site: &Site, op: &ops::Dropout) -> Step {
    let [x] = site.inputs();
    let op = op.clone();
    Step::new(move |call, [y, ..]| {
        kernels::dropout(call.cpu(), op.probability, op.seed(call.given.seed), call.read(x), y);
    })
}

/// It runs with the parameter's part of the gradient row as its output.
pub(super) fn accumulate(site: &Site) -> Step {
    let [_, gradient] = site.inputs();
    Step::new(move |call, [sums, ..]| kernels::add(call.cpu(), call.read(gradient), sums))
}

/// A function that a step can keep, and share among threads.
trait Portable: Copy + Send + Sync + RefUnwindSafe + 'static {}

impl<F: Copy + Send + Sync + RefUnwindSafe + 'static> Portable for F {}

fn map(site: &Site, function: impl Fn(f32) -> f32 + Portable) -> Step {
    let [x] = site.inputs();
    let y = site.result();
    let step = Step::new(move |call, [first, ..]| {
        kernels::map_mixed(call.cpu(), call.floats_unless_output(x), call.output(y, first), function);
    });
    step.over([x])
}

/// For two inputs that have the output's shape and layout.
fn zip(site: &Site, function: impl Fn(f32, f32) -> f32 + Portable) -> Step {
    let [a, b] = site.inputs();
    let y = site.result();
    let step = Step::new(move |call, [first, ..]| {
        let [a, b] = [a, b].map(|operand| call.floats_unless_output(operand));
        kernels::zip_mixed(call.cpu(), a, b, call.output(y, first), function);
    });
    step.over([b, a])
}

fn broadcast(site: &Site, function: impl Fn(f32, f32) -> f32 + Portable) -> Step {
    let [a, b] = site.inputs();
    if site.shape(a) == site.shape(b) {
        return zip(site, function);
    }
    let both = walk(site, [a, b]);
    let second = walk(site, [b]);
    let step = Step::new(move |call, [y, ..]| match call.read_unless_output(a) {
        Some(a) => both.zip(call.cpu(), a, call.read(b), y, function),
        None => second.update(call.cpu(), call.read(b), y, function),
    });
    step.over([a].into_iter().filter(|&a| site.shape(a) == site.output().shape))
}
