use std::f64::consts::PI;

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
    fn pace(&self, progress: Progress) -> Pace {
        Pace::new(self.rate * (-progress.epochs() / self.half_life).exp2())
    }
}

/// Half a cosine wave from `from` to `to` as `fraction` goes from 0 to 1, and `to` after that.
fn cosine(from: f64, to: f64, fraction: f64) -> f64 {
    to + (from - to) * (1.0 + (PI * fraction.min(1.0)).cos()) / 2.0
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
    fn pace(&self, progress: Progress) -> Pace {
        Pace::new(cosine(self.rate, self.floor, progress.epochs() / self.epochs as f64))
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
    fn pace(&self, progress: Progress) -> Pace {
        let Progress { epoch, batch, batches, .. } = progress;
        let (step, steps) =
            (epoch as f64 * batches as f64 + batch as f64, self.epochs as f64 * batches as f64);
        let (top, end, first) = (self.rise * steps - 1.0, steps - 1.0, self.peak / 25.0);
        let (rates, momenta, fraction) = match step <= top {
            true => ((first, self.peak), (0.95, 0.85), step / top),
            false => ((self.peak, first / 1e4), (0.85, 0.95), (step - top) / (end - top)),
        };
        let [rate, momentum] = [rates, momenta].map(|(from, to)| cosine(from, to, fraction));
        Pace { rate, momentum: self.cycle_momentum.then_some(momentum) }
    }
}
