use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::bail;
use fatwood::files::printable;

use crate::model::ModelArgs;
use crate::output;

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Args {
    /// A run folder, or any other model that `predict` takes
    #[arg(value_name = "RUN", required_unless_present = "model")]
    run: Option<PathBuf>,
    /// The file to write
    #[arg(value_name = "OUT.onnx")]
    out: PathBuf,
    /// The same as RUN
    #[arg(long)]
    model: Option<PathBuf>,
    #[command(flatten)]
    adjustments: ModelArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let Some(model) = args.run.xor(args.model) else { bail!("name the model once: as RUN, or with --model") };
    let _reserved = output::prepare(&args.out, &["onnx"], &[&model])?;
    args.adjustments.open(&model).predictor()?.export(&args.out)?;
    Ok(writeln!(stdout(), "{}", printable(args.out.display()))?)
}
