use crate::{Error, ErrorKind, Progress};

/// How a model did on some samples: means over them, taken before any update that they led to.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The loss that is minimised, without the penalty.
    pub loss: f64,
    /// The trainer's [metric](crate::Trainer::metric); the loss again if it has none.
    pub metric: f64,
}

impl Score {
    /// A score for a [`Ritual`](crate::Ritual) to report.
    pub fn new(loss: f64, metric: f64) -> Self {
        Self { loss, metric }
    }

    pub(crate) fn check(self) -> Result<Self, Error> {
        finite("loss", self.loss)?;
        finite("metric", self.metric)?;
        Ok(self)
    }
}

pub(crate) fn finite(name: &str, value: f64) -> Result<f64, Error> {
    if value.is_finite() {
        return Ok(value);
    }
    let hint = "either the data is not finite, or training diverged and needs a lower learning rate";
    Err(Error::new(ErrorKind::NotFinite, format!("the {name} is {value}: {hint}")))
}

/// One finished training batch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// Where the run stood when the batch began.
    pub progress: Progress,
    /// The batch's number of samples.
    pub samples: usize,
    /// The learning rate of its update.
    pub rate: f64,
    /// Its loss, before the update.
    pub loss: f64,
    /// Its metric, before the update.
    pub metric: f64,
    /// The regularizers' penalty, before the update.
    pub penalty: f64,
    /// Whether the update followed this batch. If not, its gradient waits for the rest of its
    /// [group](crate::Trainer::accumulate).
    pub updated: bool,
    /// The gradient's Euclidean norm before it was [clipped](crate::Trainer::clip), if the trainer clips and updated.
    pub gradient_norm: Option<f64>,
}

/// An epoch's means, in which every sample counts the same whatever its batch's size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The number of samples.
    pub samples: usize,
    /// The loss that is minimised, without the penalty.
    pub loss: f64,
    /// The trainer's [metric](crate::Trainer::metric); the loss again if it has none.
    pub metric: f64,
    /// The regularizers' penalty.
    pub penalty: f64,
}

impl Summary {
    /// Means that were measured elsewhere or read from a file, with no penalty.
    pub fn new(samples: usize, loss: f64, metric: f64) -> Self {
        Self { samples, loss, metric, penalty: 0.0 }
    }

    /// Adds a batch to what are sums until [`Summary::into_means`].
    pub(crate) fn add(&mut self, samples: usize, score: Score, penalty: f64) {
        self.samples += samples;
        self.loss += score.loss * samples as f64;
        self.metric += score.metric * samples as f64;
        self.penalty += penalty * samples as f64;
    }

    pub(crate) fn into_means(self) -> Self {
        let [loss, metric, penalty] =
            [self.loss, self.metric, self.penalty].map(|sum| sum / self.samples.max(1) as f64);
        Self { loss, metric, penalty, ..self }
    }
}

/// One finished epoch of [`Trainer::fit`](crate::Trainer::fit).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// Its number, from 0.
    pub index: usize,
    /// The means over its training batches.
    pub train: Summary,
    /// The score on the validation samples after it, if there are any.
    pub validation: Option<Summary>,
}

/// Scores added up in such a way that it does not matter how their samples were divided.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub samples: f64,
    /// The sum of [`Loss::weight`](crate::Loss::weight).
    pub weight: f64,
    pub loss: f64,
    pub metric: f64,
}

impl Tally {
    pub(crate) fn add(&mut self, samples: usize, weight: f64, score: Score) {
        self.samples += samples as f64;
        self.weight += weight;
        self.loss += score.loss * weight;
        self.metric += score.metric * samples as f64;
    }

    /// The means. Without a metric of its own, the loss stands for it.
    pub(crate) fn score(self, has_metric: bool) -> Result<Score, Error> {
        if self.samples == 0.0 {
            return Err(Error::no_samples());
        }
        let loss = if self.weight > 0.0 { self.loss / self.weight } else { 0.0 };
        Ok(Score { loss, metric: if has_metric { self.metric / self.samples } else { loss } })
    }
}
