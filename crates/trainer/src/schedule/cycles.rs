//! Rates that rise and fall.

use super::{check_epochs, cosine};
use crate::error::{fraction, not_negative, positive, require};
use crate::{Error, Pace, Progress, Schedule};

/// SGDR: PyTorch's `CosineAnnealingWarmRestarts`, stepped after each batch. Each cycle may be longer and lower than
/// the one before.
#[derive(Clone, Copy, Debug)]
pub struct WarmRestarts {
    rate: f64,
    floor: f64,
    epochs: usize,
    growth: usize,
    decay: f64,
}

impl WarmRestarts {
    /// From `rate` to 0 over so many epochs, again and again.
    pub fn new(rate: f64, epochs: usize) -> Self {
        Self { rate, floor: 0.0, epochs, growth: 1, decay: 1.0 }
    }

    /// Ends each cycle at this rate instead of 0.
    #[must_use]
    pub fn floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    /// Makes each cycle so many times as long as the one before (`T_mult`).
    #[must_use]
    pub fn growth(self, growth: usize) -> Self {
        Self { growth, ..self }
    }

    /// Multiplies the peak by this at each restart. It never falls below the floor.
    #[must_use]
    pub fn decay(self, decay: f64) -> Self {
        Self { decay, ..self }
    }
}

impl Schedule for WarmRestarts {
    fn check(&self) -> Result<(), Error> {
        check_epochs(self.epochs)?;
        require(self.growth > 0, || "the growth of the schedule's cycles must be at least 1".into())?;
        not_negative("the learning rate", self.rate)?;
        not_negative("the schedule's floor", self.floor)?;
        not_negative("the decay of the schedule's cycles", self.decay)
    }

    fn pace(&self, progress: Progress) -> Pace {
        // Whole epochs are counted in integers, so that rounding cannot move a restart.
        let mut cycle = 0;
        let mut epoch = progress.epoch;
        let mut length = self.epochs.max(1);
        while self.growth > 1 && epoch >= length {
            (cycle, epoch, length) = (cycle + 1, epoch - length, length.saturating_mul(self.growth));
        }
        let peak = (self.rate * self.decay.powf((cycle + epoch / length) as f64)).max(self.floor);
        let done = Progress { epoch: epoch % length, ..progress }.epochs();
        Pace::new(cosine(peak, self.floor, done / length as f64))
    }
}

/// PyTorch's `CyclicLR` in its triangular mode, stepped after each batch. The momentum goes the other way, from 0.9
/// to 0.8 and back.
#[derive(Clone, Copy, Debug)]
pub struct Triangular {
    low: f64,
    high: f64,
    epochs: f64,
    cycle_momentum: bool,
}

impl Triangular {
    /// From `low` up to `high` over so many epochs, and down over as many, again and again.
    pub fn new(low: f64, high: f64, epochs: f64) -> Self {
        Self { low, high, epochs, cycle_momentum: true }
    }

    /// With `false`, leaves the optimizer's momentum alone.
    #[must_use]
    pub fn cycle_momentum(self, cycle_momentum: bool) -> Self {
        Self { cycle_momentum, ..self }
    }
}

impl Schedule for Triangular {
    fn check(&self) -> Result<(), Error> {
        not_negative("the schedule's high rate", self.high)?;
        positive("the schedule's number of epochs", self.epochs)
    }

    fn pace(&self, progress: Progress) -> Pace {
        let height = 1.0 - (progress.epochs() / self.epochs % 2.0 - 1.0).abs();
        let momentum = self.cycle_momentum.then_some(0.9 - 0.1 * height);
        Pace { rate: self.low + (self.high - self.low) * height, momentum }
    }
}

/// PyTorch's `OneCycleLR` with its defaults. The rate rises from a 25th of the peak, then falls to a 10,000th of
/// where it began and stays there. The momentum goes the other way, from 0.95 to 0.85 and back.
#[derive(Clone, Copy, Debug)]
pub struct OneCycle {
    peak: f64,
    epochs: usize,
    rise: f64,
    cycle_momentum: bool,
}

impl OneCycle {
    /// One cycle up to `peak` over so many epochs.
    pub fn new(peak: f64, epochs: usize) -> Self {
        Self { peak, epochs, rise: 0.3, cycle_momentum: true }
    }

    /// Spends this share of the cycle rising, instead of 0.3.
    #[must_use]
    pub fn rise(self, rise: f64) -> Self {
        Self { rise, ..self }
    }

    /// With `false`, leaves the optimizer's momentum alone.
    #[must_use]
    pub fn cycle_momentum(self, cycle_momentum: bool) -> Self {
        Self { cycle_momentum, ..self }
    }
}

impl Schedule for OneCycle {
    fn check(&self) -> Result<(), Error> {
        check_epochs(self.epochs).and(fraction("the share of the cycle that rises", self.rise))
    }

    fn pace(&self, progress: Progress) -> Pace {
        let Progress { epoch, batch, batches, .. } = progress;
        let step = epoch as f64 * batches as f64 + batch as f64;
        let steps = self.epochs as f64 * batches as f64;
        let top = self.rise * steps - 1.0;
        let end = steps - 1.0;
        let first = self.peak / 25.0;
        let (rates, momenta, fraction) = match step <= top {
            true => ((first, self.peak), (0.95, 0.85), step / top),
            false => ((self.peak, first / 1e4), (0.85, 0.95), (step - top) / (end - top)),
        };
        let [rate, momentum] = [rates, momenta].map(|(from, to)| cosine(from, to, fraction));
        Pace { rate, momentum: self.cycle_momentum.then_some(momentum) }
    }
}
