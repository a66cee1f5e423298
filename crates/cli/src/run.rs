use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::compute::ComputeArgs;
use crate::model::WeightsArgs;
use crate::output;
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Any ONNX file, or any model that `predict` takes
    #[arg(long)]
    model: PathBuf,
    /// One array, or several under the names of the model's inputs
    #[arg(value_name = "IN.npy|IN.npz")]
    input: PathBuf,
    /// The arrays to write, under the names of the model's outputs
    #[arg(long, value_name = "OUT.npz")]
    out: PathBuf,
    /// Run the network so many times, and show the median time of one
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroUsize>,
    /// Refuse an ONNX file that fatwood's own engine cannot run whole
    #[arg(long)]
    no_fallback: bool,
    /// At the end, show where the network's time went, layer by layer
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    checkpoint: WeightsArgs,
    #[command(flatten)]
    compute: ComputeArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let _reserved = output::prepare(&args.out, &["npz"], &[&args.input, &args.model])?;
    let runner =
        args.checkpoint.open(&args.model).runner(!args.no_fallback)?.with_device(args.compute.open()?);
    let ran = runner.run_file(args.input, args.out, args.repeat.unwrap_or(NonZeroUsize::MIN))?;
    if args.profile {
        terminal::profile(ran.profile);
    }
    let mut out = stdout().lock();
    for (name, shape) in &ran.outputs {
        writeln!(out, "{} {shape:?}", printable(name))?;
    }
    if args.repeat.is_some() {
        writeln!(out, "time: {:.3} ms", 1e3 * ran.time.as_secs_f64())?;
    }
    Ok(())
}
