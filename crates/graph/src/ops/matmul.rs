//! Matrix products.

use ndarray::{Array2, Axis};

use super::rules::{Array, Backprop, Checked, Differentiable, Rules, exactly, reshaped};
use super::shape::Permute;
use crate::error::Error;
use crate::value::ValueId;

/// A row for each run of the last axis.
pub(super) fn rows(array: &Array) -> Array2<f64> {
    let width = last(array.shape());
    array.to_shape((array.len() / width, width)).expect("the rows hold all elements").into_owned()
}

fn last(shape: &[usize]) -> usize {
    shape[shape.len() - 1]
}

fn with_last(shape: &[usize], len: usize) -> Vec<usize> {
    [&shape[..shape.len() - 1], &[len]].concat()
}

/// `(x, weight)`: `x · weightᵀ` over the last axis, with a weight of outputs × inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Linear;

impl Rules for Linear {
    fn name(&self) -> &str {
        "linear"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        match exactly(inputs)? {
            [x @ [.., features], [outputs, inputs]] if features == inputs => Ok(vec![with_last(x, *outputs)]),
            [x, weight] => Err(format!("cannot multiply {x:?} by a weight of {weight:?} (outputs, inputs)")),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, weight] = exactly(inputs)?;
        let y = rows(x).dot(&rows(weight).t()).into_dyn();
        Ok(vec![reshaped(&y, &with_last(x.shape(), weight.shape()[0]))])
    }

    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        2.0 * outputs * last(inputs[0]) as f64
    }

    fn channel_axis(&self, rank: usize) -> Option<usize> {
        Some(rank - 1)
    }
}

impl Differentiable for Linear {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x, weight] = back.inputs();
        back.give(weight, |graph| graph.add(LinearWeightGradient, &[x, dy]))?;
        back.give(x, |graph| graph.add(LinearInputGradient, &[weight, dy]))
    }
}

/// `(weight, dy)`: the gradient of a [`Linear`]'s input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinearInputGradient;

impl Rules for LinearInputGradient {
    fn name(&self) -> &str {
        "linear input gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [weight, dy] = exactly(inputs)?;
        Ok(vec![with_last(dy, last(weight))])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [weight, dy] = exactly(inputs)?;
        let dx = rows(dy).dot(&rows(weight)).into_dyn();
        Ok(vec![reshaped(&dx, &with_last(dy.shape(), last(weight.shape())))])
    }

    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        2.0 * outputs * last(inputs[1]) as f64
    }
}

/// `(x, dy)`: the gradient of a [`Linear`]'s weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinearWeightGradient;

impl Rules for LinearWeightGradient {
    fn name(&self) -> &str {
        "linear weight gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, dy] = exactly(inputs)?;
        Ok(vec![vec![last(dy), last(x)]])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, dy] = exactly(inputs)?;
        Ok(vec![rows(dy).t().dot(&rows(x)).into_dyn()])
    }

    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        2.0 * outputs * with_last(inputs[0], 1).iter().product::<usize>() as f64
    }
}

/// `(a, b)`: the product of each matrix in the last two axes of `a` with that of `b`. The other axes are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatMul;

impl Rules for MatMul {
    fn name(&self) -> &str {
        "matmul"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        match exactly(inputs)? {
            [a @ [left @ .., _, width], [right @ .., height, columns]]
                if left == right && width == height =>
            {
                Ok(vec![with_last(a, *columns)])
            }
            [a, b] => Err(format!("cannot multiply matrices of {a:?} by {b:?}")),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [a, b] = exactly(inputs)?;
        let height = |array: &Array| array.shape()[array.ndim() - 2];
        let left = rows(a);
        let right = rows(b);
        let pairs = left.axis_chunks_iter(Axis(0), height(a)).zip(right.axis_chunks_iter(Axis(0), height(b)));
        let products: ndarray::Array1<f64> = pairs.flat_map(|(a, b)| a.dot(&b)).collect();
        Ok(vec![reshaped(&products.into_dyn(), &with_last(a.shape(), last(b.shape())))])
    }

    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        2.0 * outputs * last(inputs[0]) as f64
    }
}

impl Differentiable for MatMul {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [a, b] = back.inputs();
        let rank = back.shape(a).len();
        let transpose = Permute { order: (0..rank - 2).chain([rank - 1, rank - 2]).collect() };
        back.give(b, |graph| {
            let a = graph.add(transpose.clone(), &[a])?;
            graph.add(Self, &[a, dy])
        })?;
        back.give(a, |graph| {
            let b = graph.add(transpose, &[b])?;
            graph.add(Self, &[dy, b])
        })
    }
}
