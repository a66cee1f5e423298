//! What a run is asked to do.

mod augment;
mod choices;
mod defaults;
mod detection;
pub(crate) mod file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use fatwood_datasets::Loader;
use fatwood_hub::Hub;
use fatwood_models::{Architecture, PreprocessChanges};
use fatwood_nn::{Cpu, Device, DeviceKind, Network, Precision};
use fatwood_trainer::{Ranks, Trainer};
use serde::{Deserialize, Serialize};

pub use self::augment::ColorJitter;
pub use self::choices::{Augmentation, ClassWeights, Freeze, OptimizerKind, ScheduleKind, Twins};
pub(crate) use self::defaults::{Conditions, FIRST_EDITION, Source};
use crate::Measure;
use crate::error::{Error, ErrorKind};

/// What to train, on what, and how. Start from [`Training::new`] and set fields; those left `None` get defaults that
/// suit the model and the data.
///
/// A *tuning* run is one whose model is pretrained or whose data is files. Any other trains a fresh network on arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Training {
    /// The name of an [`Architecture`], or a pretrained model as
    /// [`Classifier::open`](fatwood_models::Classifier::open) takes it, which gets a new head for the data's classes.
    /// An ONNX file keeps its head if that has as many.
    #[serde(serialize_with = "lossy")]
    pub model: PathBuf,
    /// A dataset's name or path. A test split is scored once, at the end, and chooses nothing.
    #[serde(serialize_with = "lossy")]
    pub data: PathBuf,
    /// Data to validate on, in place of any that `data` has or would give: its validation split, or else all of it.
    #[serde(serialize_with = "lossy_if_any")]
    pub val_data: Option<PathBuf>,
    /// The column that names each sample's group, as [`Loader::group_column`] takes it. A group is held out whole.
    pub group_column: Option<String>,
    /// Finds each sample's group in its file's name, as [`Loader::group_pattern`] does.
    pub group_pattern: Option<String>,
    /// By default copies and near copies stay together.
    pub copies: Option<Twins>,
    /// The column of a table that holds the labels, as [`Loader::label_column`] takes it.
    pub label_column: Option<String>,
    /// Whether a sample has any number of labels, as [`Loader::multi_label`] reads them. Each label then has a sigmoid
    /// of its own, and the loss is the binary cross-entropy.
    pub multi_label: bool,
    /// Whether the labels must be boxes, or must not be, as for [`Loader::boxes`]. With boxes the run trains a
    /// [detector](fatwood_models::Predictor::into_detector), and has other defaults.
    pub boxes: Option<bool>,
    /// Whether faulty rows and unreadable samples are left out and counted in the log. By default they are errors.
    pub skip_bad: bool,
    /// A [checkpoint](fatwood_models::Checkpoint) of first weights for an architecture, which is then tuned as a
    /// pretrained model is. For data without class names it also decides how many there are.
    #[serde(serialize_with = "lossy_if_any")]
    pub init: Option<PathBuf>,
    /// The prefix of the network to take, if `init` holds several.
    pub weights_prefix: Option<String>,
    /// Changes to the preprocessing of an ONNX file or an architecture. A file that holds none needs a whole one.
    pub preprocess: Option<PreprocessChanges>,
    /// What is left as it is. Nothing by default.
    pub freeze: Freeze,
    /// The side of the square that pictures are brought to. By default it is the pretrained model's or the arrays'. For a
    /// detector it is the longer side of the input.
    pub image_size: Option<usize>,
    /// With this, `image_size` is the height, and whole pictures are squashed to both.
    pub image_width: Option<usize>,
    /// How many frames stand for a video clip. 8 by default.
    pub frames: usize,
    /// By default a tuning run with no frozen part crops, and flips unless the classes are digits or letters.
    pub augment: Option<Augmentation>,
    /// The least share of a picture that a random crop keeps. By default 0.6 if `augment` crops, or 0.75 where `ema` has a
    /// default and `augment` is left open.
    pub crop_area: Option<f64>,
    /// Whether half of the pictures are mirrored top to bottom.
    pub vertical_flip: bool,
    /// The most degrees by which a picture is [turned](fatwood_datasets::Augment::rotate).
    pub rotation: Option<f64>,
    /// How much brightness, contrast, saturation and hue vary.
    pub color_jitter: Option<ColorJitter>,
    /// Whether to apply [TrivialAugment](fatwood_datasets::Augment::trivial).
    pub trivial_augment: bool,
    /// The probability that a rectangle of a picture is [erased](fatwood_datasets::Augment::erase). By default 0, or 0.25
    /// where `ema` has a default and `augment` is left open.
    pub erase: Option<f64>,
    /// The alpha of [mixup](fatwood_datasets::Augment::mixup).
    pub mixup: Option<f64>,
    /// The alpha of [CutMix](fatwood_datasets::Augment::cutmix).
    pub cutmix: Option<f64>,
    /// The decay of a [moving average](fatwood_trainer::Ema) of the weights, with its warm-up. The average is then what
    /// is validated and kept. By default 0.99 if all layers of a pretrained model learn and `lr` is left open; 0 is none.
    pub ema: Option<f64>,
    /// The share of each class to validate on, if the data has no validation split; 0 turns validation off. By default
    /// a tuning run holds out a fifth, up to about 5,000 samples, and any other run nothing.
    pub validation: Option<f64>,
    /// Validates after every so many epochs, and after the last. 1 by default.
    pub validate_every: usize,
    /// Ends the run once the best epoch lies so many epochs back. By default all epochs are run.
    pub patience: Option<usize>,
    /// The score in validation that makes an epoch the best. By default the accuracy or, with several labels or boxes, the mAP.
    pub keep_by: Option<Measure>,
    /// Whether the kept weights' last layer is scaled, so that probabilities come true in validation as often as they say.
    pub calibrate: bool,
    /// AdamW by default.
    pub optimizer: OptimizerKind,
    /// The learning rate, or the schedule's peak. The default depends on the model and the optimizer.
    pub lr: Option<f64>,
    /// How many times faster the last layer learns. By default 1, or 3 to 10 where `lr` is left to a pretrained model's default.
    pub head_lr_factor: Option<f64>,
    /// By default one cycle or, if `lr` is set, constant.
    pub schedule: Option<ScheduleKind>,
    /// The epochs in a half-life, step or cycle, for the schedules that have them. By default a quarter of the run.
    pub period: Option<f64>,
    /// Epochs over which the rate first climbs to the schedule's. 0 by default.
    pub warmup: f64,
    /// The momentum of SGD or RMSprop. By default it is 0, unless the schedule moves it.
    pub momentum: Option<f64>,
    /// Whether SGD uses Nesterov's momentum.
    pub nesterov: bool,
    /// By default PyTorch's: 0.01 for AdamW, and otherwise 0.
    pub weight_decay: Option<f64>,
    /// The share of each target that is spread over all classes. By default 0.1 when tuning all layers for one label at
    /// the default rate, and otherwise 0.
    pub label_smoothing: Option<f64>,
    /// The rate of [stochastic depth](fatwood_models::Classifier::with_stochastic_depth). By default the model's.
    pub drop_path: Option<f64>,
    /// How much each class counts in the loss. By default all count the same.
    pub class_weights: Option<ClassWeights>,
    /// Scales the gradient down to this norm where it is larger.
    pub clip_norm: Option<f64>,
    /// Updates the weights after every so many batches. 1 by default.
    pub accumulate: usize,
    /// By default about 128, or in a tuning run 32, and down to 8 for little data.
    pub batch_size: Option<usize>,
    /// By default 3. A tuning run makes it up to 15 for little data, or 30 on features that are computed once.
    pub epochs: Option<usize>,
    /// Whether each epoch has a new random order, as by default.
    pub shuffle: bool,
    /// Decides all that is random. The same seed gives the same bytes on any number of threads.
    pub seed: u64,
    /// What the factors of matrix products are rounded to. `f32` by default.
    #[serde(with = "choices::by_name")]
    pub precision: Precision,
    /// Which defaults fill in the rest: 1 for those of version 0.1.0, and 2 for today's. A run records it, so that it
    /// resumes and repeats as it began.
    pub edition: Option<u32>,

    /// An [architecture of your own](Architecture::new), which `model` names or was saved from. No file holds its layers,
    /// so a resumed run needs it again.
    #[serde(skip)]
    pub own_architecture: Option<Architecture>,
    /// The run folder. By default it is a new one in `runs`, named after the model and the data.
    #[serde(skip_serializing)]
    pub out: Option<PathBuf>,
    /// Whether to replace a run that is already in `out`.
    #[serde(skip)]
    pub overwrite: bool,
    /// Whether to go on with the run in `out`, if there is one. Its settings and data must be the same, but for
    /// `epochs` and `patience`. With more of those, even a finished run goes on, from the weights that it kept.
    #[serde(skip)]
    pub resume: bool,
    /// Whether the run that is resumed ends now, with its best weights so far.
    #[serde(skip)]
    pub finish: bool,
    /// The longest time between checkpoints. A minute by default.
    #[serde(skip)]
    pub checkpoint_every: Duration,
    /// The processes that share the run, each with the same settings. The first alone writes. By default this one.
    #[serde(skip)]
    pub ranks: Ranks,
    /// By default all cores, divided among the ranks that share them.
    #[serde(skip_serializing)]
    pub threads: Option<usize>,
    /// Where the network computes: the CPU by default. A run does not record it, and can go on anywhere.
    #[serde(skip_serializing, deserialize_with = "choices::by_name::deserialize")]
    pub device: DeviceKind,
    /// Finds and downloads the data.
    #[serde(skip)]
    pub loader: Loader,
    /// Finds and downloads the model.
    #[serde(skip)]
    pub hub: Hub,
}

