//! The lines of `metrics.jsonl`. They hold no times, so the same run always writes the same bytes.

use std::io::{BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

/// How a model did on some samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Score {
    /// The number of samples.
    pub samples: usize,
    /// The mean loss. Outside training it is the [plain one](fatwood_models::Problem::loss), with no smoothing or class weights.
    pub loss: f64,
    /// The share of samples that got their own label, from 0 to 1.
    pub accuracy: f64,
}

/// A finished epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// Counted from 1.
    pub number: usize,
    /// The means over its batches, each taken before its update.
    pub train: Score,
    /// The score of the weights that it ended with, if they were validated.
    pub validation: Option<Score>,
}

impl Epoch {
    /// Whether it validated with a higher accuracy than `other`, or the same and a lower loss.
    pub(crate) fn beats(&self, other: Option<&Self>) -> bool {
        let rank = |epoch: &Self| epoch.validation.map(|score| (score.accuracy, -score.loss));
        rank(self) > other.and_then(rank)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Step {
    pub epoch: usize,
    pub step: u64,
    pub loss: f64,
    pub accuracy: f64,
    pub lr: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Line {
    Step(Step),
    Epoch {
        epoch: usize,
        train_samples: usize,
        train_loss: f64,
        train_accuracy: f64,
        #[serde(flatten)]
        validation: Option<Validation>,
    },
    Test {
        test_samples: usize,
        test_loss: f64,
        test_accuracy: f64,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Validation {
    val_samples: usize,
    val_loss: f64,
    val_accuracy: f64,
}

impl Line {
    pub(crate) fn step(step: &fatwood_trainer::Step) -> Self {
        let (epoch, number) = (step.progress.epoch + 1, step.progress.step + 1);
        Self::Step(Step { epoch, step: number, loss: step.loss, accuracy: step.metric, lr: step.rate })
    }

    pub(crate) fn epoch(&Epoch { number, train, validation }: &Epoch) -> Self {
        Self::Epoch {
            epoch: number,
            train_samples: train.samples,
            train_loss: train.loss,
            train_accuracy: train.accuracy,
            validation: validation.map(|Score { samples, loss, accuracy }| Validation {
                val_samples: samples,
                val_loss: loss,
                val_accuracy: accuracy,
            }),
        }
    }

    pub(crate) fn test(Score { samples, loss, accuracy }: Score) -> Self {
        Self::Test { test_samples: samples, test_loss: loss, test_accuracy: accuracy }
    }
}

/// All that a `metrics.jsonl` says.
#[derive(Default)]
pub(crate) struct History {
    pub steps: Vec<Step>,
    pub epochs: Vec<Epoch>,
    pub test: Option<Score>,
}

impl History {
    /// Reads the first `length` bytes.
    pub(crate) fn read(path: &Path, length: u64) -> Result<Self, Error> {
        let file = fatwood_files::open(path).map_err(|error| ErrorKind::Folder.at(path, error))?;
        let mut history = Self::default();
        for line in serde_json::Deserializer::from_reader(BufReader::new(file.take(length))).into_iter() {
            history.add(line.map_err(|error| ErrorKind::Folder.at(path, error))?);
        }
        Ok(history)
    }

    pub(crate) fn add(&mut self, line: Line) {
        let score = |samples, loss, accuracy| Score { samples, loss, accuracy };
        match line {
            Line::Step(step) => self.steps.push(step),
            Line::Epoch { epoch, train_samples, train_loss, train_accuracy, validation } => {
                self.epochs.push(Epoch {
                    number: epoch,
                    train: score(train_samples, train_loss, train_accuracy),
                    validation: validation.map(|val| score(val.val_samples, val.val_loss, val.val_accuracy)),
                });
            }
            Line::Test { test_samples, test_loss, test_accuracy } => {
                self.test = Some(score(test_samples, test_loss, test_accuracy));
            }
        }
    }

    /// The epoch that validated best, if any was validated.
    pub(crate) fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().fold(None, |best, epoch| if epoch.beats(best) { Some(epoch) } else { best })
    }

    /// The epoch whose weights a run keeps: the best, or the last if none was validated.
    pub(crate) fn kept(&self) -> Option<&Epoch> {
        self.best().or(self.epochs.last())
    }
}
