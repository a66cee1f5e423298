//! Built-in layers that are plain [`Module`]s, written as a user would write them.

use fatwood_graph::ValueId;

use crate::error::Error;
use crate::layers::Dropout;
use crate::module::Module;
use crate::params::Fill;
use crate::scope::Scope;

macro_rules! activations {
    ($($layer:ident: $doc:literal, |$g:ident, $x:ident| $record:expr;)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug)]
        pub struct $layer;

        impl Module for $layer {
            fn record(&self, $g: &mut Scope, $x: ValueId) -> Result<ValueId, Error> {
                $record
            }
        }
    )*};
}

activations! {
    Hardsigmoid: "`clamp(x / 6 + 1/2, 0, 1)`, as `torch.nn.Hardsigmoid`.", |g, x| g.hardsigmoid(x);
    Hardswish: "`x · hardsigmoid(x)`, as `torch.nn.Hardswish`.", |g, x| g.hardswish(x);
    Relu6: "`clamp(x, 0, 6)`, as `torch.nn.ReLU6`.", |g, x| g.clamp(x, 0.0, 6.0);
    Sigmoid: "`1 / (1 + e⁻ˣ)`, as `torch.nn.Sigmoid`.", |g, x| g.sigmoid(x);
    Silu: "`x · sigmoid(x)`, as `torch.nn.SiLU`.", |g, x| g.silu(x);
    Tanh: "The hyperbolic tangent, as `torch.nn.Tanh`.", |g, x| g.tanh(x);
}

/// Zeroes whole samples at random while training, and scales the rest: timm's `DropPath`, and torchvision's
/// `StochasticDepth` by row. It ends the main branch of a residual block.
#[derive(Clone, Copy, Debug)]
pub struct StochasticDepth {
    probability: f32,
}

impl StochasticDepth {
    /// Zeroes each sample with this probability.
    pub fn new(probability: f32) -> Self {
        Self { probability }
    }
}

impl Module for StochasticDepth {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let mut shape = g.shape(x);
        shape[1..].fill(1);
        let one = g.scalar(1.0)?;
        let ones = g.expand(one, &shape)?;
        // Dropout checks the probability, also where it does nothing.
        let factors = g.layer("", Dropout::new(self.probability), ones)?;
        if g.is_training() && self.probability > 0.0 { g.mul(x, factors) } else { Ok(x) }
    }
}

/// Turns scores into probabilities along an axis, as `torch.nn.Softmax`.
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    axis: usize,
}

impl Softmax {
    /// Axis 0 is the batch, so a classifier's classes lie along axis 1.
    pub fn new(axis: usize) -> Self {
        Self { axis }
    }
}

impl Module for Softmax {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        g.softmax(x, self.axis)
    }
}

/// Replaces each index by a learned row of features, as `torch.nn.Embedding`.
///
/// The indices are whole numbers in floats, as [`Inputs::indices`](fatwood_trainer::Inputs::indices) gives them. Any
/// other number is an error.
#[derive(Clone, Copy, Debug)]
pub struct Embedding {
    rows: usize,
    features: usize,
}

impl Embedding {
    /// For indices from 0 to `rows - 1`. There may be 2²⁴ rows.
    pub fn new(rows: usize, features: usize) -> Self {
        Self { rows, features }
    }
}

impl Module for Embedding {
    fn record(&self, g: &mut Scope, indices: ValueId) -> Result<ValueId, Error> {
        let table = g.param("weight", &[self.rows, self.features], Fill::Normal { deviation: 1.0 })?;
        g.gather(table, indices)
    }
}

/// Normalizes each sample of N,C,… within groups of its channels, as `torch.nn.GroupNorm`.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm {
    groups: usize,
}

impl GroupNorm {
    const EPSILON: f32 = 1e-5;

    /// The number of `groups` must divide that of the channels.
    pub fn new(groups: usize) -> Self {
        Self { groups }
    }

    /// For each sample and channel, the mean over the channel's group.
    fn mean(self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let shape = g.shape(x);
        let each = g.mean(x, &(2..shape.len()).collect::<Vec<_>>())?;
        let grouped = [shape[0], self.groups, shape[1] / self.groups];
        let channels = g.reshape(each, &grouped)?;
        let means = g.mean(channels, &[2])?;
        let means = g.expand(means, &grouped)?;
        g.reshape(means, &g.shape(each))
    }
}

impl Module for GroupNorm {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let shape = g.shape(x);
        if shape.len() < 3 || shape[1].checked_rem(self.groups) != Some(0) {
            return Err(g.error(format!(
                "cannot part samples of {:?} into {} groups",
                &shape[1..],
                self.groups
            )));
        }
        let mut per_channel = vec![1; shape.len() - 1];
        per_channel[0] = shape[1];
        let weight = g.param("weight", &[shape[1]], Fill::Constant(1.0))?;
        let weight = g.reshape(weight, &per_channel)?;
        let bias = g.param("bias", &[shape[1]], Fill::Constant(0.0))?;
        let bias = g.reshape(bias, &per_channel)?;

        let mean = self.mean(g, x)?;
        let centred = g.sub(x, mean)?;
        let squares = g.mul(centred, centred)?;
        let variance = self.mean(g, squares)?;
        let epsilon = g.scalar(Self::EPSILON)?;
        let variance = g.add(variance, epsilon)?;
        let deviation = g.sqrt(variance)?;
        let scale = g.div(weight, deviation)?;
        let scaled = g.mul(centred, scale)?;
        g.add(scaled, bias)
    }
}
