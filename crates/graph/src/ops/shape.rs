//! Operations that give the same elements another shape or order.

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly, reshaped};
use crate::error::Error;
use crate::layout::{Layout, inverse};
use crate::value::{Value, ValueId, element_count};

/// `(x)`: the same elements, row-major, in another shape. It is a view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reshape {
    /// The output's shape.
    pub shape: Vec<usize>,
}

impl Rules for Reshape {
    fn name(&self) -> &str {
        "reshape"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        if element_count(x) != element_count(&self.shape) {
            return Err(format!("cannot reshape {x:?} to {:?}", self.shape));
        }
        Ok(vec![self.shape.clone()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![reshaped(inputs[0], &self.shape)])
    }

    /// The input stays as it lies, unless axes that are joined lie apart.
    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        let Value { layout, shape, .. } = inputs[0];
        match layout.reshaped(shape, output) {
            Some(output) => Layouts { inputs: vec![layout.clone()], output },
            None => Layouts::images(inputs, &[], Layout::plain(output.len())),
        }
    }
}

impl Differentiable for Reshape {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let shape = back.shape(x);
        back.give(x, |graph| graph.reshape(dy, &shape))
    }
}

/// `(x)`: the axes in another order. It is a view, whose layout follows from the input's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permute {
    /// For each axis of the output, that of the input.
    pub order: Vec<usize>,
}

impl Rules for Permute {
    fn name(&self) -> &str {
        "permute"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        if self.order.len() != x.len() || !(0..x.len()).all(|axis| self.order.contains(&axis)) {
            return Err(format!("needs each axis of {x:?} once, not {:?}", self.order));
        }
        Ok(vec![self.order.iter().map(|&axis| x[axis]).collect()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![inputs[0].clone().permuted_axes(&self.order[..])])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        let layout = &inputs[0].layout;
        Layouts { inputs: vec![layout.clone()], output: layout.renamed(&self.order) }
    }
}

impl Differentiable for Permute {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        back.give(x, |graph| graph.add(Self { order: inverse(&self.order) }, &[dy]))
    }
}

/// `(x)`: repeats the axes of length 1. Input and output may have any layouts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expand {
    /// The output's shape, of the input's rank.
    pub shape: Vec<usize>,
}

impl Rules for Expand {
    fn name(&self) -> &str {
        "expand"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        if x.len() != self.shape.len()
            || x.iter().zip(&self.shape).any(|(&from, &to)| from != to && from != 1)
        {
            return Err(format!("cannot expand {x:?} to {:?}", self.shape));
        }
        Ok(vec![self.shape.clone()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![inputs[0].broadcast(&self.shape[..]).expect("the shape rule has checked").to_owned()])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.clone())
    }
}

impl Differentiable for Expand {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let shape = back.shape(x);
        back.give(x, |graph| graph.sum_to(dy, &shape))
    }
}

/// `(x)`: a copy in the layout that its output has. [`choose_layouts`](crate::passes::choose_layouts) adds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reorder;

impl Rules for Reorder {
    fn name(&self) -> &str {
        "transpose"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        Ok(vec![x.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![inputs[0].clone()])
    }
}

impl Differentiable for Reorder {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        back.give(x, |_| Ok(dy))
    }
}
