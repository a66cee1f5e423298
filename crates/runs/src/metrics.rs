//! The lines of `metrics.jsonl`. They hold no times, so the same run always writes the same bytes.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::Path;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::error::{Error, ErrorKind};
use crate::{Measure, Score};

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
    /// The number of that score by which the run's best epoch is chosen.
    pub keep_by: Measure,
}

impl Epoch {
    /// Whether it validated with a better score than `other`, or the same and a lower loss.
    pub(crate) fn beats(&self, other: Option<&Self>) -> bool {
        let merit = |score: Score| score.get(self.keep_by).filter(|_| self.keep_by != Measure::Loss);
        let rank = |epoch: &Self| epoch.validation.map(|score| (merit(score), -score.loss));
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
        validation: Option<Prefixed<false>>,
        /// Unless it is the accuracy.
        #[serde(skip_serializing_if = "Option::is_none")]
        keep_by: Option<Measure>,
    },
    Calibration {
        temperature: f64,
    },
    Test(Prefixed<true>),
}

/// A score whose keys start with `test_`, or else with `val_`.
pub(crate) struct Prefixed<const IS_TEST: bool>(Score);

impl<const IS_TEST: bool> Prefixed<IS_TEST> {
    fn key(name: impl std::fmt::Display) -> String {
        format!("{}_{name}", if IS_TEST { "test" } else { "val" })
    }
}

impl<const IS_TEST: bool> Serialize for Prefixed<IS_TEST> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(&Self::key("samples"), &self.0.samples)?;
        for (measure, value) in Measure::all().filter_map(|measure| Some((measure, self.0.get(measure)?))) {
            map.serialize_entry(&Self::key(measure), &value)?;
        }
        map.end()
    }
}

impl<'de, const IS_TEST: bool> Deserialize<'de> for Prefixed<IS_TEST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = BTreeMap::<String, Value>::deserialize(deserializer)?;
        let samples = values.get(&Self::key("samples")).and_then(Value::as_u64);
        let value = |measure| values.get(&Self::key(measure))?.as_f64();
        let score = samples.and_then(|samples| Score::collect(samples as usize, value));
        score.map(Self).ok_or_else(|| de::Error::custom("there is no score"))
    }
}

impl Line {
    pub(crate) fn step(step: &fatwood_trainer::Step) -> Self {
        let epoch = step.progress.epoch + 1;
        let number = step.progress.step + 1;
        Self::Step(Step { epoch, step: number, loss: step.loss, accuracy: step.metric, lr: step.rate })
    }

    pub(crate) fn epoch(&Epoch { number, train, validation, keep_by }: &Epoch) -> Self {
        Self::Epoch {
            epoch: number,
            train_samples: train.samples,
            train_loss: train.loss,
            train_accuracy: train.accuracy,
            validation: validation.map(Prefixed),
            keep_by: Some(keep_by).filter(|&measure| measure != Measure::Accuracy),
        }
    }

    pub(crate) fn test(score: Score) -> Self {
        Self::Test(Prefixed(score))
    }
}

/// All that a `metrics.jsonl` says.
#[derive(Default)]
pub(crate) struct History {
    pub steps: Vec<Step>,
    pub epochs: Vec<Epoch>,
    /// What the kept weights' last layer was divided by.
    pub temperature: Option<f64>,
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
        match line {
            Line::Step(step) => self.steps.push(step),
            Line::Epoch { epoch, train_samples, train_loss, train_accuracy, validation, keep_by } => {
                self.epochs.push(Epoch {
                    number: epoch,
                    train: Score::new(train_samples, train_loss, train_accuracy),
                    validation: validation.map(|score| score.0),
                    keep_by: keep_by.unwrap_or_default(),
                });
            }
            Line::Calibration { temperature } => self.temperature = Some(temperature),
            Line::Test(score) => self.test = Some(score.0),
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
