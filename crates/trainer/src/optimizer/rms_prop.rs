use std::mem::take;

use fatwood_kernels::RmsPropStep;

use crate::device::Rule;
use crate::error::{fraction, not_negative};
use crate::{Error, Optimizer, Pace, Update};

/// RMSprop, as `torch.optim.RMSprop`, whose usual rate is 0.01.
#[derive(Clone, Copy, Debug)]
pub struct RmsProp {
    alpha: f64,
    epsilon: f64,
    weight_decay: f64,
    momentum: f64,
    centered: bool,
}

impl RmsProp {
    /// An alpha of 0.99 and an epsilon of 1e-8, with no momentum and no weight decay.
    pub fn new() -> Self {
        Self { alpha: 0.99, epsilon: 1e-8, weight_decay: 0.0, momentum: 0.0, centered: false }
    }

    /// Keeps this share of the gradient's running mean square.
    #[must_use]
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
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

    /// Keeps this share of the velocity from step to step.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// With `true`, divides by the gradient's running deviation instead of its root mean square.
    #[must_use]
    pub fn centered(self, centered: bool) -> Self {
        Self { centered, ..self }
    }

    fn settings(&self, pace: Pace, weight_decay: Option<f64>) -> RmsPropStep {
        let mut step = RmsPropStep::default();
        step.rate = pace.rate as f32;
        step.alpha = self.alpha;
        step.epsilon = self.epsilon as f32;
        step.momentum = pace.momentum.unwrap_or(self.momentum) as f32;
        step.weight_decay = weight_decay.unwrap_or(self.weight_decay) as f32;
        step.centered = self.centered;
        step
    }
}

impl Default for RmsProp {
    fn default() -> Self {
        Self::new()
    }
}

impl Optimizer for RmsProp {
    fn arrays(&self, pace: Pace) -> Result<&'static [&'static str], Error> {
        let momentum = pace.momentum.unwrap_or(self.momentum);
        fraction("RMSprop's alpha", self.alpha)?;
        not_negative("RMSprop's epsilon", self.epsilon)?;
        not_negative("the momentum", momentum)?;
        not_negative("the weight decay", self.weight_decay)?;
        let names: &[_] = match self.centered {
            true => &["square_avg", "grad_avg", "momentum_buffer"],
            false => &["square_avg", "momentum_buffer"],
        };
        Ok(&names[..names.len() - usize::from(momentum == 0.0)])
    }

    fn step(&self, update: &mut Update<'_>) {
        let cpu = update.cpu;
        let mut step = self.settings(update.pace, update.weight_decay);
        step.clear = take(&mut update.clear);
        let mut rows = update.rows();
        if !self.centered {
            // There is no mean, so the velocity came in its place.
            rows.swap(3, 4);
        }
        step.apply(cpu, rows);
    }

    fn rule(&self, pace: Pace, weight_decay: Option<f64>, _: u64) -> Option<Rule> {
        Some(Rule::RmsProp(self.settings(pace, weight_decay)))
    }
}
