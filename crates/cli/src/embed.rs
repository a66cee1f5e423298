use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use anyhow::ensure;
use fatwood::models::{Embeddings, Open, read_lines, to_unit_length};
use fatwood::nn::Device;
use serde_json::{Value, json};

use crate::compute::ComputeArgs;
use crate::inputs::InputArgs;
use crate::model::ModelArgs;
use crate::{output, terminal};

#[derive(clap::Args)]
#[command(mut_arg("inputs", |arg| arg.required_unless_present_any(["text", "texts"])))]
pub(crate) struct Args {
    /// A backbone, or any model that `predict` takes
    #[arg(long)]
    model: PathBuf,
    #[command(flatten)]
    inputs: InputArgs,
    /// With CLIP or SigLIP, add a row for these words, after those of any pictures; may be repeated
    #[arg(long, value_name = "WORDS")]
    text: Vec<String>,
    /// The same for each line of this file
    #[arg(long, value_name = "FILE")]
    texts: Vec<PathBuf>,
    /// The array to write, with a row for each picture or text
    #[arg(long, value_name = "FILE.npy")]
    out: PathBuf,
    /// Scale each row to unit length, so that the product of two is their cosine
    #[arg(long, alias = "normalize")]
    unit: bool,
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
    let mut texts = args.text.clone();
    for file in &args.texts {
        let lines = read_lines(file)?;
        ensure!(!lines.is_empty(), "{}: it is empty", file.display());
        texts.extend(lines);
    }
    let model = args.adjustments.open(&args.model);
    let device = args.compute.open()?;
    // The texts go first, so that a model that reads none is refused at once.
    let reader = (!texts.is_empty())
        .then(|| model.text_embedder())
        .transpose()?
        .map(|it| it.with_device(device.clone()));
    let of_texts = reader.as_ref().map(|reader| reader.embed(&texts)).transpose()?;

    let mut embeddings = pictures(&args, &model, device)?;
    let mut lines: Vec<_> = embeddings.origins.iter().map(line).collect();
    if let Some((reader, features)) = reader.zip(of_texts) {
        match lines.is_empty() {
            true => embeddings.features = features,
            false => embeddings.features.append(fatwood::ndarray::Axis(0), features.view())?,
        }
        for text in &texts {
            lines.push(json!({"text": text, "tokens": reader.tokens(text)?}));
        }
    }
    if args.unit {
        to_unit_length(&mut embeddings.features);
    }
    embeddings.save(&args.out)?;

    let mut out = BufWriter::new(stdout().lock());
    for (row, mut line) in lines.into_iter().enumerate() {
        line["row"] = row.into();
        writeln!(out, "{line}")?;
    }
    Ok(out.flush()?)
}

fn pictures(args: &Args, model: &Open, device: Device) -> anyhow::Result<Embeddings> {
    if args.inputs.named().is_empty() {
        return Ok(Embeddings::default());
    }
    let embedder = model.embedder(args.image_size)?.with_device(device);
    let embeddings = embedder.embed_all_with(&args.inputs.inputs(), |picture| match picture {
        Err(error) if args.skip_bad => {
            terminal::error(error);
            Ok(())
        }
        picture => picture.map(drop),
    })?;
    ensure!(!embeddings.origins.is_empty(), "no input could be read");
    Ok(embeddings)
}

fn line(origin: &fatwood::models::Origin) -> Value {
    let mut line = json!({"input": origin.path.to_string_lossy(), "frame": origin.frame});
    origin.seconds.into_iter().for_each(|seconds| line["time"] = seconds.into());
    line
}
