//! Rates that only fall.

use super::{check_epochs, cosine};
use crate::error::{not_negative, positive};
use crate::{Error, Pace, Progress, Schedule};

/// A rate that decays smoothly, halving at a fixed interval.
#[derive(Clone, Copy, Debug)]
pub struct Annealing {
    rate: f64,
    half_life: f64,
}

impl Annealing {
    /// Starts at `rate` and halves every `half_life` epochs.
    pub fn new(rate: f64, half_life: f64) -> Self {
        Self { rate, half_life }
    }
}

impl Schedule for Annealing {
    fn check(&self) -> Result<(), Error> {
        positive("the schedule's half-life", self.half_life)
    }

    fn pace(&self, progress: Progress) -> Pace {
        Pace::new(self.rate * (-progress.epochs() / self.half_life).exp2())
    }
}

/// PyTorch's `StepLR`, stepped after each epoch.
#[derive(Clone, Copy, Debug)]
pub struct StepDecay {
    rate: f64,
    every: usize,
    factor: f64,
}

impl StepDecay {
    /// Starts at `rate`, and falls to a tenth after `every` epochs, again and again.
    pub fn new(rate: f64, every: usize) -> Self {
        Self { rate, every, factor: 0.1 }
    }

    /// Multiplies the rate by this each time, instead of by 0.1.
    #[must_use]
    pub fn factor(self, factor: f64) -> Self {
        Self { factor, ..self }
    }
}

impl Schedule for StepDecay {
    fn check(&self) -> Result<(), Error> {
        check_epochs(self.every).and(not_negative("the schedule's factor", self.factor))
    }

    fn pace(&self, progress: Progress) -> Pace {
        Pace::new(self.rate * self.factor.powf((progress.epoch / self.every.max(1)) as f64))
    }
}

/// PyTorch's `CosineAnnealingLR`, stepped after each batch. Past its end it stays at the floor.
#[derive(Clone, Copy, Debug)]
pub struct Cosine {
    rate: f64,
    floor: f64,
    epochs: usize,
}

impl Cosine {
    /// From `rate` to 0 over so many epochs.
    pub fn new(rate: f64, epochs: usize) -> Self {
        Self { rate, floor: 0.0, epochs }
    }

    /// Ends at this rate instead of 0.
    #[must_use]
    pub fn floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }
}

impl Schedule for Cosine {
    fn check(&self) -> Result<(), Error> {
        check_epochs(self.epochs).and(not_negative("the schedule's floor", self.floor))
    }

    fn pace(&self, progress: Progress) -> Pace {
        Pace::new(cosine(self.rate, self.floor, progress.epochs() / self.epochs as f64))
    }
}
