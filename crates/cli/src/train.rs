use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use fatwood::runs::{Event, OptimizerKind, ScheduleKind, Training};
use fatwood::trainer::Progress;

use crate::data::LoaderArgs;
use crate::terminal;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Args {
    /// mlp, convnet, resnet18, resnet34, resnet50, resnet101 or resnet152
    #[arg(long)]
    model: String,
    /// mnist, fashion-mnist, kmnist, an .npz file, or IDX files
    #[arg(long, value_name = "NAME_OR_PATH")]
    data: PathBuf,
    /// The run folder [default: a new one in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace a run that is already in the folder
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Start from these weights (.safetensors or .pth), which also set the number of classes
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// sgd, adam or adamw [default: adamw]
    #[arg(long)]
    optimizer: Option<OptimizerKind>,
    /// The learning rate, or the schedule's peak [default: 0.005; for sgd 0.05]
    #[arg(long)]
    lr: Option<f64>,
    /// constant, annealing, cosine or one-cycle [default: one-cycle; with --lr, constant]
    #[arg(long)]
    schedule: Option<ScheduleKind>,
    /// The momentum of sgd [default: 0, or as one-cycle moves it]
    #[arg(long)]
    momentum: Option<f64>,
    /// Use Nesterov's momentum in sgd
    #[arg(long)]
    nesterov: bool,
    /// The strength of weight decay [default: 0; for adamw 0.01]
    #[arg(long)]
    weight_decay: Option<f64>,
    /// Samples in a step [default: 128]
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// Passes over the data [default: 3]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// Take the samples in the file's order
    #[arg(long)]
    no_shuffle: bool,
    /// Decides the first weights and the order [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Threads to compute on [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Where to compute
    #[arg(long, value_parser = ["cpu"], default_value = "cpu")]
    device: String,
    #[command(flatten)]
    loader: LoaderArgs,
}

impl From<Args> for Training {
    fn from(args: Args) -> Self {
        let mut training = Self::new(args.model, args.data);
        training.loader = args.loader.loader();
        training.out = args.out;
        training.overwrite = args.overwrite;
        training.init = args.init;
        training.optimizer = args.optimizer.unwrap_or(training.optimizer);
        training.lr = args.lr;
        training.schedule = args.schedule;
        training.momentum = args.momentum;
        training.nesterov = args.nesterov;
        training.weight_decay = args.weight_decay;
        training.batch_size = args.batch_size.unwrap_or(training.batch_size);
        training.epochs = args.epochs.unwrap_or(training.epochs);
        training.shuffle = !args.no_shuffle;
        training.seed = args.seed.unwrap_or(training.seed);
        training.threads = args.threads.map(NonZeroUsize::get);
        training
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let (training, bar) = (Training::from(args), terminal::bar("{prefix} [{wide_bar}] {msg} {eta:>3} left"));
    let (epochs, mut epoch, mut began) = (training.epochs, 0, Instant::now());
    // A batch's loss is too jumpy to read, so the bar shows a running mean.
    let (mut loss, mut samples) = (0.0, 0);
    let outcome = training.run_with(|event| match event {
        Event::Step(step) => {
            let Progress { batch, batches, step: done, .. } = step.progress;
            if done == 0 {
                began = Instant::now();
                bar.set_length((batches as u64).saturating_mul(epochs as u64));
                bar.reset_eta();
            } else {
                samples += step.samples;
            }
            if batch == 0 {
                epoch += 1;
                bar.set_prefix(format!("epoch {epoch}/{epochs}"));
            }
            loss += (step.loss - loss) / (done + 1).min(50) as f64;
            if !bar.is_hidden() {
                bar.set_message(format!(
                    "loss {loss:.4}, {:.0} samples/s,",
                    samples as f64 / began.elapsed().as_secs_f64()
                ));
                bar.inc(1);
            }
        }
        Event::Epoch(summary) => bar.suspend(|| {
            let (loss, accuracy, seconds) =
                (summary.loss, 100.0 * summary.metric, began.elapsed().as_secs_f64());
            terminal::note(format_args!(
                "epoch {epoch}/{epochs}: loss {loss:.4}, accuracy {accuracy:.2}% ({seconds:.1} s)"
            ));
        }),
        _ => {}
    })?;
    drop(bar);
    if let Some(test) = outcome.test {
        writeln!(stdout(), "test accuracy: {:.2}% of {} samples", 100.0 * test.metric, test.samples)?;
    }
    Ok(writeln!(stdout(), "weights: {}", outcome.weights.display())?)
}
