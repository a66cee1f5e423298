//! Answers as text.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;

use fatwood_files::{csv_row, printable};

use super::{Answer, AnswerOptions, BETWEEN_LABELS, Segment};
use crate::{Classifier, Problem};

/// The forms in which [`Answers`](crate::Answers) are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AnswerFormat {
    /// For people: each input, and its likeliest classes under it.
    #[default]
    Table,
    /// A line of JSON for each answer.
    Json,
    /// A header, and a [row](fatwood_files::csv_row) for each answer or for each of its segments.
    Csv,
}

impl AnswerFormat {
    /// The extensions of such a file, the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Table => &["txt", "log"],
            Self::Json => &["jsonl", "json", "ndjson", "txt"],
            Self::Csv => &["csv", "txt"],
        }
    }

    /// The format that a file's extension names.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        let extension = path.as_ref().extension()?;
        let names = |format: &Self| format.extensions().iter().any(|own| extension.eq_ignore_ascii_case(own));
        [Self::Table, Self::Json, Self::Csv].into_iter().find(names)
    }
}

/// A column's name, and its cell for an answer or for one of its segments.
type Column = (String, Box<dyn Fn(&Answer, Option<&Segment>) -> Option<String>>);

pub(super) struct Writer<W> {
    out: W,
    format: AnswerFormat,
    problem: Problem,
    columns: Vec<Column>,
    has_header: bool,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(out: W, format: AnswerFormat, model: &Classifier, options: &AnswerOptions) -> Self {
        Self { out, format, problem: model.problem(), columns: columns(model, options), has_header: false }
    }

    /// In one write, so that a reader never sees half an answer.
    pub(super) fn write(&mut self, answer: &Answer) -> io::Result<()> {
        let text = match self.format {
            AnswerFormat::Table => table(answer, self.problem),
            AnswerFormat::Json => serde_json::to_string(answer)? + "\n",
            AnswerFormat::Csv => self.csv(answer),
        };
        self.out.write_all(text.as_bytes())
    }

    fn csv(&mut self, answer: &Answer) -> String {
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_header, true) {
            text += &csv_row(self.columns.iter().map(|(name, _)| name));
        }
        let row =
            |segment| csv_row(self.columns.iter().map(|(_, cell)| cell(answer, segment).unwrap_or_default()));
        text.extend(
            answer.segments.iter().map(Some).chain(answer.segments.is_empty().then_some(None)).map(row),
        );
        text
    }
}

fn column<T: ToString>(
    name: &str,
    cell: impl Fn(&Answer, Option<&Segment>) -> Option<T> + 'static,
) -> Column {
    (name.into(), Box::new(move |answer, segment| Some(cell(answer, segment)?.to_string())))
}

/// They depend on the options and the model alone, and not on the inputs.
fn columns(model: &Classifier, options: &AnswerOptions) -> Vec<Column> {
    let mut columns = vec![
        column("input", |answer, _| Some(answer.input.display().to_string())),
        column("frame", |answer, _| answer.frame),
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
    if options.failed_rows {
        columns.push(column("error", |answer, _| answer.error.as_ref().map(ToString::to_string)));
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
    lines.extend(answer.error.iter().map(|error| format!("  failed: {error}")));
    lines.into_iter().map(|line| format!("{}\n", printable(line))).collect()
}
