//! Answers as text.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use fatwood_files::{csv_row, printable};
use fatwood_motion::write_mot;

use super::{Answer, BETWEEN_LABELS, Segment};
use crate::answer_options::AnswerOptions;
use crate::{Bounds, Classifier, Detection, Problem};

pub(super) const SEVERAL_CLIPS: &str =
    "MOT's format holds one video or one folder of frames, and the inputs are several";

/// The forms in which [`Answers`](crate::Answers) are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AnswerFormat {
    /// For people: each input, and its likeliest classes or its boxes under it.
    #[default]
    Table,
    /// A line of JSON for each answer.
    Json,
    /// A header, and a [row](fatwood_files::csv_row) for each answer or for each of its segments or boxes.
    Csv,
    /// MOTChallenge's text: a [line](fatwood_motion::write_mot) for each [tracked](AnswerOptions::track) box of one clip.
    Mot,
}

impl AnswerFormat {
    /// The extensions of such a file, the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Table => &["txt", "log"],
            Self::Json => &["jsonl", "json", "ndjson", "txt"],
            Self::Csv => &["csv", "txt"],
            Self::Mot => &["txt", "csv"],
        }
    }

    /// The format that a file's extension names.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        let extension = path.as_ref().extension()?;
        let names = |format: &Self| format.extensions().iter().any(|own| extension.eq_ignore_ascii_case(own));
        [Self::Table, Self::Json, Self::Csv].into_iter().find(names)
    }
}

/// A column's name, and its cell for an answer's row with this number.
type Column = (String, Box<dyn Fn(&Answer, usize) -> Option<String>>);

/// What the formats need to know of a model and the options. It does not depend on the inputs.
pub(super) struct Layout {
    problem: Problem,
    columns: Vec<Column>,
}

pub(super) struct Writer<W> {
    out: W,
    format: AnswerFormat,
    layout: Layout,
    has_header: bool,
    /// The video or the folder of frames whose boxes are being written in MOT's format.
    clip: Option<PathBuf>,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(out: W, format: AnswerFormat, layout: Layout) -> Self {
        Self { out, format, layout, has_header: false, clip: None }
    }

    /// In one write, so that a reader never sees half an answer.
    pub(super) fn write(&mut self, answer: &Answer) -> io::Result<()> {
        let text = match self.format {
            AnswerFormat::Table => table(answer, self.layout.problem),
            AnswerFormat::Json => serde_json::to_string(answer)? + "\n",
            AnswerFormat::Csv => self.csv(answer),
            AnswerFormat::Mot => return self.write_mot(answer),
        };
        self.out.write_all(text.as_bytes())
    }

    fn csv(&mut self, answer: &Answer) -> String {
        let columns = &self.layout.columns;
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_header, true) {
            text += &csv_row(columns.iter().map(|(name, _)| name));
        }
        let rows = answer.segments.len().max(answer.boxes.as_ref().map_or(0, Vec::len)).max(1);
        let row = |row| csv_row(columns.iter().map(|(_, cell)| cell(answer, row).unwrap_or_default()));
        text.extend((0..rows).map(row));
        text
    }

    /// Inputs that standard input names are not known beforehand, so a second clip is only refused here.
    fn write_mot(&mut self, answer: &Answer) -> io::Result<()> {
        let Some(boxes) = &answer.boxes else { return Ok(()) };
        let is_video = answer.time.is_some();
        let clip = answer.input.parent().filter(|_| !is_video).unwrap_or(&answer.input);
        if self.clip.get_or_insert_with(|| clip.into()) != clip {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, SEVERAL_CLIPS));
        }
        let mut lines = Vec::new();
        for found in boxes {
            write_mot(&mut lines, answer.frame.unwrap_or(0), found.id.unwrap_or(0), &found.for_tracker())?;
        }
        self.out.write_all(&lines)
    }
}

impl Layout {
    pub(super) fn of_labels(model: &Classifier, options: &AnswerOptions) -> Self {
        Self::new(model.problem(), label_columns(model, options), options)
    }

