//! Functions of each element.

use std::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, PI, SQRT_2};

use ndarray::Zip;

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use crate::error::Error;
use crate::value::{Value, ValueId};

/// `(x)`: a function of each element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `|x|`.
    Abs,
    /// The inverse tangent.
    Atan,
    /// `x`, but at least the first bound, and then at most the second.
    Clip(f32, f32),
    /// The cosine.
    Cos,
    /// The error function.
    Erf,
    /// `x`, which is a whole number. A back end fails if it is so large that its floats may have rounded it.
    Exact,
    /// `eˣ`.
    Exp,
    /// The largest whole number that is not above `x`.
    Floor,
    /// `x · Φ(x)`, with `erf`.
    Gelu,
    /// Its approximation with `tanh`.
    GeluTanh,
    /// `clip(x / 6 + 1/2, 0, 1)`.
    HardSigmoid,
    /// `x` times that.
    HardSwish,
    /// `x`, times this slope where it is negative.
    LeakyRelu(f32),
    /// The natural logarithm.
    Log,
    /// `max(x, 0)`, which keeps a NaN.
    Relu,
    /// The nearest whole number, and of two the even one.
    Round,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
    /// -1, 0 or 1.
    Sign,
    /// `x · sigmoid(x)`.
    Silu,
    /// The sine.
    Sin,
    /// `ln(1 + eˣ)`.
    Softplus,
    /// The square root.
    Sqrt,
    /// The hyperbolic tangent.
    Tanh,
}

type Function = Box<dyn Fn(f64) -> f64>;

/// A function with its derivative.
struct Definition {
    name: &'static str,
    function: Function,
    derivative: Function,
    /// Whether the derivative is stated in terms of the output. That is best: the input can then be overwritten, or
    /// never stored.
    reads_output: bool,
}

fn from_input(
    name: &'static str,
    function: impl Fn(f64) -> f64 + 'static,
    derivative: impl Fn(f64) -> f64 + 'static,
) -> Definition {
    Definition { name, function: Box::new(function), derivative: Box::new(derivative), reads_output: false }
}

fn from_output(
    name: &'static str,
    function: impl Fn(f64) -> f64 + 'static,
    derivative: impl Fn(f64) -> f64 + 'static,
) -> Definition {
    Definition { reads_output: true, ..from_input(name, function, derivative) }
}

impl Unary {
    /// The factor of `x³` in [`Unary::GeluTanh`], which is `x/2 · (1 + tanh(√(2/π) · (x + CUBIC · x³)))`.
    pub const CUBIC: f64 = 0.044_715;

    fn definition(self) -> Definition {
        match self {
            Self::Abs => from_input("abs", f64::abs, sign),
            Self::Atan => from_input("atan", f64::atan, |x| 1.0 / (1.0 + x * x)),
            Self::Clip(min, max) => {
                let [min, max] = [min, max].map(f64::from);
                from_output("clip", move |x| clip(x, min, max), move |y| f64::from(min < y && y < max))
            }
            Self::Cos => from_input("cos", f64::cos, |x| -x.sin()),
            Self::Erf => from_input("erf", libm::erf, |x| FRAC_2_SQRT_PI * (-x * x).exp()),
            Self::Exact => from_output("exact", |x| x, |_| 1.0),
            Self::Exp => from_output("exp", f64::exp, |y| y),
            Self::Floor => from_output("floor", f64::floor, |_| 0.0),
            Self::Gelu => from_input("gelu", |x| x * normal(x), |x| normal(x) + x * bell(x)),
            Self::GeluTanh => from_input("gelu tanh", |x| x * tanh_gate(x), gelu_tanh_slope),
            Self::HardSigmoid => {
                from_output("hardsigmoid", hard_sigmoid, |y| f64::from(0.0 < y && y < 1.0) / 6.0)
            }
            Self::HardSwish => from_input("hardswish", |x| x * hard_sigmoid(x), hard_swish_slope),
            Self::LeakyRelu(slope) => {
                let factor = move |x: f64| if x > 0.0 { 1.0 } else { f64::from(slope) };
                from_input("leaky relu", move |x| x * factor(x), factor)
            }
            Self::Log => from_input("log", f64::ln, f64::recip),
            Self::Relu => from_output("relu", |x| if x < 0.0 { 0.0 } else { x }, |y| f64::from(y > 0.0)),
            Self::Round => from_output("round", f64::round_ties_even, |_| 0.0),
            Self::Sigmoid => from_output("sigmoid", sigmoid, |y| y * (1.0 - y)),
            Self::Sign => from_output("sign", sign, |_| 0.0),
            Self::Silu => from_input("silu", |x| x * sigmoid(x), |x| sigmoid(x) * (1.0 + x * sigmoid(-x))),
            Self::Sin => from_input("sin", f64::sin, f64::cos),
            Self::Softplus => from_input("softplus", |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), sigmoid),
            Self::Sqrt => from_output("sqrt", f64::sqrt, |y| 0.5 / y),
            Self::Tanh => from_output("tanh", f64::tanh, |y| 1.0 - y * y),
        }
    }

    /// What it is called.
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// Whether [`UnaryGradient`] takes the function's output, and not its input.
    pub fn gradient_reads_output(self) -> bool {
        self.definition().reads_output
    }

    pub(crate) fn apply(self, x: &Array) -> Array {
        x.mapv(self.definition().function)
    }

    /// The derivative at each element of the input `x`.
    pub(crate) fn slope(self, x: &Array) -> Array {
        let Definition { function, derivative, reads_output, .. } = self.definition();
        x.mapv(|x| derivative(if reads_output { function(x) } else { x }))
    }
}

fn sign(x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

fn clip(x: f64, min: f64, max: f64) -> f64 {
    let raised = if x < min { min } else { x };
    if raised > max { max } else { raised }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn hard_sigmoid(x: f64) -> f64 {
    clip(x / 6.0 + 0.5, 0.0, 1.0)
}

fn hard_swish_slope(x: f64) -> f64 {
    hard_sigmoid(x) + if x.abs() < 3.0 { x / 6.0 } else { 0.0 }
}

/// The standard normal distribution.
fn normal(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

/// Its density.
fn bell(x: f64) -> f64 {
    (-0.5 * x * x).exp() / (2.0 * PI).sqrt()
}

/// Its approximation.
fn tanh_gate(x: f64) -> f64 {
    sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + Unary::CUBIC * x.powi(3)))
}

fn gelu_tanh_slope(x: f64) -> f64 {
    let gate = tanh_gate(x);
    gate + x * gate * (1.0 - gate) * 2.0 * FRAC_2_PI.sqrt() * (1.0 + 3.0 * Unary::CUBIC * x * x)
}

impl Rules for Unary {
    fn name(&self) -> &str {
        Self::name(*self)
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        Ok(vec![x.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![self.apply(inputs[0])])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.clone())
    }
}

impl Differentiable for Unary {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let kept = if self.gradient_reads_output() { back.node.outputs[0] } else { x };
        back.give(x, |graph| graph.add(UnaryGradient(*self), &[kept, dy]))
    }
}

/// `(x or y, dy)`: the gradient of a [`Unary`]'s input. [`Unary::gradient_reads_output`] says which comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnaryGradient(pub Unary);

impl Rules for UnaryGradient {
    fn name(&self) -> &str {
        "activation gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [_, dy] = exactly(inputs)?;
        Ok(vec![dy.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [kept, dy] = exactly(inputs)?;
        let slope = self.0.definition().derivative;
        Ok(vec![Zip::from(kept).and(dy).map_collect(|&kept, dy| dy * slope(kept))])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.clone())
    }
}
