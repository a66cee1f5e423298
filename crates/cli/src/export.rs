use std::io::{Write, stdout};
use std::path::PathBuf;

use fatwood::hub::Hub;

use crate::terminal;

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
    fatwood::runs::export(args.model, &args.out, &Hub::new().on_progress(terminal::downloads()))?;
    Ok(writeln!(stdout(), "{}", args.out.display())?)
}
