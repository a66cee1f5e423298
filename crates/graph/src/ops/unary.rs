//! Functions of each element.

use std::f64::consts::{PI, SQRT_2};

use ndarray::Zip;

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use crate::error::Error;
use crate::value::{Value, ValueId};

/// `(x)`: a function of each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    /// `|x|`.
    Abs,
    /// `eˣ`.
    Exp,
    /// `x · Φ(x)`, with `erf`.
    Gelu,
    /// The natural logarithm.
    Log,
    /// `max(x, 0)`, which keeps a NaN.
    Relu,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
    /// `x · sigmoid(x)`.
    Silu,
    /// The square root.
    Sqrt,
    /// The hyperbolic tangent.
    Tanh,
}

/// A function with its derivative.
struct Definition {
    name: &'static str,
    function: fn(f64) -> f64,
    derivative: Derivative,
}

/// A derivative is best stated in terms of the output: the input can then be overwritten, or never stored.
enum Derivative {
    FromInput(fn(f64) -> f64),
    FromOutput(fn(f64) -> f64),
}

impl Unary {
    fn definition(self) -> Definition {
        use Derivative::{FromInput, FromOutput};
        let define = |name, function, derivative| Definition { name, function, derivative };
        match self {
            Self::Abs => define("abs", f64::abs, FromInput(|x| f64::from(x > 0.0) - f64::from(x < 0.0))),
            Self::Exp => define("exp", f64::exp, FromOutput(|y| y)),
            Self::Gelu => define("gelu", |x| x * normal(x), FromInput(|x| normal(x) + x * bell(x))),
            Self::Log => define("log", f64::ln, FromInput(f64::recip)),
            Self::Relu => {
                define("relu", |x| if x < 0.0 { 0.0 } else { x }, FromOutput(|y| f64::from(y > 0.0)))
            }
            Self::Sigmoid => define("sigmoid", sigmoid, FromOutput(|y| y * (1.0 - y))),
            Self::Silu => {
                define("silu", |x| x * sigmoid(x), FromInput(|x| sigmoid(x) * (1.0 + x * sigmoid(-x))))
            }
            Self::Sqrt => define("sqrt", f64::sqrt, FromOutput(|y| 0.5 / y)),
            Self::Tanh => define("tanh", f64::tanh, FromOutput(|y| 1.0 - y * y)),
        }
    }

    /// What it is called.
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// Whether [`UnaryGradient`] takes the function's output, and not its input.
    pub fn gradient_reads_output(self) -> bool {
        matches!(self.definition().derivative, Derivative::FromOutput(_))
    }

    pub(crate) fn apply(self, x: &Array) -> Array {
        x.mapv(self.definition().function)
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The standard normal distribution.
fn normal(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

/// Its density.
fn bell(x: f64) -> f64 {
    (-0.5 * x * x).exp() / (2.0 * PI).sqrt()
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        let (Derivative::FromInput(slope) | Derivative::FromOutput(slope)) = self.0.definition().derivative;
        Ok(vec![Zip::from(kept).and(dy).map_collect(|&kept, dy| dy * slope(kept))])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.clone())
    }
}