    pub(super) fn of_boxes(options: &AnswerOptions) -> Self {
        let mut columns = vec![
            box_column("label", |found| Some(found.label.clone())),
            box_column("prob", |found| Some(found.prob)),
            column("time", |answer, _| answer.time),
        ];
        for (edge, name) in ["x0", "y0", "x1", "y1"].into_iter().enumerate() {
            columns.push(box_column(name, move |found| Some(<[f32; 4]>::from(found.bounds)[edge])));
        }
        columns.extend(options.track.then(|| box_column("id", |found| found.id)));
        Self::new(Problem::SingleLabel, columns, options)
    }

    fn new(problem: Problem, own: Vec<Column>, options: &AnswerOptions) -> Self {
        let mut columns = vec![
            column("input", |answer, _| Some(answer.input.display().to_string())),
            column("frame", |answer, _| answer.frame),
        ];
        columns.extend(own);
        if options.failed_rows {
            columns.push(column("error", |answer, _| answer.error.as_ref().map(ToString::to_string)));
        }
        Self { problem, columns }
    }
}

fn column<T: ToString>(
    name: &str,
    cell: impl Fn(&Answer, Option<&Segment>) -> Option<T> + 'static,
) -> Column {
    (name.into(), Box::new(move |answer, row| Some(cell(answer, answer.segments.get(row))?.to_string())))
}

fn box_column<T: ToString>(name: &str, cell: impl Fn(&Detection) -> Option<T> + 'static) -> Column {
    (name.into(), Box::new(move |answer, row| Some(cell(answer.boxes.as_ref()?.get(row)?)?.to_string())))
}

fn label_columns(model: &Classifier, options: &AnswerOptions) -> Vec<Column> {
    let mut columns = vec![
        column("label", |answer, segment| Some(segment.map_or(answer.best(), |it| &it.label).to_owned())),
        column("prob", |answer, segment| segment.map(|it| it.prob).or(answer.top.first().map(|it| it.prob))),
    ];
    if options.segments.is_some() {
        columns.push(column("start", |_, segment| Some(segment?.start)));
        columns.push(column("end", |_, segment| Some(segment?.end)));
        columns.push(column("clip_label", |answer, segment| segment.map(|_| answer.best().to_owned())));
    } else if !options.takes_clips_whole() {
        columns.push(column("time", |answer, _| answer.time));
    }
    if options.threshold.is_some() {
        columns.push(column("guess", |answer, _| Some(answer.top.first()?.label.clone())));
    }
    if model.problem() == Problem::MultiLabel {
        columns.push(column("labels", |answer, _| Some(answer.labels.as_ref()?.join(BETWEEN_LABELS))));
    }
    for rank in 2..=options.top.map_or(1, NonZeroUsize::get).min(model.labels().len()) {
        let label = move |answer: &Answer, _: Option<&Segment>| Some(answer.top.get(rank - 1)?.label.clone());
        columns.push(column(&format!("label_{rank}"), label));
        columns.push(column(&format!("prob_{rank}"), move |answer, _| Some(answer.top.get(rank - 1)?.prob)));
    }
    columns
}

fn table(answer: &Answer, problem: Problem) -> String {
    let mut title = answer.input.display().to_string();
    title
        .extend(answer.frame.zip(answer.time).map(|(frame, time)| format!(", frame {frame} at {time:.3} s")));
    let several = answer.labels.as_ref().filter(|labels| !labels.is_empty()).map(|labels| labels.join(", "));
    title.extend(answer.label.as_ref().map(|label| format!(": {}", several.as_ref().unwrap_or(label))));

    let mut lines = vec![title];
    lines.extend(answer.top.iter().map(|guess| format!("  {}  {}", problem.format(guess.prob), guess.label)));
    lines.extend(answer.segments.iter().map(|Segment { start, end, label, prob }| {
        format!("  from {start:.3} to {end:.3} s: {}  {label}", problem.format(*prob))
    }));
    lines.extend(answer.boxes.iter().flatten().map(|Detection { label, prob, bounds, id, .. }| {
        let Bounds { x0, y0, x1, y1 } = bounds;
        let id = id.map(|id| format!(" #{id}")).unwrap_or_default();
        format!("  {}  {label}{id}  [{x0:.0}, {y0:.0}, {x1:.0}, {y1:.0}]", problem.format(*prob))
    }));
    lines.extend(answer.boxes.iter().filter(|boxes| boxes.is_empty()).map(|_| "  nothing found".into()));
    lines.extend(answer.error.iter().map(|error| format!("  failed: {error}")));
    lines.into_iter().map(|line| format!("{}\n", printable(line))).collect()
}
