use std::path::{Path, PathBuf};
use std::str::FromStr;

use fatwood_datasets::Loader;
use fatwood_trainer::{Adam, AdamW, Annealing, Constant, Cosine, Model, OneCycle, Sgd, Trainer};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

/// What to train, on what, and how. Start from [`Training::new`], whose defaults suit small images, and set fields.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Training {
    /// The name of an [`Architecture`](fatwood_models::Architecture).
    pub model: String,
    /// A dataset's name or path. Bytes are divided by 255, and floats are used as they are. If it has a test split,
    /// that is scored once, at the end.
    #[serde(serialize_with = "lossy")]
    pub data: PathBuf,
    /// Finds and downloads the data.
    #[serde(skip)]
    pub loader: Loader,
    /// The run folder. By default it is a new one in `runs`, named after the model and the data.
    #[serde(skip)]
    pub out: Option<PathBuf>,
    /// Whether to replace a run that is already in `out`.
    #[serde(skip)]
    pub overwrite: bool,
    /// A file of first weights, which also decides the number of classes. By default they are random.
    #[serde(serialize_with = "lossy_if_any")]
    pub init: Option<PathBuf>,
    /// AdamW by default.
    pub optimizer: OptimizerKind,
    /// The learning rate, or the schedule's peak. The default is 0.005, or 0.05 for SGD.
    pub lr: Option<f64>,
    /// By default one cycle or, if `lr` is set, constant.
    pub schedule: Option<ScheduleKind>,
    /// SGD's momentum. By default it is 0, unless the schedule is one cycle, which then moves it.
    pub momentum: Option<f64>,
    /// Whether SGD uses Nesterov's momentum.
    pub nesterov: bool,
    /// By default PyTorch's: 0.01 for AdamW, and otherwise 0.
    pub weight_decay: Option<f64>,
    /// 128 by default.
    pub batch_size: usize,
    /// 3 by default.
    pub epochs: usize,
    /// Whether each epoch has a new random order, as by default.
    pub shuffle: bool,
    /// Decides the first weights and the order. The same seed gives the same bytes on any number of threads.
    pub seed: u64,
    /// All cores by default.
    #[serde(skip)]
    pub threads: Option<usize>,
}

/// JSON cannot hold a path that is not UTF-8, and such a path is no reason to refuse a run.
fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(serializer)
}

fn lossy_if_any<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

/// The optimizers of a [`Training`]; parsed from `sgd`, `adam` or `adamw`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OptimizerKind {
    /// [`Sgd`].
    Sgd,
    /// [`Adam`].
    Adam,
    /// [`AdamW`].
    AdamW,
}

/// The schedules of a [`Training`]; parsed from `constant`, `annealing`, `cosine` or `one-cycle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ScheduleKind {
    /// [`Constant`].
    Constant,
    /// [`Annealing`] that halves the rate four times over the run.
    Annealing,
    /// [`Cosine`] over the run.
    Cosine,
    /// [`OneCycle`] over the run.
    OneCycle,
}

fn parse<T: for<'de> Deserialize<'de>>(name: &str) -> Result<T, Error> {
    T::deserialize(name.to_lowercase().into_deserializer())
        .map_err(|error: serde::de::value::Error| ErrorKind::Setting.because(error))
}

impl FromStr for OptimizerKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        parse(name)
    }
}

impl FromStr for ScheduleKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        parse(name)
    }
}

impl Training {
    /// Trains `model` on `data` with the default of every other field.
    pub fn new(model: impl Into<String>, data: impl Into<PathBuf>) -> Self {
        Self {
            model: model.into(),
            data: data.into(),
            loader: Loader::new(),
            out: None,
            overwrite: false,
            init: None,
            optimizer: OptimizerKind::AdamW,
            lr: None,
            schedule: None,
            momentum: None,
            nesterov: false,
            weight_decay: None,
            batch_size: 128,
            epochs: 3,
            shuffle: true,
            seed: 0,
            threads: None,
        }
    }

    /// Checks what the trainer does not, and fills in the defaults that depend on other fields.
    pub(crate) fn resolved(&self) -> Result<Self, Error> {
        let sgd = self.optimizer == OptimizerKind::Sgd;
        if self.epochs == 0 {
            return Err(ErrorKind::Setting.because("the number of epochs must be at least 1"));
        }
        if !sgd && (self.momentum.is_some() || self.nesterov) {
            return Err(ErrorKind::Setting.because("momentum is a setting of the optimizer `sgd` alone"));
        }
        let schedule = if self.lr.is_some() { ScheduleKind::Constant } else { ScheduleKind::OneCycle };
        let weight_decay = if self.optimizer == OptimizerKind::AdamW { 0.01 } else { 0.0 };
        Ok(Self {
            lr: self.lr.or(Some(if sgd { 0.05 } else { 0.005 })),
            schedule: self.schedule.or(Some(schedule)),
            weight_decay: self.weight_decay.or(Some(weight_decay)),
            ..self.clone()
        })
    }

    /// The loop for settings that are [resolved](Self::resolved).
    pub(crate) fn trainer<M: Model>(&self, model: M) -> Trainer<M> {
        let [rate, momentum, decay] =
            [self.lr, self.momentum, self.weight_decay].map(Option::unwrap_or_default);
        let trainer = Trainer::new(model).batch_size(self.batch_size).shuffle(self.shuffle).seed(self.seed);
        let trainer = match self.optimizer {
            OptimizerKind::Sgd => {
                trainer.optimizer(Sgd::new().momentum(momentum).nesterov(self.nesterov).weight_decay(decay))
            }
            OptimizerKind::Adam => trainer.optimizer(Adam::new().weight_decay(decay)),
            OptimizerKind::AdamW => trainer.optimizer(AdamW::new().weight_decay(decay)),
        };
        match self.schedule {
            None | Some(ScheduleKind::Constant) => trainer.schedule(Constant(rate)),
            Some(ScheduleKind::Annealing) => trainer.schedule(Annealing::new(rate, self.epochs as f64 / 4.0)),
            Some(ScheduleKind::Cosine) => trainer.schedule(Cosine::new(rate, self.epochs)),
            Some(ScheduleKind::OneCycle) => {
                trainer.schedule(OneCycle::new(rate, self.epochs).cycle_momentum(self.momentum.is_none()))
            }
        }
    }
}
