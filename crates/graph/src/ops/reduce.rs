//! Operations along whole axes.

use ndarray::{ArrayView1, Axis, Dimension};

use super::binary::Binary;
use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, check_axis, exactly};
use crate::error::Error;
use crate::value::{Value, ValueId};

/// `(x)`: the sum over some axes, which stay, with a length of 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sum {
    /// At least one, and none twice.
    pub axes: Vec<usize>,
}

pub(super) fn sum_over(x: &Array, axes: &[usize]) -> Array {
    axes.iter().fold(x.clone(), |sum, &axis| sum.sum_axis(Axis(axis)).insert_axis(Axis(axis)))
}

pub(super) fn mean_over(x: &Array, axes: &[usize]) -> Array {
    let sum = sum_over(x, axes);
    let count = x.len() / sum.len();
    sum / count as f64
}

fn reduced_shape(inputs: &[&[usize]], axes: &[usize]) -> Checked<Vec<Vec<usize>>> {
    let [x] = exactly(inputs)?;
    let mut shape = x.to_vec();
    for (index, &axis) in axes.iter().enumerate() {
        check_axis(axis, x)?;
        if axes[..index].contains(&axis) {
            return Err(format!("is given axis {axis} twice"));
        }
        shape[axis] = 1;
    }
    if axes.is_empty() { Err("needs an axis to add along".into()) } else { Ok(vec![shape]) }
}

/// A layout in which `axes` are neighbours.
fn together(inputs: &[&Value], axes: &[usize]) -> Layouts {
    let shape = &inputs[0].shape;
    let layout = match inputs {
        [only] => only.layout.clone(),
        _ => Layouts::common(inputs.iter().copied(), shape.len()),
    };
    match layout.span(shape, axes) {
        Some(_) => Layouts::all(inputs, layout),
        None => Layouts::all(inputs, layout.with_innermost(axes)),
    }
}

impl Rules for Sum {
    fn name(&self) -> &str {
        "sum"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        reduced_shape(inputs, &self.axes)
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![sum_over(inputs[0], &self.axes)])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        together(inputs, &self.axes)
    }
}

impl Differentiable for Sum {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let shape = back.shape(x);
        back.give(x, |graph| graph.expand(dy, &shape))
    }
}

/// `(a, b)` of one shape: the [`Sum`] of their products, which are never stored. Only [fusion](crate::passes::fuse) makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SumOfProducts(pub Sum);

impl Rules for SumOfProducts {
    fn name(&self) -> &str {
        "sum of products"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        match exactly(inputs)? {
            [a, b] if a == b => self.0.shapes(&[a]),
            [a, b] => Err(format!("needs two factors of one shape, not {a:?} and {b:?}")),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![sum_over(&(inputs[0] * inputs[1]), &self.0.axes)])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        together(inputs, &self.0.axes)
    }
}

/// `(x)`: as [`Sum`], for the largest element, the smallest or the product.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reduce {
    /// At least one, and none twice.
    pub axes: Vec<usize>,
    /// `Max`, `Min` or `Mul`.
    pub combine: Binary,
}

impl Rules for Reduce {
    fn name(&self) -> &str {
        match self.combine {
            Binary::Max => "largest",
            Binary::Min => "smallest",
            _ => "product",
        }
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        match self.combine {
            Binary::Max | Binary::Min | Binary::Mul => reduced_shape(inputs, &self.axes),
            other => Err(format!("cannot reduce by `{}`", other.name())),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let fold =
            |lane: ArrayView1<f64>| lane.iter().skip(1).fold(lane[0], |a, &b| self.combine.apply(a, b));
        let along = |x: Array, &axis: &usize| x.map_axis(Axis(axis), fold).insert_axis(Axis(axis));
        Ok(vec![self.axes.iter().fold(inputs[0].clone(), along)])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        together(inputs, &self.axes)
    }
}

impl Differentiable for Reduce {
    /// Equal elements share the gradient, as for `torch.amax`.
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        if self.combine == Binary::Mul {
            return Err(back.graph.fault("has no gradient for a product along an axis"));
        }
        let y = back.node.outputs[0];
        back.give(x, |graph| {
            let winners = graph.add(Binary::Equal, &[x, y])?;
            let count = graph.add(Sum { axes: self.axes.clone() }, &[winners])?;
            let share = graph.add(Binary::Div, &[dy, count])?;
            graph.add(Binary::Mul, &[winners, share])
        })
    }
}

/// `(x)`: `eˣ`, divided by its sum along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Softmax {
    /// The axis whose elements add up to 1.
    pub axis: usize,
}

pub(super) fn softmax<D: Dimension>(mut x: ndarray::Array<f64, D>, axis: usize) -> ndarray::Array<f64, D> {
    for mut lane in x.lanes_mut(Axis(axis)) {
        let largest = lane.fold(f64::NEG_INFINITY, |largest, &x| largest.max(x));
        lane.mapv_inplace(|x| (x - largest).exp());
        lane /= lane.sum();
    }
    x
}

impl Rules for Softmax {
    fn name(&self) -> &str {
        "softmax"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        check_axis(self.axis, x)?;
        Ok(vec![x.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(vec![softmax(inputs[0].clone(), self.axis)])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.with_innermost(&[self.axis]))
    }
}

impl Differentiable for Softmax {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let y = back.node.outputs[0];
        back.give(x, |graph| {
            let weighted = graph.add(Binary::Mul, &[y, dy])?;
            let mean = graph.add(Sum { axes: vec![self.axis] }, &[weighted])?;
            let centred = graph.add(Binary::Sub, &[dy, mean])?;
            graph.add(Binary::Mul, &[y, centred])
        })
    }
}
