//! Convolution.

use super::pool::unpool;
use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use crate::error::Error;
use crate::layout::Layout;
use crate::value::{Value, ValueId};
use crate::window::{Window, image_shape};

/// `(x, weight)`: N,C,H,W images under a weight of outputs × C / groups × the window's size, with zero
/// padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    /// Where it looks.
    pub window: Window,
    /// The channels of the input and of the output fall into so many groups, and each sees only its own.
    pub groups: usize,
}

/// An element of the input, a weight, and the element of the output that their product goes to.
struct Term {
    x: [usize; 4],
    weight: [usize; 4],
    y: [usize; 4],
}

impl Conv {
    /// A convolution with one group.
    pub fn new(window: Window) -> Self {
        Self { window, groups: 1 }
    }

    fn each_term(&self, x: &[usize], outputs: usize, mut visit: impl FnMut(Term)) {
        let inputs = x[1] / self.groups;
        for tap in self.window.taps(x) {
            for (sample, output, input) in ndarray::indices((x[0], outputs, inputs)) {
                let group = output / (outputs / self.groups);
                visit(Term {
                    x: [sample, group * inputs + input, tap.input[0], tap.input[1]],
                    weight: [output, input, tap.position[0], tap.position[1]],
                    y: [sample, output, tap.output[0], tap.output[1]],
                });
            }
        }
    }

    /// The gradient of the convolution's own output, from `dy` and, after a pooling, the argmax.
    fn unpooled(&self, x: &[usize], pool: Option<Window>, gradient: &[&Array]) -> Checked<Array> {
        let dy = gradient[0];
        let Some(pool) = pool else { return Ok(dy.clone()) };
        Ok(unpool(&pool, &self.window.output(x, dy.shape()[1])?, dy, gradient[1]))
    }

    /// The operations for so many elements of the output, with so many input channels.
    fn cost(&self, channels: usize, outputs: f64) -> f64 {
        2.0 * outputs * (channels / self.groups * self.window.size[0] * self.window.size[1]) as f64
    }
}

/// The elements of a convolution's own output that count, from the shape of its gradient.
fn features(dy: &[usize], pool: Option<Window>) -> f64 {
    let pooled = pool.map_or([1, 1], |pool| pool.size);
    dy.iter().chain(&pooled).map(|&len| len as f64).product()
}

impl Rules for Conv {
    fn name(&self) -> &str {
        "conv"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, weight] = exactly(inputs)?;
        let [_, channels, ..] = image_shape(x)?;
        let [height, width] = self.window.size;
        let groups = self.groups;
        let outputs = weight.first().copied().unwrap_or(0);
        if !channels.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
            return Err(format!(
                "cannot part {channels} channels and {outputs} outputs into {groups} groups"
            ));
        }
        let channels = channels / groups;
        match weight {
            [outputs, rest @ ..] if rest == [channels, height, width] => {
                Ok(vec![self.window.output(x, *outputs)?])
            }
            _ => Err(format!("needs a weight of [outputs, {channels}, {height}, {width}], not {weight:?}")),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, weight] = exactly(inputs)?;
        let outputs = weight.shape()[0];
        let mut y = Array::zeros(self.window.output(x.shape(), outputs)?);
        self.each_term(x.shape(), outputs, |at| y[at.y] += x[at.x] * weight[at.weight]);
        Ok(vec![y])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::images(inputs, &[0], Layout::channels_last(4))
    }

    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        self.cost(inputs[0][1], outputs)
    }

    fn channel_axis(&self, _: usize) -> Option<usize> {
        Some(1)
    }
}

impl Differentiable for Conv {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x, weight] = back.inputs();
        // The kernels undo a pooling themselves, and so skip the zeros that it leaves.
        let pool = back.node.epilogue.pool;
        let argmax = &back.node.outputs[1..];
        let op = ConvWeightGradient { conv: *self, pool };
        back.give(weight, |graph| graph.add(op, &[&[x, dy], argmax].concat()))?;
        let op = ConvInputGradient { conv: *self, pool, input: back.shape(x) };
        back.give(x, |graph| graph.add(op, &[&[weight, dy], argmax].concat()))
    }
}

