use ndarray::{Dimension, aview_mut1, aview1};

use crate::{Memory, Param};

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
    only: Option<Param>,
}

impl L1L2 {
    /// The penalty over all weights, biases included.
    pub fn new(l1: f64, l2: f64) -> Self {
        Self { l1, l2, only: None }
    }

    /// The penalty over one parameter alone, which must belong to the model that is trained.
    #[must_use]
    pub fn on<D: Dimension>(self, param: &Param<D>) -> Self {
        Self { only: Some(param.clone().into_dyn()), ..self }
    }
}

impl Regularizer for L1L2 {
    fn penalty(&self, memory: &Memory) -> f64 {
        let weights = match &self.only {
            Some(param) => memory.view(param.clone()),
            None => aview1(memory.weights()).into_dyn(),
        };
        weights.fold(0.0, |sum, &w| sum + self.l1 * f64::from(w).abs() + self.l2 * f64::from(w).powi(2))
    }

    fn add_gradient(&self, memory: &mut Memory) {
        let (weights, mut gradient) = match &self.only {
            Some(param) => memory.views_mut(param.clone()),
            None => <[_; 2]>::from(memory.rows_mut()).map(|row| aview_mut1(row).into_dyn()).into(),
        };
        let (l1, l2) = (self.l1 as f32, self.l2 as f32);
        gradient.zip_mut_with(&weights, |g, &w| {
            *g += if w == 0.0 { 0.0 } else { l1 * w.signum() + 2.0 * l2 * w }
        });
    }
}
