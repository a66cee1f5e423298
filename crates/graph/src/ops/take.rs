//! Operations with an index for each element. As for [`Gather`], indices are whole numbers in floats.

use std::cmp::Ordering;

use ndarray::{Axis, Zip};

use super::binary::Binary;
use super::index::{Gather, MAX_ROWS, with_len};
use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, check_axis, exactly};
use crate::error::Error;
use crate::graph::Graph;
use crate::value::{Value, ValueId};

/// Checks that floats can name each place along `axis` of `x`, and that `indices` differs along that alone.
fn check_indices(axis: usize, x: &[usize], indices: &[usize]) -> Checked<()> {
    check_axis(axis, x)?;
    check_axis(axis, indices)?;
    if x[axis] > MAX_ROWS {
        return Err(format!("cannot index an axis of over {MAX_ROWS} places in {x:?}"));
    }
    match with_len(x, axis, 1) == with_len(indices, axis, 1) {
        true => Ok(()),
        false => Err(format!("cannot index axis {axis} of {x:?} by {indices:?}")),
    }
}

fn zeros(graph: &mut Graph, like: ValueId) -> Result<ValueId, Error> {
    let zero = graph.constant(&[], [0.0])?;
    let shape = graph[like].shape.clone();
    graph.expand(zero, &shape)
}

/// `(x)`: the indices of the largest elements along an axis, the largest first. They get no gradient.
///
/// Of equal elements the first comes first, and a NaN beats any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopIndices {
    /// The axis that is ranked.
    pub axis: usize,
    /// How many are kept.
    pub count: usize,
}

impl Rules for TopIndices {
    fn name(&self) -> &str {
        "top indices"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        check_indices(self.axis, x, x)?;
        if self.count > x[self.axis] {
            return Err(format!("cannot take {} along axis {} of {x:?}", self.count, self.axis));
        }
        Ok(vec![with_len(x, self.axis, self.count)])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x] = exactly(inputs)?;
        let descending =
            |a: f64, b: f64| -> Ordering { b.partial_cmp(&a).unwrap_or(b.is_nan().cmp(&a.is_nan())) };
        let mut y = Array::zeros(with_len(x.shape(), self.axis, self.count));
        Zip::from(y.lanes_mut(Axis(self.axis))).and(x.lanes(Axis(self.axis))).for_each(|y, x| {
            let mut order: Vec<_> = (0..x.len()).collect();
            order.sort_by(|&a, &b| descending(x[a], x[b]));
            y.into_iter().zip(order).for_each(|(y, index)| *y = index as f64);
        });
        Ok(vec![y])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.with_innermost(&[self.axis]))
    }
}

impl Differentiable for TopIndices {
    fn gradient(&self, _: &mut Backprop<'_>, _: ValueId) -> Result<(), Error> {
        Ok(())
    }
}

/// `(x, indices)`: the element of `x` that each index names along an axis, as `torch.gather`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Take {
    /// The axis that is indexed. The two inputs are equal along all others.
    pub axis: usize,
}

impl Rules for Take {
    fn name(&self) -> &str {
        "take"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, indices] = exactly(inputs)?;
        check_indices(self.axis, x, indices)?;
        Ok(vec![indices.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, indices] = exactly(inputs)?;
        let mut y = indices.clone();
        for (mut place, y) in y.indexed_iter_mut() {
            place[self.axis] = Gather::row(*y, x.shape()[self.axis])?;
            *y = x[place];
        }
        Ok(vec![y])
    }
}

impl Differentiable for Take {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x, indices] = back.inputs();
        back.give(x, |graph| {
            let nothing = zeros(graph, x)?;
            graph.add(Scatter { axis: self.axis, combine: Some(Binary::Add) }, &[nothing, indices, dy])
        })
    }
}

/// `(x, indices, updates)`: `x`, with each update in turn put where its index says along an axis, as `torch.scatter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scatter {
    /// The axis that is indexed. The inputs are equal along all others.
    pub axis: usize,
    /// How an update joins what is there: by `Add`, `Mul`, `Max` or `Min`. With none it replaces that.
    pub combine: Option<Binary>,
}

impl Rules for Scatter {
    fn name(&self) -> &str {
        "scatter"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, indices, updates] = exactly(inputs)?;
        check_indices(self.axis, x, indices)?;
        if indices != updates {
            return Err(format!("has {indices:?} indices for {updates:?} updates"));
        }
        match self.combine {
            None | Some(Binary::Add | Binary::Mul | Binary::Max | Binary::Min) => Ok(vec![x.into()]),
            Some(other) => Err(format!("cannot scatter by `{}`", other.name())),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, indices, updates] = exactly(inputs)?;
        let mut y = x.clone();
        for ((mut place, &index), &update) in indices.indexed_iter().zip(updates) {
            place[self.axis] = Gather::row(index, x.shape()[self.axis])?;
            y[&place] = self.combine.map_or(update, |combine| combine.apply(y[&place], update));
        }
        Ok(vec![y])
    }
}

impl Differentiable for Scatter {
    /// Updates that replace must have indices of their own, as in PyTorch.
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x, indices, updates] = back.inputs();
        if let Some(combine) = self.combine.filter(|&combine| combine != Binary::Add) {
            return Err(back.graph.fault(format!("has no gradient for a scatter by `{}`", combine.name())));
        }
        back.give(updates, |graph| graph.add(Take { axis: self.axis }, &[dy, indices]))?;
        back.give(x, |graph| {
            if self.combine.is_some() {
                return Ok(dy);
            }
            let nothing = zeros(graph, updates)?;
            graph.add(*self, &[dy, indices, nothing])
        })
    }
}
