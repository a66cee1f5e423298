use crate::error::{fraction, not_negative};
use crate::{Error, Pace, Progress, Schedule};

/// A linear warm-up for another schedule, as PyTorch's `LinearLR` stepped after each batch: the rate rises from a
/// third of that schedule's to all of it. Its length is rounded to whole batches.
#[derive(Clone, Copy, Debug)]
pub struct Warmup<S> {
    schedule: S,
    epochs: f64,
    start: f64,
    delays: bool,
}

impl<S: Schedule> Warmup<S> {
    /// Warms up for so many epochs, and only then starts `schedule`, as `SequentialLR` does.
    pub fn before(schedule: S, epochs: f64) -> Self {
        Self { schedule, epochs, start: 1.0 / 3.0, delays: true }
    }

    /// Warms up during the first `epochs` of `schedule`, which so ends when it would have, as `ChainedScheduler` does.
    pub fn over(schedule: S, epochs: f64) -> Self {
        Self { delays: false, ..Self::before(schedule, epochs) }
    }

    /// Starts at this share of the rate, instead of a third.
    #[must_use]
    pub fn start(self, start: f64) -> Self {
        Self { start, ..self }
    }
}

impl<S: Schedule> Schedule for Warmup<S> {
    fn check(&self) -> Result<(), Error> {
        not_negative("the warm-up's number of epochs", self.epochs)?;
        fraction("the warm-up's first share of the rate", self.start)?;
        self.schedule.check()
    }

    fn pace(&self, progress: Progress) -> Pace {
        let batches = progress.batches.max(1);
        let done = progress.epoch.saturating_mul(batches).saturating_add(progress.batch);
        let length = (self.epochs * batches as f64).round() as usize;
        let since = done.saturating_sub(length);
        let step = progress.step.saturating_sub(length as u64);
        let delayed = Progress { epoch: since / batches, batch: since % batches, step, ..progress };
        let pace = self.schedule.pace(if self.delays { delayed } else { progress });
        let share =
            if done < length { self.start + (1.0 - self.start) * done as f64 / length as f64 } else { 1.0 };
        Pace { rate: pace.rate * share, ..pace }
    }
}
