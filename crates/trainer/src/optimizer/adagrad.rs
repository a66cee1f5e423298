use std::mem::take;

use fatwood_kernels::AdagradStep;

use crate::device::Rule;
use crate::error::not_negative;
use crate::{Error, Optimizer, Pace, Update};

/// Adagrad, as `torch.optim.Adagrad`, whose usual rate is 0.01.
#[derive(Clone, Copy, Debug)]
pub struct Adagrad {
    rate_decay: f64,
    initial_sum: f64,
    epsilon: f64,
    weight_decay: f64,
}

impl Adagrad {
    /// An epsilon of 1e-10, and 0 for every other setting.
    pub fn new() -> Self {
        Self { rate_decay: 0.0, initial_sum: 0.0, epsilon: 1e-10, weight_decay: 0.0 }
    }

    /// Divides the rate by `1 + rate_decay * earlier steps`.
    #[must_use]
    pub fn rate_decay(self, rate_decay: f64) -> Self {
        Self { rate_decay, ..self }
    }

    /// Starts each sum of squared gradients here.
    #[must_use]
    pub fn initial_sum(self, initial_sum: f64) -> Self {
        Self { initial_sum, ..self }
    }

    /// Adds this to the denominator of each step.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Adds this times each weight to its gradient.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    fn settings(&self, pace: Pace, weight_decay: Option<f64>, number: u64) -> AdagradStep {
        let mut step = AdagradStep::default();
        step.rate = (pace.rate / (1.0 + (number - 1) as f64 * self.rate_decay)) as f32;
        step.weight_decay = weight_decay.unwrap_or(self.weight_decay) as f32;
        step.epsilon = self.epsilon as f32;
        step
    }
}

impl Default for Adagrad {
    fn default() -> Self {
        Self::new()
    }
}

impl Optimizer for Adagrad {
    fn arrays(&self, _: Pace) -> Result<&'static [&'static str], Error> {
        not_negative("Adagrad's rate decay", self.rate_decay)?;
        not_negative("Adagrad's initial sum", self.initial_sum)?;
        not_negative("Adagrad's epsilon", self.epsilon)?;
        not_negative("the weight decay", self.weight_decay)?;
        Ok(&["sum"])
    }

    fn step(&self, update: &mut Update<'_>) {
        if update.step == 1 {
            let [_, _, sum] = update.rows();
            sum.fill(self.initial_sum as f32);
        }
        let mut step = self.settings(update.pace, update.weight_decay, update.step);
        step.clear = take(&mut update.clear);
        step.apply(update.cpu, update.rows());
    }

    fn rule(&self, pace: Pace, weight_decay: Option<f64>, step: u64) -> Option<Rule> {
        let start = (step == 1).then_some(self.initial_sum as f32);
        Some(Rule::Adagrad { step: self.settings(pace, weight_decay, step), start })
    }
}
