//! Layer normalization, over the last axis.

use ndarray::Axis;

use super::matmul::rows;
use super::reduce::mean_over;
use super::rules::{Array, Backprop, Checked, Differentiable, Rules, exactly};
use crate::error::Error;
use crate::value::ValueId;

/// `(x, weight, bias)`: gives each run of the last axis a mean of 0 and a variance of 1, then scales and shifts it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerNorm {
    /// Added to each variance.
    pub epsilon: f32,
}

fn row_means(x: &Array) -> Array {
    mean_over(x, &[x.ndim() - 1])
}

impl LayerNorm {
    fn deviation(&self, x: &Array) -> Array {
        (row_means(&(x - &row_means(x)).pow2()) + f64::from(self.epsilon)).sqrt()
    }

    fn standardize(&self, x: &Array) -> Array {
        (x - &row_means(x)) / self.deviation(x)
    }
}

impl Rules for LayerNorm {
    fn name(&self) -> &str {
        "layer norm"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        if !(self.epsilon > 0.0 && self.epsilon.is_finite()) {
            return Err(format!("needs an epsilon above 0, not {}", self.epsilon));
        }
        match exactly(inputs)? {
            [x @ [.., width], [weights], [biases]] if width == weights && width == biases => {
                Ok(vec![x.into()])
            }
            [x, weight, bias] => {
                Err(format!("cannot normalize {x:?} with tensors of {weight:?} and {bias:?}"))
            }
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, weight, bias] = exactly(inputs)?;
        Ok(vec![self.standardize(x) * weight + bias])
    }
}

impl Differentiable for LayerNorm {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x, weight, bias] = back.inputs();
        // Pruning removes this node if neither output is wanted.
        let [dw, db] = back.graph.add_with_outputs(LayerNormWeightGradient(*self), &[x, dy])?;
        back.give(weight, |_| Ok(dw))?;
        back.give(bias, |_| Ok(db))?;
        back.give(x, |graph| graph.add(LayerNormInputGradient(*self), &[x, dy, weight]))
    }
}

/// `(x, dy, weight)`: the gradient of a [`LayerNorm`]'s input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerNormInputGradient(pub LayerNorm);

impl Rules for LayerNormInputGradient {
    fn name(&self) -> &str {
        "layer norm input gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, _, _] = exactly(inputs)?;
        Ok(vec![x.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, dy, weight] = exactly(inputs)?;
        let standard = self.0.standardize(x);
        let scaled = dy * weight;
        let centred = &scaled - &row_means(&scaled) - &standard * &row_means(&(&scaled * &standard));
        Ok(vec![centred / self.0.deviation(x)])
    }
}

/// `(x, dy)`: the gradients of a [`LayerNorm`]'s weight and bias.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerNormWeightGradient(pub LayerNorm);

impl Rules for LayerNormWeightGradient {
    fn name(&self) -> &str {
        "layer norm weight gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, _] = exactly(inputs)?;
        Ok(vec![x[x.len() - 1..].into(); 2])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, dy] = exactly(inputs)?;
        let column_sums = |terms: &Array| rows(terms).sum_axis(Axis(0)).into_dyn();
        Ok(vec![column_sums(&(self.0.standardize(x) * dy)), column_sums(dy)])
    }
}
