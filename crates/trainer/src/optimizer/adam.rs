use std::mem::take;

use fatwood_kernels::AdamStep;

use crate::device::Rule;
use crate::error::{not_negative, require};
use crate::{Error, Optimizer, Pace, Update};

/// Adam, as `torch.optim.Adam`.
pub type Adam = Adaptive<false>;

/// Adam with decay that shrinks the weights directly, as `torch.optim.AdamW`.
pub type AdamW = Adaptive<true>;

/// The implementation of [`Adam`] and [`AdamW`].
#[derive(Clone, Copy, Debug)]
pub struct Adaptive<const DECOUPLED: bool> {
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: f64,
    amsgrad: bool,
}

impl<const DECOUPLED: bool> Adaptive<DECOUPLED> {
    /// Betas of 0.9 and 0.999 and an epsilon of 1e-8. The weight decay is 0 for Adam and 0.01 for AdamW.
    pub fn new() -> Self {
        let weight_decay = if DECOUPLED { 0.01 } else { 0.0 };
        Self { betas: [0.9, 0.999], epsilon: 1e-8, weight_decay, amsgrad: false }
    }

    /// Keeps these shares of the gradient's running mean and running mean square.
    #[must_use]
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// Adds this to the denominator of each step.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the strength of weight decay.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// With `true` this is AMSGrad, which divides by the largest mean square so far.
    #[must_use]
    pub fn amsgrad(self, amsgrad: bool) -> Self {
        Self { amsgrad, ..self }
    }

    fn betas_at(&self, pace: Pace) -> [f64; 2] {
        [pace.momentum.unwrap_or(self.betas[0]), self.betas[1]]
    }

    fn settings(&self, pace: Pace, weight_decay: Option<f64>, number: u64) -> AdamStep {
        let mut step = AdamStep::default();
        step.rate = pace.rate;
        step.betas = self.betas_at(pace);
        step.epsilon = self.epsilon;
        step.weight_decay = weight_decay.unwrap_or(self.weight_decay);
        step.decoupled = DECOUPLED;
        step.amsgrad = self.amsgrad;
        step.step = number;
        step
    }
}

impl<const DECOUPLED: bool> Default for Adaptive<DECOUPLED> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const DECOUPLED: bool> Optimizer for Adaptive<DECOUPLED> {
    fn arrays(&self, pace: Pace) -> Result<&'static [&'static str], Error> {
        let betas = self.betas_at(pace);
        let valid = betas.iter().all(|beta| (0.0..1.0).contains(beta));
        require(valid, || format!("Adam's betas must be at least 0 and below 1, not {betas:?}"))?;
        not_negative("Adam's epsilon", self.epsilon)?;
        not_negative("the weight decay", self.weight_decay)?;
        Ok(&["exp_avg", "exp_avg_sq", "max_exp_avg_sq"][..2 + usize::from(self.amsgrad)])
    }

    fn step(&self, update: &mut Update<'_>) {
        let mut step = self.settings(update.pace, update.weight_decay, update.step);
        step.clear = take(&mut update.clear);
        step.apply(update.cpu, update.rows());
    }

    fn rule(&self, pace: Pace, weight_decay: Option<f64>, step: u64) -> Option<Rule> {
        Some(Rule::Adam(self.settings(pace, weight_decay, step)))
    }
}
