use std::io::{self, IsTerminal, Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use fatwood::files::NewFile;
use fatwood::models::{AnswerFormat, AnswerOptions, Answers, Tally};
use indicatif::ProgressBar;

use crate::compute::ComputeArgs;
use crate::inputs::InputArgs;
use crate::model::ModelArgs;
use crate::{output, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// hf:owner/name[@revision], a run folder, a folder that timm or transformers saved, an ONNX file, or an architecture with --weights
    #[arg(long)]
    model: PathBuf,
    #[command(flatten)]
    inputs: InputArgs,
    /// At the end, show where the network's time went, layer by layer
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    results: ResultArgs,
    #[command(flatten)]
    boxes: BoxArgs,
    #[command(flatten)]
    adjustments: ModelArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct ResultArgs {
    /// Give a line of JSON for each picture
    #[arg(long)]
    json: bool,
    /// Give a row of CSV for each picture, which is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Write to this file, in the format that its name says: .csv, .jsonl or .txt
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Show so many classes [default: 5; in CSV 1], or at most so many boxes [default: 300]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Say "unsure" below this probability; of several labels, give those that reach it, and of boxes those above it
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    threshold: Option<f32>,
    /// Give each input that failed a row too, with its error
    #[arg(long)]
    failed_rows: bool,
    /// Give each video one label, from the mean of its frames; implies --videos
    #[arg(long)]
    clips: bool,
    /// Also cut each video into segments of one label; implies --clips
    #[arg(long)]
    segments: bool,
    /// A shorter stretch joins its neighbour
    #[arg(long, value_name = "SECONDS", default_value = "0.5", requires = "segments")]
    min_segment: f64,
    /// Also copy each file to DIR/LABEL/; implies --clips
    #[arg(long, value_name = "DIR")]
    sort_into: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Boxes, from a detector")]
struct BoxArgs {
    /// Also draw them: to a picture, to a video, or into a folder for several inputs
    #[arg(long, value_name = "OUT")]
    draw: Option<PathBuf>,
    /// Give each object an id that holds through a video or a folder of frames
    #[arg(long)]
    track: bool,
    /// Give MOTChallenge's text format; implies --track
    #[arg(long, conflicts_with_all = ["json", "csv", "failed_rows"])]
    mot: bool,
    /// Of two boxes of a class whose intersection over union is larger, keep the likelier [default: the model's]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true)]
    iou: Option<f32>,
}

impl ResultArgs {
    fn options(&self, boxes: &BoxArgs) -> AnswerOptions {
        let mut options = AnswerOptions::default();
        options.draw = boxes.draw.clone();
        options.track = boxes.track || boxes.mot;
        options.iou = boxes.iou;
        options.top = self.top;
        options.threshold = self.threshold;
        options.failed_rows = self.failed_rows;
        options.clips = self.clips;
        options.segments = self.segments.then_some(self.min_segment);
        options.sort_into = self.sort_into.clone();
        options
    }

    fn format(&self) -> AnswerFormat {
        // Whoever asks for a spreadsheet is then told to name the file `.csv`.
        let extension = self.out.as_ref().and_then(|out| out.extension()).unwrap_or_default();
        let is_sheet =
            ["xlsx", "xls", "ods", "tsv"].iter().any(|sheet| extension.eq_ignore_ascii_case(sheet));
        match (self.json, self.csv || is_sheet) {
            (true, _) => AnswerFormat::Json,
            (_, true) => AnswerFormat::Csv,
            _ => self.out.as_ref().and_then(AnswerFormat::of).unwrap_or_default(),
        }
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let format = if args.boxes.mot { AnswerFormat::Mot } else { args.results.format() };
    let out = args.results.out.as_deref().filter(|&out| out != "-");
    let read = [args.inputs.named(), vec![&args.model]].concat();
    let _reserved = out.map(|out| output::prepare(out, format.extensions(), &read)).transpose()?;
    let draw = args.boxes.draw.as_deref();
    ensure!(draw != Some("-".as_ref()), "--draw needs the name of a file or a folder");
    let _kept_apart = draw.map(|draw| output::reserve(draw, &read)).transpose()?;
    let device = args.compute.open()?;
    let model = args.adjustments.open(&args.model).words_on(device.clone()).predictor()?.with_device(device);
    let answers = model.answer_all(&args.inputs.inputs(), &args.results.options(&args.boxes))?;

    let mut tally = Tally::default();
    let mut printed = Ok(());
    if let Some(out) = out {
        let mut file = NewFile::create(out).map_err(output::about(out))?;
        write(answers, &mut file, format, true, &mut tally).map_err(output::about(out))?;
        if tally.labelled > 0 || args.results.failed_rows {
            file.commit().map_err(output::about(out))?;
            let may_be_unsure = args.results.threshold.is_some() && tally.boxes.is_none();
            let unsure = may_be_unsure.then(|| format!(", {} of them unsure", tally.unsure));
            let name = fatwood::files::printable(out.display());
            let more = unsure.or(tally.boxes.map(|boxes| format!(", with {boxes} boxes in all")));
            terminal::note(format_args!("{name}: {} labelled{}", tally.labelled, more.unwrap_or_default()));
        }
    } else {
        printed = write(answers, stdout(), format, !stdout().is_terminal(), &mut tally);
    }
    if args.profile {
        terminal::profile(model.profile());
    }
    match (tally.labelled, tally.failed) {
        (_, 0) => Ok(printed?),
        (0, 1) => bail!(terminal::Told),
        (labelled, failed) => bail!("not everything could be labelled: {labelled} done, {failed} failed"),
    }
}

/// Names each failure, and draws a bar if the results themselves are `unseen`. `tally` holds even if `out` fails.
fn write(
    answers: Answers<'_>,
    out: impl Write,
    format: AnswerFormat,
    unseen: bool,
    tally: &mut Tally,
) -> io::Result<()> {
    let mut bar = None;
    let written = answers.write_to(out, format, |answer, now| {
        *tally = *now;
        let bar = bar.get_or_insert_with(|| match now.files {
            Some(files) if unseen => terminal::files_bar(files),
            _ => ProgressBar::hidden(),
        });
        bar.set_position(now.files_done as u64);
        if !bar.is_hidden() {
            bar.set_message(format!("{} labelled", now.labelled));
        }
        if let Some(error) = &answer.error {
            bar.suspend(|| terminal::error(error));
        }
    });
    written.map(drop)
}
