use std::ops::Range;

use crate::{Memory, Param};
use ndarray::Dimension;

/// A penalty on the weights, minimised together with the loss.
pub trait Regularizer: Send {
    /// The penalty for the present weights.
    fn penalty(&self, memory: &Memory) -> f64;

    /// Adds the penalty's gradient to the memory's.
    fn add_gradient(&self, memory: &mut Memory);
}

/// The penalty `l1 * sum(abs(w)) + l2 * sum(w * w)`.
#[derive(Clone, Debug)]
pub struct L1L2 {
    l1: f64,
    l2: f64,
    only: Option<Range<usize>>,
}

impl L1L2 {
    /// The penalty over all weights, biases included.
    pub fn new(l1: f64, l2: f64) -> Self {
        Self { l1, l2, only: None }
    }

    /// The penalty over one parameter alone.
    #[must_use]
    pub fn on<D: Dimension>(self, param: &Param<D>) -> Self {
        Self { only: Some(param.range()), ..self }
    }

    fn range(&self, memory: &Memory) -> Range<usize> {
        self.only.clone().unwrap_or(0..memory.len())
    }
}

impl Regularizer for L1L2 {
    fn penalty(&self, memory: &Memory) -> f64 {
        let weights = memory.weights()[self.range(memory)].iter().map(|&w| f64::from(w));
        weights.map(|w| self.l1 * w.abs() + self.l2 * w * w).sum()
    }

    fn add_gradient(&self, memory: &mut Memory) {
        let (range, l1, l2) = (self.range(memory), self.l1 as f32, self.l2 as f32);
        let (weights, gradient) = memory.rows_mut();
        for (gradient, &w) in gradient[range.clone()].iter_mut().zip(&weights[range]) {
            *gradient += if w == 0.0 { 0.0 } else { l1 * w.signum() + 2.0 * l2 * w };
        }
    }
}
