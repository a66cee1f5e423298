//! Numbers that are rounded to what a byte can hold, and products of those.

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use super::{Conv, Linear};
use crate::error::Error;
use crate::levels::Levels;
use crate::value::{Value, ValueId};
use crate::window::Window;

/// `(x)`: each element, rounded to these levels. It stays a real number, however a back end stores it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantize(pub Levels);

impl Rules for Quantize {
    fn name(&self) -> &str {
        "quantize"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        self.0.check().map(|()| vec![x.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![self.0.round(inputs[0])])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.clone())
    }
}

impl Differentiable for Quantize {
    fn gradient(&self, back: &mut Backprop<'_>, _: ValueId) -> Result<(), Error> {
        Err(no_gradient(back))
    }
}

/// `(x, weight)`: a [`Conv`] with one group or a [`Linear`], of an `x` that it rounds to `levels` and a weight of whole
/// numbers from -128 to 127. The weight's own scales are the epilogue's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerProduct {
    /// That of a convolution.
    pub window: Option<Window>,
    /// Of the input.
    pub levels: Levels,
}

impl IntegerProduct {
    /// The most weights of one output, so that their sum fits 32 bits.
    pub const MAX_DEPTH: usize = 1 << 16;

    /// Asks the same operation on floats.
    fn on_floats<T>(&self, ask: impl FnOnce(&dyn Rules) -> T) -> T {
        match self.window {
            Some(window) => ask(&Conv::new(window)),
            None => ask(&Linear),
        }
    }
}

impl Rules for IntegerProduct {
    fn name(&self) -> &str {
        if self.window.is_some() { "int8 conv" } else { "int8 linear" }
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        self.levels.check()?;
        let shapes = self.on_floats(|op| op.shapes(inputs))?;
        match inputs[1][1..].iter().product() {
            ..=Self::MAX_DEPTH => Ok(shapes),
            depth => Err(format!("cannot sum {depth} products of bytes in 32 bits")),
        }
    }

    fn evaluate(&self, inputs: &[&Array], seed: u64) -> Checked<Vec<Array>> {
        self.on_floats(|op| op.evaluate(&[&self.levels.round(inputs[0]), inputs[1]], seed))
    }

    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        self.on_floats(|op| op.layouts(inputs, output))
    }

    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        self.on_floats(|op| op.operations(inputs, outputs))
    }

    fn channel_axis(&self, rank: usize) -> Option<usize> {
        self.on_floats(|op| op.channel_axis(rank))
    }
}

impl Differentiable for IntegerProduct {
    fn gradient(&self, back: &mut Backprop<'_>, _: ValueId) -> Result<(), Error> {
        Err(no_gradient(back))
    }
}

fn no_gradient(back: &Backprop<'_>) -> Error {
    back.graph.fault("is quantized, and has no gradient: train the model in floats, or freeze all before it")
}
