use std::io::{Write, stdout};
use std::path::PathBuf;

use fatwood::weights;

use crate::output::prepare;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List a file's tensors, numbers and strings, without running anything in it
    Info {
        /// A .pth or safetensors file, or the index of several
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write a file's tensors as safetensors, joining nested keys with dots
    Convert {
        /// A .pth or safetensors file, or the index of several
        input: PathBuf,
        /// The .safetensors file to write
        output: PathBuf,
    },
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Info { file, json: true } => writeln!(stdout(), "{}", weights::info(file)?.to_json())?,
        Command::Info { file, .. } => writeln!(stdout(), "{}", weights::info(file)?)?,
        Command::Convert { input, output } => {
            let _reserved = prepare(&output, &["safetensors", "sft"], &[&input])?;
            weights::convert(input, output)?;
        }
    }
    Ok(())
}
