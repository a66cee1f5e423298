mod cycles;
mod decay;
mod warmup;

use std::f64::consts::PI;

pub use cycles::{OneCycle, Triangular, WarmRestarts};
pub use decay::{Annealing, Cosine, StepDecay};
pub use warmup::Warmup;

use crate::Error;
use crate::error::require;

/// Where a run stands. Everything counts from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Epochs finished.
    pub epoch: usize,
    /// Batches finished in this epoch.
    pub batch: usize,
    /// Batches in this epoch.
    pub batches: usize,
    /// Batches finished in all epochs.
    pub step: u64,
}

impl Progress {
    /// The start of batch number `batch` of `batches` in epoch number `epoch`, all of one length.
    pub fn new(epoch: usize, batch: usize, batches: usize) -> Self {
        Self { epoch, batch, batches, step: epoch as u64 * batches as u64 + batch as u64 }
    }

    /// Epochs finished, with the fraction of this one.
    pub fn epochs(&self) -> f64 {
        self.epoch as f64 + self.batch as f64 / self.batches.max(1) as f64
    }
}

/// What a schedule sets for one step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pace {
    /// The learning rate.
    pub rate: f64,
    /// Replaces SGD's momentum or Adam's first beta.
    pub momentum: Option<f64>,
}

impl Pace {
    /// This rate, with the optimizer's own momentum.
    pub fn new(rate: f64) -> Self {
        Self { rate, momentum: None }
    }
}

/// The learning rate as a pure function of progress, asked before each batch. A closure from [`Progress`] to the
/// rate is one too; to change the rate once an epoch, look at `progress.epoch` alone.
pub trait Schedule: Send {
    /// Checks the settings before each epoch.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// The settings for the batch that is about to start.
    fn pace(&self, progress: Progress) -> Pace;
}

impl<F: Fn(Progress) -> f64 + Send> Schedule for F {
    fn pace(&self, progress: Progress) -> Pace {
        Pace::new(self(progress))
    }
}

/// The same rate throughout.
#[derive(Clone, Copy, Debug)]
pub struct Constant(pub f64);

impl Schedule for Constant {
    fn pace(&self, _: Progress) -> Pace {
        Pace::new(self.0)
    }
}

/// Half a cosine wave from `from` to `to` as `fraction` goes from 0 to 1, and `to` after that.
fn cosine(from: f64, to: f64, fraction: f64) -> f64 {
    to + (from - to) * (1.0 + (PI * fraction.min(1.0)).cos()) / 2.0
}

fn check_epochs(epochs: usize) -> Result<(), Error> {
    require(epochs > 0, || "the schedule's number of epochs must be at least 1".into())
}
