use std::io::{self, Write, stdout};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use fatwood::datasets::Split;
use fatwood::models::Predictor;
use fatwood::nn::Cpu;
use fatwood::runs::{BoxEvaluation, Evaluation, Scoring};

use crate::compute::DeviceArgs;
use crate::data::{LoaderArgs, RowArgs};
use crate::model::ModelArgs;
use crate::output;
use crate::progress::Display;
use crate::terminal::printable;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run folder, or any model that `predict` takes
    #[arg(long)]
    model: PathBuf,
    /// Labelled data, in any form that `train` takes; classes are matched by name
    #[arg(long, value_name = "NAME_OR_PATH")]
    data: PathBuf,
    /// train, val or test; val is also what a run held out of its own data [default: test, else val, else all of the data]
    #[arg(long)]
    split: Option<Split>,
    /// Print one JSON object, with all scores, the confusions, the worst mistakes and the likely wrong labels
    #[arg(long)]
    json: bool,
    /// Write a row for each sample, or for each box, to this file or, in place of the scores, to standard output
    #[arg(long, value_name = "FILE.csv")]
    csv: Option<Option<PathBuf>>,
    /// Also give the accuracy of the answers that are at least so sure; with several labels, give each from this probability on [default: 0.5]; for a detector, count the boxes above it
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// Write a copy of the model whose probabilities are calibrated on the data, by default on its val split
    #[arg(long, value_name = "NEW_DIR_OR_ONNX")]
    calibrate: Option<PathBuf>,
    /// Also write a page with the scores, the worst mistakes with where the model looked, and likely wrong labels
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Frames that stand for a video clip [default: as in the run, or 8]
    #[arg(long, value_name = "N")]
    frames: Option<NonZeroUsize>,
    /// Threads to compute on [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    place: DeviceArgs,
    #[command(flatten)]
    adjustments: ModelArgs,
    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    loader: LoaderArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let _reserved = args
        .report
        .as_ref()
        .map(|report| output::prepare(report, &["html", "htm"], &[&args.data]))
        .transpose()?;
    let rows_file = args.csv.clone().flatten();
    let prints_rows = args.csv == Some(None);
    anyhow::ensure!(!(prints_rows && args.json), "with --json, give --csv a file to write");
    let _reserved =
        rows_file.as_ref().map(|file| output::prepare(file, &["csv"], &[&args.data])).transpose()?;
    let mut scoring = Scoring::new(args.model, args.data);
    (scoring.split, scoring.report) = (args.split, args.report);
    [scoring.frames, scoring.threads] = [args.frames, args.threads].map(|count| count.map(NonZeroUsize::get));
    scoring.loader = args.loader.loader();
    if let Some(boxes) = args.rows.boxes {
        scoring.loader = scoring.loader.boxes(boxes);
    }
    scoring.hub = crate::hub::for_models();
    scoring.label_column = args.rows.label_column;
    scoring.multi_label = args.rows.multi_label;
    scoring.threshold = args.threshold;
    scoring.calibrate = args.calibrate;
    scoring.device = args.place.device.unwrap_or_default();
    scoring.skip_bad = args.rows.skip_bad;
    if args.adjustments.any() {
        let cpu = scoring.threads.map_or_else(Cpu::new, Cpu::with_threads);
        match args.adjustments.open(&scoring.model).words_on(cpu.into()).predictor()? {
            Predictor::Detector(model) => scoring.detector = Some(model),
            model => scoring.classifier = Some(model.try_into()?),
        }
    }
    let mut display = Display::new();
    let evaluation = scoring.run_with(|event| {
        display.show(event);
        ControlFlow::Continue(())
    })?;
    drop(display);
    if let Some(file) = &rows_file {
        let mut rows = Vec::new();
        evaluation.write_csv(&mut rows)?;
        fatwood::files::write(file, rows).map_err(output::about(file))?;
    }
    if prints_rows {
        evaluation.write_csv(stdout().lock())?
    } else if args.json {
        writeln!(stdout(), "{}", serde_json::to_string(&evaluation)?)?
    } else if let Some(boxes) = &evaluation.boxes {
        print_boxes(&evaluation, boxes)?
    } else {
        print_table(&evaluation, args.threshold)?
    }
    Ok(())
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share))
}

