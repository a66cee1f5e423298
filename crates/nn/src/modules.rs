//! Built-in layers that are plain [`Module`]s, written as a user would write them.

use fatwood_graph::ValueId;

use crate::error::Error;
use crate::module::Module;
use crate::params::Fill;
use crate::scope::Scope;

/// `1 / (1 + e⁻ˣ)`, as `torch.nn.Sigmoid`.
#[derive(Clone, Copy, Debug)]
pub struct Sigmoid;

impl Module for Sigmoid {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        g.sigmoid(x)
    }
}

/// The hyperbolic tangent, as `torch.nn.Tanh`.
#[derive(Clone, Copy, Debug)]
pub struct Tanh;

impl Module for Tanh {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        g.tanh(x)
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
