use std::io::{Write, stdout};
use std::path::PathBuf;

use fatwood::files::printable;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, hf:owner/name[@revision], or a folder that timm or transformers saved
    #[arg(value_name = "RUN")]
    model: PathBuf,
    /// The file to write
    #[arg(value_name = "OUT.onnx")]
    out: PathBuf,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let _reserved = output::prepare(&args.out, &["onnx"], &[&args.model])?;
    fatwood::runs::export(args.model, &args.out, &crate::hub::for_models())?;
    Ok(writeln!(stdout(), "{}", printable(args.out.display()))?)
}
