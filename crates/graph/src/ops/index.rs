//! Operations that pick, join and frame parts of values.

use std::ops::Range;

use ndarray::Axis;

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, check_axis, exactly, reshaped};
use crate::error::Error;
use crate::value::{Value, ValueId};

/// An `f32` holds every whole number up to this.
pub(super) const MAX_ROWS: usize = 1 << 24;

pub(super) fn with_len(shape: &[usize], axis: usize, len: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] = len;
    shape
}

fn common_layout(inputs: &[&Value], output: &[usize]) -> Layouts {
    Layouts::all(inputs, Layouts::common(inputs.iter().copied(), output.len()))
}

/// `(x, …)`: the inputs one after another along an axis. Their other axes are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concat {
    /// The axis that grows.
    pub axis: usize,
}

impl Rules for Concat {
    fn name(&self) -> &str {
        "concat"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let Self { axis } = *self;
        let first = *inputs.first().ok_or("has nothing to join")?;
        let mut len = 0_usize;
        for input in inputs {
            check_axis(axis, input)?;
            if with_len(input, axis, 1) != with_len(first, axis, 1) {
                return Err(format!("cannot join {first:?} and {input:?} along axis {axis}"));
            }
            len = len.saturating_add(input[axis]);
        }
        Ok(vec![with_len(first, axis, len)])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let parts: Vec<_> = inputs.iter().map(|input| input.view()).collect();
        Ok(vec![ndarray::concatenate(Axis(self.axis), &parts).expect("the shape rule has checked")])
    }

    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        common_layout(inputs, output)
    }
}

impl Differentiable for Concat {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let mut start = 0;
        for &input in &back.node.inputs {
            let end = start + back.graph[input].shape[self.axis];
            back.give(input, |graph| graph.slice(dy, self.axis, start..end))?;
            start = end;
        }
        Ok(())
    }
}

/// `(x)`: a range of one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The axis that shrinks.
    pub axis: usize,
    /// What is kept of it. It is not empty.
    pub range: Range<usize>,
}

impl Rules for Slice {
    fn name(&self) -> &str {
        "slice"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        check_axis(self.axis, x)?;
        if self.range.is_empty() || self.range.end > x[self.axis] {
            return Err(format!("cannot take {:?} of axis {} of {x:?}", self.range, self.axis));
        }
        Ok(vec![with_len(x, self.axis, self.range.len())])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![inputs[0].slice_axis(Axis(self.axis), self.range.clone().into()).to_owned()])
    }

    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        common_layout(inputs, output)
    }
}

impl Differentiable for Slice {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let after = back.graph[x].shape[self.axis] - self.range.end;
        back.give(x, |graph| graph.add(Pad::zeros(self.axis, self.range.start, after), &[dy]))
    }
}

/// `(x)`: a border on both ends of one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pad {
    /// The axis that grows.
    pub axis: usize,
    /// The places that are added at its start.
    pub before: usize,
    /// Those at its end.
    pub after: usize,
    /// What they hold.
    pub value: f32,
}

impl Pad {
    /// A border of zeros.
    pub fn zeros(axis: usize, before: usize, after: usize) -> Self {
        Self { axis, before, after, value: 0.0 }
    }

    /// Where an input of this shape lies in the output.
    fn inside(&self, x: &[usize]) -> Range<usize> {
        self.before..self.before + x[self.axis]
    }
}

impl Rules for Pad {
    fn name(&self) -> &str {
        "pad"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        check_axis(self.axis, x)?;
        let len = x[self.axis].saturating_add(self.before).saturating_add(self.after);
        Ok(vec![with_len(x, self.axis, len)])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x] = exactly(inputs)?;
        let mut y = Array::from_elem(self.shapes(&[x.shape()])?.remove(0), self.value.into());
        y.slice_axis_mut(Axis(self.axis), self.inside(x.shape()).into()).assign(x);
        Ok(vec![y])
    }

    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        common_layout(inputs, output)
    }
}

impl Differentiable for Pad {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let inside = self.inside(&back.shape(x));
        back.give(x, |graph| graph.slice(dy, self.axis, inside))
    }
}

/// `(table, indices)`: for each index, that row of the table, as `table[indices]` in PyTorch.
///
/// Indices are whole numbers in floats, so a table has at most 2²⁴ rows. They get no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gather;

impl Gather {
    /// The row that `index` names in a table of so many `rows`, or the fault, which reads on from a layer's name.
    pub fn row(index: f64, rows: usize) -> Result<usize, String> {
        match index.fract() == 0.0 && (0.0..rows as f64).contains(&index) {
            true => Ok(index as usize),
            false => Err(format!("needs indices that are whole numbers from 0 to {}, not {index}", rows - 1)),
        }
    }
}

fn rows_of(indices: &Array, rows: usize) -> Checked<Vec<usize>> {
    indices.iter().map(|&index| Gather::row(index, rows)).collect()
}

impl Rules for Gather {
    fn name(&self) -> &str {
        "gather"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        match exactly(inputs)? {
            [[..=MAX_ROWS, row @ ..], indices] => Ok(vec![[indices, row].concat()]),
            [table, _] => Err(format!("needs a table of at most {MAX_ROWS} rows, not {table:?}")),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [table, indices] = exactly(inputs)?;
        let picked = table.select(Axis(0), &rows_of(indices, table.shape()[0])?);
        Ok(vec![reshaped(&picked, &[indices.shape(), &table.shape()[1..]].concat())])
    }
}

impl Differentiable for Gather {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [table, indices] = back.inputs();
        let op = GatherGradient { table: back.shape(table) };
        back.give(table, |graph| graph.add(op, &[indices, dy]))
    }
}

/// `(indices, dy)`: the gradient of a [`Gather`]'s table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GatherGradient {
    /// The table's shape.
    pub table: Vec<usize>,
}

impl Rules for GatherGradient {
    fn name(&self) -> &str {
        "gather gradient"
    }

    fn shapes(&self, _: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        Ok(vec![self.table.clone()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [indices, dy] = exactly(inputs)?;
        let dy = reshaped(dy, &with_len(&self.table, 0, indices.len()));
        let mut gradient = Array::zeros(&self.table[..]);
        for (row, dy) in rows_of(indices, self.table[0])?.into_iter().zip(dy.outer_iter()) {
            gradient.index_axis_mut(Axis(0), row).scaled_add(1.0, &dy);
        }
        Ok(vec![gradient])
    }
}
