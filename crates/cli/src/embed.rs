use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::ensure;
use serde_json::json;

use crate::compute::ComputeArgs;
use crate::inputs::InputArgs;
use crate::model::ModelArgs;
use crate::{output, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A backbone, or any model that `predict` takes
    #[arg(long)]
    model: PathBuf,
    #[command(flatten)]
    inputs: InputArgs,
    /// The array to write, with a row for each picture
    #[arg(long, value_name = "FILE.npy")]
    out: PathBuf,
    /// Show the network squares of this side [default: the model's]
    #[arg(long, value_name = "N")]
    image_size: Option<usize>,
    /// Name inputs that cannot be read and go on, instead of stopping
    #[arg(long)]
    skip_bad: bool,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    adjustments: ModelArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let is_npy = args.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    ensure!(is_npy && !args.out.is_dir(), "--out must name a .npy file, not {}", args.out.display());
    let _reserved = output::prepare(&args.out, &["npy"], &args.inputs.named())?;
    let embedder =
        args.adjustments.open(&args.model).embedder(args.image_size)?.with_device(args.compute.open()?);
    let embeddings = embedder.embed_all_with(&args.inputs.inputs(), |picture| match picture {
        Err(error) if args.skip_bad => {
            terminal::error(error);
            Ok(())
        }
        picture => picture.map(drop),
    })?;
    ensure!(!embeddings.origins.is_empty(), "no input could be read");
    embeddings.save(&args.out)?;

    let mut out = stdout().lock();
    for (row, origin) in embeddings.origins.iter().enumerate() {
        let mut line = json!({"row": row, "input": origin.path.to_string_lossy(), "frame": origin.frame});
        origin.seconds.into_iter().for_each(|seconds| line["time"] = seconds.into());
        writeln!(out, "{line}")?;
    }
    Ok(())
}
