use std::io::{self, Write, stdout};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use fatwood::datasets::Split;
use fatwood::runs::{Evaluation, Scoring};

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
    /// Print one JSON object, with the confusions and the worst mistakes
    #[arg(long)]
    json: bool,
    /// Also write a page with the confusion matrix and the worst mistakes
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Frames that stand for a video clip [default: as in the run, or 8]
    #[arg(long, value_name = "N")]
    frames: Option<NonZeroUsize>,
    /// Threads to compute on [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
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
    let mut scoring = Scoring::new(args.model, args.data);
    (scoring.split, scoring.report) = (args.split, args.report);
    [scoring.frames, scoring.threads] = [args.frames, args.threads].map(|count| count.map(NonZeroUsize::get));
    (scoring.loader, scoring.hub) = (args.loader.loader(), crate::hub::for_models());
    scoring.label_column = args.rows.label_column;
    scoring.skip_bad = args.rows.skip_bad;
    if args.adjustments.any() {
        scoring.classifier = Some(args.adjustments.open(&scoring.model).build()?);
    }
    let mut display = Display::new();
    let evaluation = scoring.run_with(|event| {
        display.show(event);
        ControlFlow::Continue(())
    })?;
    drop(display);
    if args.json {
        writeln!(stdout(), "{}", serde_json::to_string(&evaluation)?)?
    } else {
        print_table(&evaluation)?
    }
    Ok(())
}

fn print_table(Evaluation { score, classes, .. }: &Evaluation) -> io::Result<()> {
    let mut out = stdout().lock();
    writeln!(
        out,
        "accuracy: {:.2}% of {} samples, loss {:.4}",
        100.0 * score.accuracy,
        score.samples,
        score.loss
    )?;
    writeln!(out, "  samples   recall  precision  class")?;
    for class in classes.iter().filter(|class| class.samples > 0) {
        let [recall, precision] = [class.recall(), class.precision()]
            .map(|share| share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share)));
        writeln!(out, "{:9} {recall:>8} {precision:>10}  {}", class.samples, printable(&class.name))?;
    }
    Ok(())
}
