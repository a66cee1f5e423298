use fatwood_kernels::{AdamStep, Buffer, SgdStep};

use crate::error::{not_negative, require};
use crate::{Cpu, Error, ErrorKind, Memory, Pace};

/// Steps the flat weights from the flat gradient. The learning rate comes from a [`Schedule`](crate::Schedule).
pub trait Optimizer: Send {
    /// Takes one step. After an error the weights are as they were.
    fn step(&mut self, memory: &mut Memory, pace: Pace, cpu: &Cpu) -> Result<(), Error>;

    /// Forgets all earlier steps.
    fn reset(&mut self);
}

/// A number for each of `len` weights, at first zero.
fn state(buffer: &mut Buffer, len: usize) -> Result<&mut [f32], Error> {
    let too_large =
        |_| Error::new(ErrorKind::TooLarge, format!("there is not enough memory to optimize {len} weights"));
    buffer.try_grow(len).map_err(too_large)?;
    Ok(buffer.first(len))
}

/// Stochastic gradient descent, as `torch.optim.SGD`.
#[derive(Clone, Debug, Default)]
pub struct Sgd {
    momentum: f64,
    nesterov: bool,
    weight_decay: f64,
    velocity: Buffer,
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
}

impl Optimizer for Sgd {
    fn step(&mut self, memory: &mut Memory, pace: Pace, cpu: &Cpu) -> Result<(), Error> {
        let momentum = pace.momentum.unwrap_or(self.momentum);
        not_negative("the momentum", momentum)?;
        not_negative("the weight decay", self.weight_decay)?;
        require(!self.nesterov || momentum > 0.0, || "Nesterov's method needs a momentum above 0".into())?;
        let mut step = SgdStep::default();
        (step.rate, step.momentum) = (pace.rate as f32, momentum as f32);
        (step.nesterov, step.weight_decay) = (self.nesterov, self.weight_decay as f32);
        let (weights, gradient) = memory.rows_mut();
        let velocity = state(&mut self.velocity, if momentum > 0.0 { weights.len() } else { 0 })?;
        step.apply(cpu, weights, gradient, velocity);
        Ok(())
    }

    fn reset(&mut self) {
        self.velocity = Buffer::default();
    }
}

/// Adam, as `torch.optim.Adam`.
pub type Adam = Adaptive<false>;

/// Adam with decay that shrinks the weights directly, as `torch.optim.AdamW`.
pub type AdamW = Adaptive<true>;

/// The implementation of [`Adam`] and [`AdamW`].
#[derive(Clone, Debug)]
pub struct Adaptive<const DECOUPLED: bool> {
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: f64,
    moments: [Buffer; 2],
    /// Where each run of weights that joined together ends, and its number of steps. As in PyTorch, a parameter
    /// that is added later starts its own count.
    steps: Vec<(usize, u64)>,
}

impl<const DECOUPLED: bool> Adaptive<DECOUPLED> {
    /// Betas of 0.9 and 0.999 and an epsilon of 1e-8. The weight decay is 0 for Adam and 0.01 for AdamW.
    pub fn new() -> Self {
        let weight_decay = if DECOUPLED { 0.01 } else { 0.0 };
        Self {
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            weight_decay,
            moments: Default::default(),
            steps: Vec::new(),
        }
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
}

impl<const DECOUPLED: bool> Default for Adaptive<DECOUPLED> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const DECOUPLED: bool> Optimizer for Adaptive<DECOUPLED> {
    fn step(&mut self, memory: &mut Memory, pace: Pace, cpu: &Cpu) -> Result<(), Error> {
        let betas = [pace.momentum.unwrap_or(self.betas[0]), self.betas[1]];
        let valid = betas.iter().all(|beta| (0.0..1.0).contains(beta));
        require(valid, || format!("Adam's betas must be at least 0 and below 1, not {betas:?}"))?;
        not_negative("Adam's epsilon", self.epsilon)?;
        not_negative("the weight decay", self.weight_decay)?;
        let mut step = AdamStep::default();
        (step.rate, step.betas, step.epsilon) = (pace.rate, betas, self.epsilon);
        (step.weight_decay, step.decoupled) = (self.weight_decay, DECOUPLED);

        let (weights, gradient) = memory.rows_mut();
        if self.steps.last().is_none_or(|&(end, _)| end < weights.len()) {
            self.steps.push((weights.len(), 0));
        }
        let [first, second] = self.moments.each_mut().map(|moment| state(moment, weights.len()));
        let (first, second) = (first?, second?);
        let mut start = 0;
        for (end, count) in &mut self.steps {
            let run = start..weights.len().min(*end);
            *count += 1;
            (start, step.step) = (run.end, *count);
            let moments = [&mut first[run.clone()], &mut second[run.clone()]];
            step.apply(cpu, &mut weights[run.clone()], &gradient[run], moments);
        }
        Ok(())
    }

    fn reset(&mut self) {
        (self.moments, self.steps) = Default::default();
    }
}
