use std::io::{Write, stdout};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use fatwood::files::{check_apart, printable};
use fatwood::runs::{
    Augmentation, ClassWeights, ErrorKind, Event, Freeze, OptimizerKind, Outcome, ScheduleKind, Training,
};
use fatwood::trainer::Ranks;

use crate::compute::ComputeArgs;
use crate::data::{LoaderArgs, RowArgs};
use crate::progress::Display;
use crate::{output, signals, terminal};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Args {
    /// hf:owner/name, a model's folder or an ONNX file to fine-tune; or an architecture, such as convnet, resnet18, efficientnet_b0 or convnext_tiny
    #[arg(long, required_unless_present_any = ["config", "resume", "finish"])]
    model: Option<PathBuf>,
    /// A folder for each class, a CSV, parquet or .npz file, or a dataset's name; or boxes in COCO JSON, YOLO text or Pascal VOC, to train a detector
    #[arg(long, value_name = "NAME_OR_PATH", required_unless_present_any = ["config", "resume", "finish"])]
    data: Option<PathBuf>,
    /// The run folder [default: a new one in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Take settings from this JSON, YAML or TOML file, or from a run's run.json; flags overrule it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Go on with the run in --out, to the result that it would have had; --epochs and --patience may change, even once it is finished
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// End the stopped run in --out now, with its best weights so far
    #[arg(long, conflicts_with = "overwrite")]
    finish: bool,
    /// Replace a run that is already in the folder; a finished one waits in its replaced/ until this one ends well
    #[arg(long)]
    overwrite: bool,
    /// Fine-tune an architecture from this checkpoint (.pth, .ckpt or .safetensors), with or without its head
    #[arg(long, value_name = "FILE", alias = "weights")]
    init: Option<PathBuf>,
    /// Take the network whose keys start so, if the checkpoint has several [default: the averaged (EMA) one]
    #[arg(long, value_name = "PREFIX")]
    weights_prefix: Option<String>,
    /// backbone trains only the last layer, which is far quicker [default: none]
    #[arg(long, value_name = "PART")]
    freeze: Option<Freeze>,
    /// Passes over the data [default: 3 to 30, by the model and the data]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// Decides all that is random [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// At the end, show where the time of training went, layer by layer
    #[arg(long)]
    profile: bool,
    /// The longest time between checkpoints [default: 60]
    #[arg(long, value_name = "SECONDS")]
    checkpoint_every: Option<u64>,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    samples: SampleArgs,
    #[command(flatten)]
    splitting: crate::splitting::SplitArgs,
    #[command(flatten)]
    augment: crate::augment::AugmentArgs,
    #[command(flatten)]
    preprocess: crate::preprocess::Flags,
    #[command(flatten)]
    learning: LearningArgs,
    #[command(flatten)]
    scores: crate::scores::ScoreArgs,
    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    loader: LoaderArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Samples")]
struct SampleArgs {
    /// Bring pictures to squares of this side, or squash them to height x width; for a detector, N is the longer side [default: the model's or the arrays', or by the boxes]
    #[arg(long, value_name = "N|HxW", value_parser = crate::preprocess::parse_size)]
    image_size: Option<[usize; 2]>,
    /// Frames that stand for a video clip [default: 8]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    /// none, crop, flip or crop-flip [default: crop-flip for photos, crop for digits and letters, none for arrays or with --freeze]
    #[arg(long, value_name = "KIND")]
    augment: Option<Augmentation>,
    /// Samples in a batch [default: about 32 when tuning, else 128]
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// Take the samples in the data's order
    #[arg(long)]
    no_shuffle: bool,
    /// The share to validate on if the data has no validation split; 0 for none [default: 0.2 when tuning, else 0]
    #[arg(long, value_name = "SHARE")]
    validation: Option<f64>,
    /// Validate after every Nth epoch, and after the last [default: 1]
    #[arg(long, value_name = "N")]
    validate_every: Option<usize>,
    /// Stop once the best epoch lies so many epochs back
    #[arg(long, value_name = "N")]
    patience: Option<usize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Learning")]
struct LearningArgs {
    /// sgd, adam, amsgrad, adamw, rmsprop or adagrad [default: adamw]
    #[arg(long)]
    optimizer: Option<OptimizerKind>,
    /// The learning rate, or the schedule's peak [default: by the model and the optimizer]
    #[arg(long)]
    lr: Option<f64>,
    /// The last layer's rate is so many times --lr [default: 1; 3 to 10 for a pretrained model without --lr]
    #[arg(long, value_name = "FACTOR")]
    head_lr_factor: Option<f64>,
    /// constant, annealing, step, cosine, warm-restarts, cyclic or one-cycle [default: one-cycle; with --lr, constant]
    #[arg(long)]
    schedule: Option<ScheduleKind>,
    /// A half-life, step or cycle of the schedule [default: a quarter of the run]
    #[arg(long, value_name = "EPOCHS")]
    period: Option<f64>,
    /// Let the rate climb from 0 over this long [default: 0]
    #[arg(long, value_name = "EPOCHS")]
    warmup: Option<f64>,
    /// The momentum of sgd or rmsprop [default: 0, or as one-cycle moves sgd's]
    #[arg(long)]
    momentum: Option<f64>,
    /// Use Nesterov's momentum in sgd
    #[arg(long)]
    nesterov: bool,
    /// The strength of weight decay [default: 0; for adamw 0.01]
    #[arg(long)]
    weight_decay: Option<f64>,
    /// The share of each target to spread over all classes [default: 0.1 when tuning all layers without --lr or --multi-label, or 0]
    #[arg(long, value_name = "SHARE")]
    label_smoothing: Option<f64>,
    /// Stochastic depth in a MobileNet, EfficientNet or ConvNeXt: the last block's rate [default: the model's]
    #[arg(long, value_name = "RATE")]
    drop_path: Option<f64>,
    /// balanced, or a weight for each class between commas
    #[arg(long, value_name = "WEIGHTS")]
    class_weights: Option<ClassWeights>,
    /// Scale the gradient down to this norm where it is larger
    #[arg(long, value_name = "NORM")]
    clip_norm: Option<f64>,
    /// Update once for so many batches [default: 1]
    #[arg(long, value_name = "N")]
    accumulate: Option<usize>,
}

/// Sets each field whose flag was given.
macro_rules! overrule {
    ($training:ident, $args:expr; $($field:ident),*) => {
        $(if let Some(value) = $args.$field { $training.$field = value.into(); })*
    };
}

impl Args {
    /// The flags, over the settings of --config or of the run that is resumed.
    fn training(self) -> anyhow::Result<Training> {
        let resume = self.resume || self.finish;
        let whole = self.model.is_some() && self.data.is_some();
        let mut training = match (&self.config, &self.out) {
            (Some(file), _) => Training::from_file(file)?,
            // The command that started a run also resumes it, even if it was killed before it wrote anything.
            (None, Some(out)) if resume && (!whole || out.join("run.json").exists()) => {
                Training::resuming(out)?
            }
            (None, _) => Training::default(),
        };
        overrule!(training, self; model, data, out, init, weights_prefix, freeze, epochs, seed);
        training.preprocess = self.preprocess.changes().or(training.preprocess);
        if let Some([height, width]) = self.samples.image_size {
            training.image_size = Some(height);
            training.image_width = (width != height).then_some(width);
        }
        self.splitting.overrule(&mut training);
        self.augment.overrule(&mut training);
        overrule!(training, self.samples; frames, augment, batch_size, validation, validate_every, patience);
        overrule!(training, self.learning; optimizer, lr, head_lr_factor, schedule, period, warmup, momentum);
        overrule!(training, self.learning; weight_decay, label_smoothing, drop_path, class_weights, clip_norm, accumulate);
        if let (Some(file), Some(out)) = (&self.config, &training.out) {
            // A run's own run.json may repeat it, but settings under the name of the model's file would be lost.
            let replaced = out.join("config.json");
            check_apart(&replaced, [file]).map_err(output::about(&replaced))?;
        }
        overrule!(training, self.rows; label_column, boxes);
        self.scores.apply(&mut training);
        training.multi_label |= self.rows.multi_label;
        training.skip_bad |= self.rows.skip_bad;
        training.shuffle &= !self.samples.no_shuffle;
        training.nesterov |= self.learning.nesterov;
        training.resume = resume;
        training.finish = self.finish;
        training.overwrite = self.overwrite;
        training.threads = self.compute.threads().or(training.threads);
        overrule!(training, self.compute; precision);
        overrule!(training, self.compute.place; device);
        training.checkpoint_every =
            self.checkpoint_every.map_or(training.checkpoint_every, Duration::from_secs);
        training.loader = self.loader.loader();
        training.hub = crate::hub::for_models();
        Ok(training)
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    Ranks::run(|ranks| {
        if !ranks.is_first() {
            log::set_max_level(log::max_level().min(log::LevelFilter::Error));
        }
        let profile = args.profile;
        let mut training = args.training()?;
        training.ranks = ranks.clone();
        match (train(&training), ranks.is_first()) {
            (outcome, true) => print(&outcome?, profile),
            (Err(error), false) if error.kind() != ErrorKind::Stopped => Err(error.into()),
            // The first rank tells how the run ended.
            (_, false) => Ok(()),
        }
    })
}

fn train(training: &Training) -> Result<Outcome, fatwood::runs::Error> {
    let mut display = training.ranks.is_first().then(Display::new);
    training.run_with(|event| {
        // Until now there was nothing to save, and a download could not have looked at the flag.
        if let Event::Start(_) = event {
            signals::ask_first();
        }
        display.iter_mut().for_each(|display| display.show(event));
        if signals::asked_to_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
}

fn print(outcome: &Outcome, profile: bool) -> anyhow::Result<()> {
    if profile && outcome.profile.is_some() {
        terminal::profile(outcome.profile.clone());
    }

    let mut out = stdout().lock();
    let kept = &outcome.kept;
    if let Some(score) = kept.validation {
        let epoch = format!(", at epoch {} of {}", kept.number, outcome.epochs.len());
        writeln!(out, "validation {}", crate::scores::summary(kept, score, &epoch))?;
    }
    if let Some(score) = outcome.test {
        writeln!(out, "test {}", crate::scores::summary(kept, score, ""))?;
    }
    writeln!(out, "report: {}", printable(outcome.report.display()))?;
    Ok(writeln!(out, "weights: {}", printable(outcome.weights.display()))?)
}
