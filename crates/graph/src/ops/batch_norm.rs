//! Batch normalization, of each channel along axis 1.

use super::binary::Binary;
use super::reduce::{mean_over, sum_over};
use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly, reshaped};
use super::unary::Unary;
use crate::builder::only_axis;
use crate::error::Error;
use crate::graph::Graph;
use crate::layout::Layout;
use crate::value::{Value, ValueId};

/// Checks that each of `rows` has a number for each channel of `x`.
fn check(epsilon: f32, x: &[usize], rows: &[&[usize]]) -> Checked<()> {
    if epsilon.is_nan() || epsilon <= 0.0 {
        return Err(format!("needs an epsilon above 0, not {epsilon}"));
    }
    match x.get(1..2) {
        Some(channels) if rows.iter().all(|&row| row == channels) => Ok(()),
        _ => Err(format!("cannot normalize the channels of {x:?} with tensors of {rows:?}")),
    }
}

fn other_axes(x: &Array) -> Vec<usize> {
    (0..x.ndim()).filter(|&axis| axis != 1).collect()
}

/// A number for each channel, shaped to broadcast over `x`.
fn spread(channels: &Array, x: &Array) -> Array {
    reshaped(channels, &only_axis(x.shape(), 1))
}

fn flat(channels: &Array) -> Array {
    reshaped(channels, &[channels.len()])
}

fn deviation(variance: &Array, epsilon: f32, x: &Array) -> Array {
    (spread(variance, x) + f64::from(epsilon)).sqrt()
}

/// `(x, weight, bias)`: normalizes by the batch's own mean and population variance, which are two more outputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchNorm {
    /// Added to each variance.
    pub epsilon: f32,
}

impl Rules for BatchNorm {
    fn name(&self) -> &str {
        "batch norm"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, weight, bias] = exactly(inputs)?;
        check(self.epsilon, x, &[weight, bias])?;
        if x.iter().product::<usize>() == x[1] {
            let batch = x[0];
            return Err(format!(
                "needs more than one value for each channel, so it cannot train on a batch of {batch}"
            ));
        }
        Ok(vec![x.into(), weight.into(), weight.into()])
    }

    fn evaluate(&self, inputs: &[&Array], seed: u64) -> Checked<Vec<Array>> {
        let [x, weight, bias] = exactly(inputs)?;
        let mean = mean_over(x, &other_axes(x));
        let variance = flat(&mean_over(&(x - &mean).pow2(), &other_axes(x)));
        let mean = flat(&mean);
        let mut outputs =
            RunningNorm { epsilon: self.epsilon }.evaluate(&[x, weight, bias, &mean, &variance], seed)?;
        outputs.extend([mean, variance]);
        Ok(outputs)
    }

    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        Layouts::images(inputs, &[0], Layout::channels_last(output.len()))
    }
}

impl Differentiable for BatchNorm {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let inputs @ [x, weight, bias] = back.inputs();
        let operands = [&[x, dy, weight, bias], &back.node.outputs[1..]].concat();
        let activation = back.node.epilogue.activation.filter(|_| back.node.undoes_its_activation());
        let op = BatchNormGradient { norm: *self, activation };
        let gradients: [_; 3] = back.graph.add_with_outputs(op, &operands)?;
        inputs.into_iter().zip(gradients).try_for_each(|(input, gradient)| back.give(input, |_| Ok(gradient)))
    }
}

/// `(x, dy, weight, bias, mean, variance)`: the gradients of a [`BatchNorm`]'s input, weight and bias.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchNormGradient {
    /// The forward operation.
    pub norm: BatchNorm,
    /// The activation after it, if `dy` is the gradient of that one's output. Its input is computed again.
    pub activation: Option<Unary>,
}

impl Rules for BatchNormGradient {
    fn name(&self) -> &str {
        "batch norm gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, _, weight, _, _, _] = exactly(inputs)?;
        Ok(vec![x.into(), weight.into(), weight.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, dy, weight, bias, mean, variance] = exactly(inputs)?;
        let axes = other_axes(x);
        let deviation = deviation(variance, self.norm.epsilon, x);
        let standard = (x - &spread(mean, x)) / &deviation;
        let normalized = &standard * &spread(weight, x) + spread(bias, x);
        let dy =
            &self.activation.map_or_else(|| dy.clone(), |activation| dy * &activation.slope(&normalized));
        let moment = dy * &standard;
        let centred = dy - &mean_over(dy, &axes) - standard * mean_over(&moment, &axes);
        let dx = centred * spread(weight, x) / deviation;
        Ok(vec![dx, flat(&sum_over(&moment, &axes)), flat(&sum_over(dy, &axes))])
    }

    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        Layouts::images(inputs, &[0, 1], Layout::channels_last(output.len()))
    }
}

/// `(x, weight, bias, mean, variance)`: normalizes by running statistics, which get no gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunningNorm {
    /// Added to each variance.
    pub epsilon: f32,
}

impl RunningNorm {
    /// `channels / √(variance + epsilon)`.
    pub(crate) fn per_deviation(
        &self,
        graph: &mut Graph,
        channels: ValueId,
        variance: ValueId,
    ) -> Result<ValueId, Error> {
        let variance = graph.binary_scalar(Binary::Add, variance, self.epsilon)?;
        let deviation = graph.add(Unary::Sqrt, &[variance])?;
        graph.add(Binary::Div, &[channels, deviation])
    }
}

impl Rules for RunningNorm {
    fn name(&self) -> &str {
        "batch norm"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x, rows @ ..]: [_; 5] = exactly(inputs)?;
        check(self.epsilon, x, &rows)?;
        Ok(vec![x.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x, weight, bias, mean, variance] = exactly(inputs)?;
        let standard = (x - &spread(mean, x)) / deviation(variance, self.epsilon, x);
        Ok(vec![standard * spread(weight, x) + spread(bias, x)])
    }

    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        Layouts::images(inputs, &[0], Layout::channels_last(output.len()))
    }
}

impl Differentiable for RunningNorm {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x, weight, bias, mean, variance] = back.inputs();
        if back.learned[mean.0] || back.learned[variance.0] {
            return Err(back.graph.fault("has no gradient for its running statistics"));
        }
        back.give(bias, |graph| graph.channel_sums(dy, 1))?;
        back.give(weight, |graph| {
            let mean = graph.along(mean, 1, x)?;
            let centred = graph.add(Binary::Sub, &[x, mean])?;
            let moment = graph.add(Binary::Mul, &[centred, dy])?;
            let moment = graph.channel_sums(moment, 1)?;
            self.per_deviation(graph, moment, variance)
        })?;
        back.give(x, |graph| {
            let scale = self.per_deviation(graph, weight, variance)?;
            let scale = graph.along(scale, 1, x)?;
            graph.add(Binary::Mul, &[dy, scale])
        })
    }
}
