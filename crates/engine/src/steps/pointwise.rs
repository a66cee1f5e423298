//! Steps that compute each element by itself, in place where they can.

use std::panic::RefUnwindSafe;

use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_kernels::scalar::{gelu, gelu_slope, relu, sigmoid, tanh};
use fatwood_kernels::{self as kernels, Strided};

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
                    |$x| $forward,
                ),
                _ => zip(
                    site,
                    #[inline(always)]
                    |$kept, $dy| $backward,
                ),
            }
        };
    }
    match op {
        Unary::Abs => either!(|x| x.abs(), |x, dy| if x == 0.0 { 0.0 } else { x.signum() * dy }),
        Unary::Exp => either!(|x| x.exp(), |y, dy| dy * y),
        Unary::Gelu => either!(|x| gelu(x), |x, dy| dy * gelu_slope(x)),
        Unary::Log => either!(|x| x.ln(), |x, dy| dy / x),
        Unary::Relu => either!(|x| relu(x), |y, dy| if y <= 0.0 { 0.0 } else { dy }),
        Unary::Sigmoid => either!(|x| sigmoid(x), |y, dy| dy * y * (1.0 - y)),
        Unary::Silu => either!(|x| x * sigmoid(x), |x, dy| dy * sigmoid(x) * (1.0 + x * sigmoid(-x))),
        Unary::Sqrt => either!(|x| x.sqrt(), |y, dy| 0.5 * dy / y),
        Unary::Tanh => either!(|x| tanh(x), |y, dy| dy * (1.0 - y * y)),
    }
}

pub(super) fn binary(site: &Site, op: Binary) -> Step {
    match op {
        Binary::Add if site.has_relu() => broadcast(site, |a, b| relu(a + b)),
        Binary::Add => broadcast(site, |a, b| a + b),
        Binary::Sub => broadcast(site, |a, b| a - b),
        Binary::Mul => broadcast(site, |a, b| a * b),
        Binary::Div => broadcast(site, |a, b| a / b),
    }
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
    Step::new(move |call, [y, ..]| kernels::map(call.cpu(), call.read_unless_output(x), y, function))
        .over([x])
}

/// For two inputs that have the output's shape and layout.
fn zip(site: &Site, function: impl Fn(f32, f32) -> f32 + Portable) -> Step {
    let [a, b] = site.inputs();
    let step = Step::new(move |call, [y, ..]| {
        kernels::zip(call.cpu(), call.read_unless_output(a), call.read_unless_output(b), y, function);
    });
    step.over([b, a])
}

fn broadcast(site: &Site, function: impl Fn(f32, f32) -> f32 + Portable) -> Step {
    let [a, b] = site.inputs();
    if site.shape(a) == site.shape(b) {
        return zip(site, function);
    }
    let walk: Strided<2> = walk(site, [a, b]);
    Step::new(move |call, [y, ..]| walk.zip(call.cpu(), call.read(a), call.read(b), y, function))
}