/// `(x, weight)`: the gradient of a [`Conv`]'s input for an output gradient of `x`, as `torch.nn.ConvTranspose2d`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvTranspose {
    /// What leads from the output's shape to that of `x`.
    pub conv: Conv,
    /// The output's shape.
    pub shape: Vec<usize>,
}

impl ConvTranspose {
    /// The same computation, with its inputs the other way round.
    pub fn as_gradient(&self) -> ConvInputGradient {
        ConvInputGradient { conv: self.conv, pool: None, input: self.shape.clone() }
    }
}

impl Rules for ConvTranspose {
    fn name(&self) -> &str {
        "conv transpose"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, weight] = exactly(inputs)?;
        match self.conv.shapes(&[&self.shape, weight])?[0] == x {
            true => Ok(vec![self.shape.clone()]),
            false => Err(format!("cannot spread {x:?} to {:?} by {}", self.shape, self.conv.window)),
        }
    }

    fn evaluate(&self, inputs: &[&Array], seed: u64) -> Checked<Vec<Array>> {
        self.as_gradient().evaluate(&[inputs[1], inputs[0]], seed)
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::images(inputs, &[0], Layout::channels_last(4))
    }

    fn operations(&self, inputs: &[&[usize]], _: f64) -> f64 {
        self.conv.cost(self.shape[1], features(inputs[0], None))
    }
}

impl Differentiable for ConvTranspose {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x, weight] = back.inputs();
        back.give(weight, |graph| graph.add(ConvWeightGradient { conv: self.conv, pool: None }, &[dy, x]))?;
        back.give(x, |graph| graph.add(self.conv, &[dy, weight]))
    }
}

/// `(weight, dy)`, or after a pooling `(weight, dy, argmax)`: the gradient of a [`Conv`]'s input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvInputGradient {
    /// The forward operation.
    pub conv: Conv,
    /// The max-pooling in its epilogue.
    pub pool: Option<Window>,
    /// The shape of its input.
    pub input: Vec<usize>,
}

impl Rules for ConvInputGradient {
    fn name(&self) -> &str {
        "conv input gradient"
    }

    fn shapes(&self, _: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        Ok(vec![self.input.clone()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let weight = inputs[0];
        let dy = self.conv.unpooled(&self.input, self.pool, &inputs[1..])?;
        let mut dx = Array::zeros(&self.input[..]);
        self.conv.each_term(&self.input, dy.shape()[1], |at| dx[at.x] += dy[at.y] * weight[at.weight]);
        Ok(vec![dx])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::images(inputs, &[1, 2], Layout::channels_last(4))
    }

    fn operations(&self, inputs: &[&[usize]], _: f64) -> f64 {
        self.conv.cost(self.input[1], features(inputs[1], self.pool))
    }
}

/// `(x, dy)`, or after a pooling `(x, dy, argmax)`: the gradient of a [`Conv`]'s weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvWeightGradient {
    /// The forward operation.
    pub conv: Conv,
    /// The max-pooling in its epilogue.
    pub pool: Option<Window>,
}

impl ConvWeightGradient {
    fn weight_shape(&self, x: &[usize], dy: &[usize]) -> Vec<usize> {
        let [height, width] = self.conv.window.size;
        vec![dy[1], x[1] / self.conv.groups, height, width]
    }
}

impl Rules for ConvWeightGradient {
    fn name(&self) -> &str {
        "conv weight gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        Ok(vec![self.weight_shape(inputs[0], inputs[1])])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let x = inputs[0];
        let dy = self.conv.unpooled(x.shape(), self.pool, &inputs[1..])?;
        let mut dw = Array::zeros(self.weight_shape(x.shape(), dy.shape()));
        self.conv.each_term(x.shape(), dy.shape()[1], |at| dw[at.weight] += dy[at.y] * x[at.x]);
        Ok(vec![dw])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::images(inputs, &[0, 1, 2], Layout::plain(4))
    }

    fn operations(&self, inputs: &[&[usize]], _: f64) -> f64 {
        self.conv.cost(inputs[0][1], features(inputs[1], self.pool))
    }
}
