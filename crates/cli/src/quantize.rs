use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use fatwood::files::printable;
use fatwood::models::{Inputs, Quantization, QuantizeOptions};
use fatwood::nn::Cpu;
use serde_json::json;

use crate::model::ModelArgs;
use crate::{output, terminal};

/// On fewer pictures, one of them moves the agreement by more than 2 points.
const ENOUGH_TO_CHECK: usize = 50;
/// The most layers that a line names.
const NAMED: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or any other model that `predict` takes
    #[arg(long)]
    model: PathBuf,
    /// Pictures like those that the model will see: folders, images or videos, with no need of labels
    #[arg(long, required = true, num_args = 1.., value_name = "PICTURES")]
    data: Vec<PathBuf>,
    /// The file to write
    #[arg(long, value_name = "OUT.onnx")]
    out: PathBuf,
    /// Take at most N pictures: half to calibrate on, and half to check
    #[arg(long, value_name = "N", default_value_t = QuantizeOptions::default().pictures)]
    pictures: usize,
    /// Leave layers in floats until this share of pictures keeps its best class; 0 quantizes all
    #[arg(long, value_name = "SHARE", default_value_t = QuantizeOptions::default().agreement)]
    agreement: f64,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Threads to compute on [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    adjustments: ModelArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let read: Vec<_> = args.data.iter().chain([&args.model]).collect();
    let _reserved = output::prepare(&args.out, &["onnx"], &read)?;
    let cpu = args.threads.map_or_else(Cpu::new, |threads| Cpu::with_threads(threads.get()));
    let model = args.adjustments.open(&args.model).build()?.with_cpu(cpu);
    let mut options = QuantizeOptions::default();
    options.pictures = args.pictures;
    options.agreement = args.agreement;
    let outcome = model.quantize(&Inputs::new(&args.data), &args.out, &options)?;

    let mut out = stdout().lock();
    if args.json {
        writeln!(out, "{}", as_json(&outcome, &args))?;
    } else {
        writeln!(out, "{}\n{}\n{}", printable(args.out.display()), layers(&outcome), comparison(&outcome))?;
    }
    if !outcome.is_close {
        terminal::note(
            "warning: that is short of the agreement that was asked for: score the file with `fatwood eval` before you \
             use it, or keep the model in floats",
        );
    }
    if outcome.checked < ENOUGH_TO_CHECK {
        terminal::note(format!("warning: {} pictures say little; give some hundreds", outcome.checked));
    }
    Ok(())
}

fn as_json(outcome: &Quantization, args: &Args) -> serde_json::Value {
    json!({
        "out": args.out.to_string_lossy(),
        "quantized": outcome.quantized,
        "left_in_floats": outcome.left_in_floats,
        "share": outcome.share,
        "calibrated": outcome.calibrated,
        "checked": outcome.checked,
        "agreement": outcome.agreement,
        "similarity": outcome.similarity,
        "is_close": outcome.is_close,
    })
}

fn layers(outcome: &Quantization) -> String {
    let Quantization { quantized, left_in_floats: left, share, .. } = outcome;
    let all = quantized + left.len();
    let line = format!(
        "{quantized} of {all} layers are in int8, with {:.0}% of their multiplications",
        100.0 * share
    );
    let names = printable(left[..left.len().min(NAMED)].join(", ")).to_string();
    match left.len() {
        0 => line,
        1..=NAMED => format!("{line}; in floats: {names}"),
        count => format!("{line}; in floats: {names} and {} more", count - NAMED),
    }
}

fn comparison(outcome: &Quantization) -> String {
    let Quantization { agreement, similarity, checked, .. } = outcome;
    let classes = agreement.map(|share| format!("the same best class for {:.1}%, and ", 100.0 * share));
    let classes = classes.unwrap_or_default();
    format!(
        "agreement with f32 on {checked} pictures that it was not calibrated on: {classes}a cosine of {similarity:.4}"
    )
}
