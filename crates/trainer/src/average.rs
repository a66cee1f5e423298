//! A moving average of a model's weights.

use crate::error::require;
use crate::{Cpu, Error, ErrorKind, Model};

/// Values that a thread averages at a time.
const CHUNK: usize = 1 << 14;
/// How fast the decay rises during the warm-up.
const WARMUP_POWER: f64 = 2.0 / 3.0;

/// An exponential moving average of weights and running statistics, as timm's `ModelEmaV3`.
///
/// The average lives in a second model, which starts as a copy of the first. Call [`Ema::update`] after each
/// [step](crate::Step::updated) that changes the weights, and score or save that model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ema {
    decay: f64,
    warmup: bool,
}

impl Ema {
    /// Each update keeps this share of the average.
    pub fn new(decay: f64) -> Self {
        Self { decay, warmup: false }
    }

    /// With `true`, the n-th update keeps at most 1 − n^(−2/3), so that a short run forgets its first weights.
    #[must_use]
    pub fn warmup(self, warmup: bool) -> Self {
        Self { warmup, ..self }
    }

    /// The share of the average that the update of this number keeps. They count from 1, and the first keeps nothing.
    pub fn decay_at(&self, update: u64) -> f64 {
        match update {
            0 | 1 => 0.0,
            _ if self.warmup => self.decay.min(1.0 - (update as f64).powf(-WARMUP_POWER)),
            _ => self.decay,
        }
    }

    /// Moves `average` towards `model`, which has had so many [`updates`](crate::Trainer::updates).
    ///
    /// # Errors
    /// If the decay is not at least 0 and below 1, or the models differ in size.
    pub fn update(
        &self,
        average: &mut impl Model,
        model: &mut impl Model,
        updates: u64,
    ) -> Result<(), Error> {
        let decay = self.decay;
        require((0.0..1.0).contains(&decay), || {
            format!("the average's decay must be at least 0 and below 1, not {decay}")
        })?;
        let mut buffers = Vec::new();
        model.visit_buffers(&mut |buffer| buffers.extend_from_slice(buffer));
        let mut len = 0;
        average.visit_buffers(&mut |buffer| len += buffer.len());
        if len != buffers.len() || average.memory().len() != model.memory().len() {
            return Err(Error::new(ErrorKind::Model, "the average is not a copy of the model"));
        }

        let pull = (1.0 - self.decay_at(updates)) as f32;
        let cpu = model.cpu().cloned().unwrap_or_else(|| Cpu::with_threads(1));
        let weights = model.memory().weights();
        cpu.for_chunks(average.memory_mut().weights_mut(), CHUNK, |start, values| {
            approach(values, &weights[start..], pull);
        });
        let mut rest = &buffers[..];
        average.visit_buffers(&mut |buffer| {
            approach(buffer, rest, pull);
            rest = &rest[buffer.len()..];
        });
        Ok(())
    }
}

/// From the nearer end, as `torch.lerp`, so that a pull of 1 is a copy.
fn approach(values: &mut [f32], goals: &[f32], pull: f32) {
    let pairs = values.iter_mut().zip(goals);
    if pull < 0.5 {
        pairs.for_each(|(value, goal)| *value += pull * (goal - *value));
    } else {
        pairs.for_each(|(value, goal)| *value = goal - (1.0 - pull) * (goal - *value));
    }
}
