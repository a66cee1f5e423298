//! Arithmetic on two values, with broadcasting.

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use crate::error::Error;
use crate::value::{Value, ValueId};

/// `(a, b)` of one rank. An axis of length 1 is repeated to fit the other's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a · b`.
    Mul,
    /// `a / b`.
    Div,
}

impl Rules for Binary {
    fn name(&self) -> &str {
        match self {
            Self::Add => "add",
            Self::Sub => "subtract",
            Self::Mul => "multiply",
            Self::Div => "divide",
        }
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [a, b] = exactly(inputs)?;
        if a.len() != b.len() || a.iter().zip(b).any(|(&a, &b)| a != b && a != 1 && b != 1) {
            return Err(format!("cannot {} {a:?} and {b:?}, which do not broadcast", self.name()));
        }
        Ok(vec![a.iter().zip(b).map(|(&a, &b)| a.max(b)).collect()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [a, b] = exactly(inputs)?;
        Ok(vec![match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
        }])
    }

    /// An operand that is repeated is small, and is read where it lies.
    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        let common =
            Layouts::common(inputs.iter().copied().filter(|input| input.shape == output), output.len());
        let layout = |input: &&Value| if input.shape == output { &common } else { &input.layout }.clone();
        Layouts { inputs: inputs.iter().map(layout).collect(), output: common }
    }
}

impl Differentiable for Binary {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [a, b] = back.inputs();
        // The second comes first, so that the first, which is usually the larger, can overwrite `dy`.
        let shape = back.shape(b);
        back.give(b, |graph| match self {
            Self::Add => graph.sum_to(dy, &shape),
            Self::Sub => {
                let sum = graph.sum_to(dy, &shape)?;
                graph.binary_scalar(Self::Mul, sum, -1.0)
            }
            Self::Mul => {
                let product = graph.add(Self::Mul, &[dy, a])?;
                graph.sum_to(product, &shape)
            }
            Self::Div => {
                let quotient = graph.add(Self::Div, &[a, b])?;
                let product = graph.add(Self::Mul, &[dy, quotient])?;
                let sum = graph.sum_to(product, &shape)?;
                let sum = graph.add(Self::Div, &[sum, b])?;
                graph.binary_scalar(Self::Mul, sum, -1.0)
            }
        })?;
        let shape = back.shape(a);
        back.give(a, |graph| {
            let whole = match self {
                Self::Add | Self::Sub => dy,
                Self::Mul | Self::Div => graph.add(*self, &[dy, b])?,
            };
            graph.sum_to(whole, &shape)
        })
    }
}