/// JSON cannot hold a path that is not UTF-8, and such a path is no reason to refuse a run.
fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(serializer)
}

fn lossy_if_any<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

/// The defaults, with no model or data yet.
impl Default for Training {
    fn default() -> Self {
        Self {
            model: PathBuf::new(),
            data: PathBuf::new(),
            val_data: None,
            group_column: None,
            group_pattern: None,
            copies: None,
            label_column: None,
            multi_label: false,
            boxes: None,
            skip_bad: false,
            init: None,
            weights_prefix: None,
            preprocess: None,
            freeze: Freeze::None,
            image_size: None,
            image_width: None,
            frames: 8,
            augment: None,
            crop_area: None,
            vertical_flip: false,
            rotation: None,
            color_jitter: None,
            trivial_augment: false,
            erase: None,
            mixup: None,
            cutmix: None,
            ema: None,
            validation: None,
            validate_every: 1,
            patience: None,
            keep_by: None,
            calibrate: false,
            optimizer: OptimizerKind::AdamW,
            lr: None,
            head_lr_factor: None,
            schedule: None,
            period: None,
            warmup: 0.0,
            momentum: None,
            nesterov: false,
            weight_decay: None,
            label_smoothing: None,
            drop_path: None,
            class_weights: None,
            clip_norm: None,
            accumulate: 1,
            batch_size: None,
            epochs: None,
            shuffle: true,
            seed: 0,
            precision: Precision::F32,
            edition: None,
            ranks: Ranks::default(),
            own_architecture: None,
            out: None,
            overwrite: false,
            resume: false,
            finish: false,
            checkpoint_every: Duration::from_secs(60),
            threads: None,
            device: DeviceKind::Cpu,
            loader: Loader::new(),
            hub: Hub::new(),
        }
    }
}

impl Training {
    /// Trains `model` on `data` with the default of every other field.
    pub fn new(model: impl Into<PathBuf>, data: impl Into<PathBuf>) -> Self {
        Self { model: model.into(), data: data.into(), ..Self::default() }
    }

    /// Trains an [architecture of your own](Architecture::new) on `data`, from random weights.
    pub fn for_architecture(architecture: Architecture, data: impl Into<PathBuf>) -> Self {
        Self { own_architecture: Some(architecture), ..Self::new(architecture.name(), data) }
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| self.ranks.threads())
    }

    pub(crate) fn open_device(&self) -> Result<Device, Error> {
        let cpu = Cpu::with_threads(self.threads());
        let cpu = cpu.with_precision(self.precision).map_err(|error| ErrorKind::Setting.because(error))?;
        Device::for_rank(self.device, cpu, &self.ranks).map_err(|error| ErrorKind::Setting.because(error))
    }
}

pub(crate) type Loop<'a> = Trainer<&'a mut Network>;
