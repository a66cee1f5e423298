//! Arithmetic on two values, with broadcasting.

use ndarray::Zip;

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use super::unary::Unary;
use crate::error::Error;
use crate::graph::Graph;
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
    /// What is left of `a / b`, with the sign of `a`.
    Rem,
    /// `aᵇ`.
    Pow,
    /// The larger. A NaN wins.
    Max,
    /// The smaller. A NaN wins.
    Min,
    /// 1 where `a = b`, and else 0.
    Equal,
    /// 1 where `a < b`, and else 0.
    Less,
    /// `a` where `b` is not zero, and else 0, even if `a` is not finite.
    Mask,
}

impl Binary {
    pub(super) fn apply(self, a: f64, b: f64) -> f64 {
        let either = |takes_a: bool| if takes_a || a.is_nan() { a } else { b };
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Pow => a.powf(b),
            Self::Max => either(a > b),
            Self::Min => either(a < b),
            Self::Equal => f64::from(a == b),
            Self::Less => f64::from(a < b),
            Self::Mask if b == 0.0 => 0.0,
            Self::Mask => a,
        }
    }

    /// The gradient of `a`, before any broadcast is undone.
    fn first_gradient(self, graph: &mut Graph, [a, b]: [ValueId; 2], dy: ValueId) -> Result<ValueId, Error> {
        match self {
            Self::Add | Self::Sub | Self::Rem => Ok(dy),
            Self::Mul | Self::Div | Self::Mask => graph.add(self, &[dy, b]),
            Self::Pow => {
                let lower = graph.binary_scalar(Self::Sub, b, 1.0)?;
                let power = graph.add(Self::Pow, &[a, lower])?;
                let slope = graph.add(Self::Mul, &[power, b])?;
                graph.add(Self::Mul, &[dy, slope])
            }
            Self::Max | Self::Min => {
                // As in PyTorch, equal operands share the gradient.
                let wins = graph.add(Self::Less, &if self == Self::Min { [a, b] } else { [b, a] })?;
                let ties = graph.add(Self::Equal, &[a, b])?;
                let half = graph.binary_scalar(Self::Mul, ties, 0.5)?;
                let share = graph.add(Self::Add, &[wins, half])?;
                graph.add(Self::Mul, &[dy, share])
            }
            Self::Equal | Self::Less => unreachable!("a comparison passes on no gradient"),
        }
    }

    /// The gradient of `b`, in its own shape.
    fn second_gradient(self, graph: &mut Graph, [a, b]: [ValueId; 2], dy: ValueId) -> Result<ValueId, Error> {
        let shape = graph[b].shape.clone();
        let weighted_sum = |graph: &mut Graph, weights: ValueId| {
            let product = graph.add(Self::Mul, &[dy, weights])?;
            graph.sum_to(product, &shape)
        };
        let negated = match self {
            Self::Add => return graph.sum_to(dy, &shape),
            Self::Mul => return weighted_sum(graph, a),
            Self::Max | Self::Min => {
                let whole = self.first_gradient(graph, [b, a], dy)?;
                return graph.sum_to(whole, &shape);
            }
            Self::Pow => {
                let power = graph.add(Self::Pow, &[a, b])?;
                let logarithm = graph.add(Unary::Log, &[a])?;
                let slope = graph.add(Self::Mul, &[power, logarithm])?;
                let slope = graph.add(Self::Mask, &[slope, a])?;
                return weighted_sum(graph, slope);
            }
            Self::Sub => graph.sum_to(dy, &shape)?,
            Self::Div | Self::Rem => {
                // The dividend, or the part of it that a whole number of divisors takes away.
                let mut dividend = a;
                if self == Self::Rem {
                    let left = graph.add(Self::Rem, &[a, b])?;
                    dividend = graph.add(Self::Sub, &[a, left])?;
                }
                let quotient = graph.add(Self::Div, &[dividend, b])?;
                let sum = weighted_sum(graph, quotient)?;
                if self == Self::Div { graph.add(Self::Div, &[sum, b])? } else { sum }
            }
            Self::Equal | Self::Less | Self::Mask => unreachable!("a condition gets no gradient"),
        };
        graph.binary_scalar(Self::Mul, negated, -1.0)
    }
}

impl Rules for Binary {
    fn name(&self) -> &str {
        match self {
            Self::Add => "add",
            Self::Sub => "subtract",
            Self::Mul => "multiply",
            Self::Div => "divide",
            Self::Rem => "remainder",
            Self::Pow => "power",
            Self::Max => "maximum",
            Self::Min => "minimum",
            Self::Equal => "equal",
            Self::Less => "less",
            Self::Mask => "mask",
        }
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [a, b] = exactly(inputs)?;
        if a.len() != b.len() || a.iter().zip(b).any(|(&a, &b)| a != b && a != 1 && b != 1) {
            let verb = if matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Div) {
                self.name()
            } else {
                "pair"
            };
            return Err(format!("cannot {verb} {a:?} and {b:?}, which do not broadcast"));
        }
        Ok(vec![a.iter().zip(b).map(|(&a, &b)| a.max(b)).collect()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [a, b] = exactly(inputs)?;
        let mut y = Array::zeros(self.shapes(&[a.shape(), b.shape()])?.remove(0));
        Zip::from(&mut y).and_broadcast(a).and_broadcast(b).for_each(|y, &a, &b| *y = self.apply(a, b));
        Ok(vec![y])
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
        let operands @ [a, b] = back.inputs();
        if matches!(self, Self::Equal | Self::Less) {
            return Ok(());
        }
        // The second comes first, so that the first, which is usually the larger, can overwrite `dy`.
        if *self != Self::Mask {
            back.give(b, |graph| self.second_gradient(graph, operands, dy))?;
        }
        let shape = back.shape(a);
        back.give(a, |graph| {
            let whole = self.first_gradient(graph, operands, dy)?;
            graph.sum_to(whole, &shape)
        })
    }
}
