//! Pooling, of each channel by itself.

use super::binary::Binary;
use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use crate::error::Error;
use crate::layout::Layout;
use crate::value::{DType, Value, ValueId};
use crate::window::{Window, image_shape};

/// The most positions in a window that an argmax can tell apart.
const MAX_POSITIONS: usize = 1 << 16;

/// An element of the input under a window, its position there, and the window's element of the output.
struct Term {
    x: [usize; 4],
    position: f64,
    y: [usize; 4],
}

fn each_term(window: &Window, x: &[usize], mut visit: impl FnMut(Term)) {
    for tap in window.taps(x) {
        for (sample, channel) in ndarray::indices((x[0], x[1])) {
            visit(Term {
                x: [sample, channel, tap.input[0], tap.input[1]],
                position: (tap.position[0] * window.size[1] + tap.position[1]) as f64,
                y: [sample, channel, tap.output[0], tap.output[1]],
            });
        }
    }
}

/// The output's shape, if the window covers part of the image wherever it stands.
fn pooled_shape(window: &Window, x: &[usize]) -> Checked<Vec<usize>> {
    let shape = window.output(x, image_shape(x)?[1])?;
    let covers = (0..2).all(|axis| window.padding[axis] <= window.size[axis] / 2);
    if covers && window.is_plain() { Ok(shape) } else { Err(window.misfit(x)) }
}

fn all_images(inputs: &[&Value]) -> Layouts {
    Layouts::all(inputs, Layout::channels_last(4))
}

/// Sends each element of `dy` to where its maximum lay in an `input` of this shape.
pub(super) fn unpool(window: &Window, input: &[usize], dy: &Array, argmax: &Array) -> Array {
    let mut dx = Array::zeros(input);
    each_term(window, input, |at| {
        if argmax[at.y] == at.position {
            dx[at.x] += dy[at.y];
        }
    });
    dx
}

/// `(x)`: the largest element under a window and, as a second output, its position there.
///
/// As in PyTorch, the padding never wins, the first of equal elements does, and a NaN beats any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaxPool {
    /// Where it looks.
    pub window: Window,
}

impl Rules for MaxPool {
    fn name(&self) -> &str {
        "max pool"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        let shape = pooled_shape(&self.window, x)?;
        if self.window.size[0].saturating_mul(self.window.size[1]) > MAX_POSITIONS {
            return Err(format!("cannot pool {}, which has over {MAX_POSITIONS} positions", self.window));
        }
        Ok(vec![shape; 2])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x] = exactly(inputs)?;
        let mut y = Array::zeros(pooled_shape(&self.window, x.shape())?);
        let mut argmax = Array::from_elem(y.shape(), -1.0);
        each_term(&self.window, x.shape(), |at| {
            if argmax[at.y] < 0.0 || x[at.x] > y[at.y] || x[at.x].is_nan() {
                y[at.y] = x[at.x];
                argmax[at.y] = at.position;
            }
        });
        Ok(vec![y, argmax])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        all_images(inputs)
    }

    fn dtype(&self, output: usize) -> DType {
        if output == 0 { DType::F32 } else { DType::U16 }
    }
}

impl Differentiable for MaxPool {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let argmax = back.node.outputs[1];
        let op = MaxPoolGradient { window: self.window, input: back.shape(x) };
        back.give(x, |graph| graph.add(op, &[dy, argmax]))
    }
}

/// `(dy, argmax)`: the gradient of a [`MaxPool`]'s input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MaxPoolGradient {
    /// Where the pooling looked.
    pub window: Window,
    /// The shape of its input.
    pub input: Vec<usize>,
}

impl Rules for MaxPoolGradient {
    fn name(&self) -> &str {
        "max pool gradient"
    }

    fn shapes(&self, _: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        Ok(vec![self.input.clone()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [dy, argmax] = exactly(inputs)?;
        Ok(vec![unpool(&self.window, &self.input, dy, argmax)])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        all_images(inputs)
    }
}

/// `(x)`: the mean under a window. The padding counts as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AveragePool {
    /// Where it looks.
    pub window: Window,
}

fn area(window: &Window) -> f64 {
    window.size[0] as f64 * window.size[1] as f64
}

impl Rules for AveragePool {
    fn name(&self) -> &str {
        "average pool"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        Ok(vec![pooled_shape(&self.window, x)?])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x] = exactly(inputs)?;
        let mut y = Array::zeros(pooled_shape(&self.window, x.shape())?);
        each_term(&self.window, x.shape(), |at| y[at.y] += x[at.x] / area(&self.window));
        Ok(vec![y])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        all_images(inputs)
    }
}

impl Differentiable for AveragePool {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        let shape = back.shape(x);
        if self.window.size == shape[2..] && self.window.padding == [0, 0] {
            // As an expansion it can join the addition that follows, as in a squeeze-excite block.
            return back.give(x, |graph| {
                let share = graph.binary_scalar(Binary::Div, dy, (shape[2] * shape[3]) as f32)?;
                graph.expand(share, &shape)
            });
        }
        let op = AveragePoolGradient { window: self.window, input: shape };
        back.give(x, |graph| graph.add(op, &[dy]))
    }
}

/// `(dy)`: the gradient of an [`AveragePool`]'s input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AveragePoolGradient {
    /// Where the pooling looked.
    pub window: Window,
    /// The shape of its input.
    pub input: Vec<usize>,
}

impl Rules for AveragePoolGradient {
    fn name(&self) -> &str {
        "average pool gradient"
    }

    fn shapes(&self, _: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        Ok(vec![self.input.clone()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [dy] = exactly(inputs)?;
        let mut dx = Array::zeros(&self.input[..]);
        each_term(&self.window, &self.input, |at| dx[at.x] += dy[at.y] / area(&self.window));
        Ok(vec![dx])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        all_images(inputs)
    }
}
