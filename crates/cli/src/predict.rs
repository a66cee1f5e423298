use std::borrow::Cow;
use std::io::{self, Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use fatwood::models::{Guess, Inputs, Origin, Problem};

use crate::compute::ComputeArgs;
use crate::model::ModelArgs;
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// hf:owner/name[@revision], a run folder, a folder that timm or transformers saved, an ONNX file, or an architecture with --weights
    #[arg(long)]
    model: PathBuf,
    /// Images, videos, or folders of images
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print a line of JSON for each picture
    #[arg(long)]
    json: bool,
    /// Show so many classes
    #[arg(long, value_name = "N", default_value = "5")]
    top: NonZeroUsize,
    /// Label only every Nth frame of the videos or, if there are none, of the folders
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// At the end, show where the network's time went, layer by layer
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    adjustments: ModelArgs,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    input: Cow<'a, str>,
    frame: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<f64>,
    top: &'a [Guess],
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let classifier = args.adjustments.open(&args.model).build()?.with_cpu(args.compute.cpu()?);
    let (mut labelled, mut failed, mut printed) = (0, 0, Ok(()));
    let mut results = classifier.label_all(&Inputs::new(args.inputs).every(args.every)).peekable();
    while printed.is_ok()
        && let Some(result) = results.next()
    {
        match result {
            Ok((origin, prediction)) => {
                let top = prediction.top(args.top.get());
                labelled += 1;
                printed = match args.json {
                    true => print_json(&origin, &top),
                    false => print_table(&origin, &top, classifier.problem()),
                };
            }
            Err(error) if labelled + failed == 0 && results.peek().is_none() => return Err(error.into()),
            Err(error) => {
                terminal::error(error);
                failed += 1;
            }
        }
    }
    drop(results);
    if args.profile {
        terminal::profile(classifier.profile());
    }
    anyhow::ensure!(failed == 0, "not everything could be labelled: {labelled} done, {failed} failed");
    Ok(printed?)
}

fn print_json(origin: &Origin, top: &[Guess]) -> io::Result<()> {
    let line = Line { input: origin.path.to_string_lossy(), frame: origin.frame, time: origin.seconds, top };
    writeln!(stdout(), "{}", serde_json::to_string(&line)?)
}

fn print_table(origin: &Origin, top: &[Guess], problem: Problem) -> io::Result<()> {
    let mut out = stdout().lock();
    let place =
        origin.frame.zip(origin.seconds).map(|(frame, seconds)| format!(", frame {frame} at {seconds:.3} s"));
    writeln!(out, "{}{}", printable(&origin.path.to_string_lossy()), place.unwrap_or_default())?;
    top.iter()
        .try_for_each(|guess| writeln!(out, "  {}  {}", problem.format(guess.prob), printable(&guess.label)))
}