fn print_boxes(evaluation: &Evaluation, boxes: &BoxEvaluation) -> io::Result<()> {
    let Evaluation { score, classes, threshold, .. } = evaluation;
    let number = |share: Option<f64>| share.map_or("-".into(), |share| format!("{share:.3}"));
    let [map, map50, map75] = [score.map, score.map50, score.map75].map(number);
    let mut out = stdout().lock();
    writeln!(out, "mAP: {map}, and {map50} at 0.5, and {map75} at 0.75, in {} pictures", score.samples)?;
    let [small, medium, large] = [score.map_small, score.map_medium, score.map_large].map(number);
    writeln!(out, "by size: {small} small, {medium} medium, {large} large")?;
    writeln!(out, "    boxes       AP   at 0.5   recall  precision  class")?;
    for class in classes.iter().filter(|class| class.samples > 0) {
        let [all, at_half] = [class.average_precision, class.average_precision50].map(number);
        let [recall, precision] = [class.recall(), class.precision()].map(percent);
        let name = printable(&class.name);
        writeln!(out, "{:9} {all:>8} {at_half:>8} {recall:>8} {precision:>10}  {name}", class.samples)?;
    }
    let threshold = threshold.unwrap_or_default();
    writeln!(
        out,
        "at a threshold of {threshold}: {} misses, {} false alarms",
        boxes.misses, boxes.false_alarms
    )
}

fn print_table(evaluation: &Evaluation, asked: Option<f64>) -> io::Result<()> {
    let Evaluation { score, classes, accuracy_interval, suspects, .. } = evaluation;
    let mut out = stdout().lock();
    writeln!(
        out,
        "accuracy: {:.2}% of {} samples, loss {:.4}",
        100.0 * score.accuracy,
        score.samples,
        score.loss
    )?;
    writeln!(out, "  samples   recall  precision       F1  class")?;
    for class in classes.iter().filter(|class| class.samples > 0) {
        let [recall, precision, f1] = [class.recall(), class.precision(), class.f1()].map(percent);
        writeln!(out, "{:9} {recall:>8} {precision:>10} {f1:>8}  {}", class.samples, printable(&class.name))?;
    }
    if let Some(threshold) = evaluation.threshold {
        writeln!(out, "a label counts from {threshold}, and a sample is right if all its labels are")?;
    }
    let [low, high] = accuracy_interval.map(|share| 100.0 * share);
    writeln!(out, "95% interval of the accuracy: {low:.2}% to {high:.2}%")?;
    for (measure, value) in score.others(classes.len()) {
        writeln!(out, "{}: {:.2}%", measure.title(), 100.0 * value)?;
    }
    write!(out, "calibration error: {:.2}%", 100.0 * evaluation.calibration_error)?;
    evaluation.temperature.iter().try_for_each(|value| write!(out, ", at a temperature of {value:.3}"))?;
    writeln!(out)?;
    let shown = asked.map_or(vec![0.5, 0.9], |asked| vec![asked]);
    for step in evaluation.coverage.iter().filter(|step| shown.contains(&step.threshold)) {
        write!(out, "at a threshold of {}: {} answered", step.threshold, percent(Some(step.coverage)))?;
        if step.accuracy.is_some() {
            write!(out, ", {} of them right", percent(step.accuracy))?;
        }
        writeln!(out)?;
    }
    if !suspects.is_empty() {
        writeln!(out, "likely wrong labels: {}; --report, --csv and --json name them", suspects.len())?;
    }
    Ok(())
}
