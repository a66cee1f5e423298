use std::mem::take;

use fatwood_kernels::SgdStep;

use crate::device::Rule;
use crate::error::{not_negative, require};
use crate::{Error, Optimizer, Pace, Update};

/// Stochastic gradient descent, as `torch.optim.SGD`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sgd {
    momentum: f64,
    nesterov: bool,
    weight_decay: f64,
}

impl Sgd {
    /// No momentum and no weight decay.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps this share of the velocity from step to step.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Uses Nesterov's momentum, which must then be above zero.
    #[must_use]
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    /// Adds this times each weight to its gradient.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    fn settings(&self, pace: Pace, weight_decay: Option<f64>) -> SgdStep {
        let mut step = SgdStep::default();
        step.rate = pace.rate as f32;
        step.nesterov = self.nesterov;
        step.momentum = pace.momentum.unwrap_or(self.momentum) as f32;
        step.weight_decay = weight_decay.unwrap_or(self.weight_decay) as f32;
        step
    }
}

impl Optimizer for Sgd {
    fn arrays(&self, pace: Pace) -> Result<&'static [&'static str], Error> {
        let momentum = pace.momentum.unwrap_or(self.momentum);
        not_negative("the momentum", momentum)?;
        not_negative("the weight decay", self.weight_decay)?;
        require(!self.nesterov || momentum > 0.0, || "Nesterov's method needs a momentum above 0".into())?;
        Ok(if momentum > 0.0 { &["momentum_buffer"] } else { &[] })
    }

    fn step(&self, update: &mut Update<'_>) {
        let mut step = self.settings(update.pace, update.weight_decay);
        step.clear = take(&mut update.clear);
        step.apply(update.cpu, update.rows());
    }

    fn rule(&self, pace: Pace, weight_decay: Option<f64>, _: u64) -> Option<Rule> {
        Some(Rule::Sgd(self.settings(pace, weight_decay)))
    }
}
