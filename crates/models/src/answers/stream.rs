//! Answers for many inputs.

use std::fmt::Debug;
use std::io::{self, Write};

use super::writing::{Layout, Writer};
use super::{Answer, AnswerFormat};
use crate::answer_options::AnswerOptions;

/// The iterator of [`Predictor::answer_all`](crate::Predictor::answer_all).
#[derive(Debug)]
pub struct Answers<'a> {
    stream: Box<dyn Stream + 'a>,
    failed_rows: bool,
    /// Whether taking an answer also copies or draws its input.
    makes_files: bool,
}

/// The answers of one task.
pub(super) trait Stream: Iterator<Item = Answer> + Debug + Send {
    /// The files that have been read, and all of them if that is known.
    fn files(&self) -> (usize, Option<usize>);

    /// How they are written in `format`, or why they cannot be.
    fn layout(&self, format: AnswerFormat) -> Result<Layout, &'static str>;
}

/// How far [`Answers::write_to`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The pictures, frames or clips that were labelled.
    pub labelled: usize,
    /// Those of them that stayed below the threshold.
    pub unsure: usize,
    /// The boxes in them all, if they are a detector's.
    pub boxes: Option<usize>,
    /// The inputs that failed.
    pub failed: usize,
    /// The files that have been read.
    pub files_done: usize,
    /// All files, unless standard input names them.
    pub files: Option<usize>,
}

impl<'a> Answers<'a> {
    pub(super) fn new(stream: impl Stream + 'a, options: &AnswerOptions) -> Self {
        let makes_files = options.sort_into.is_some() || options.draw.is_some();
        Self { stream: Box::new(stream), failed_rows: options.failed_rows, makes_files }
    }

    /// Writes each answer as it comes. `watch` sees it first, a failure too, with the tally that includes it.
    ///
    /// # Errors
    /// If `out` fails, or the `format` cannot hold these answers. An input that fails is only counted. If a pipe is
    /// closed, the remaining inputs are still sorted or drawn before that error is returned.
    pub fn write_to(
        mut self,
        out: impl Write,
        format: AnswerFormat,
        mut watch: impl FnMut(&Answer, &Tally),
    ) -> io::Result<Tally> {
        let layout =
            self.stream.layout(format).map_err(|fault| io::Error::new(io::ErrorKind::InvalidInput, fault));
        let mut writer = Writer::new(out, format, layout?);
        let mut tally = Tally { files: self.stream.files().1, ..Tally::default() };
        let mut closed = None;
        while let Some(answer) = self.next() {
            let has_failed = answer.error.is_some();
            tally.labelled += usize::from(!has_failed);
            tally.unsure += usize::from(!has_failed && answer.unsure);
            if let Some(boxes) = &answer.boxes {
                *tally.boxes.get_or_insert(0) += boxes.len();
            }
            tally.failed += usize::from(has_failed);
            tally.files_done = self.stream.files().0;
            watch(&answer, &tally);
            if closed.is_none() && (!has_failed || self.failed_rows) {
                match writer.write(&answer) {
                    Err(error) if self.makes_files && error.kind() == io::ErrorKind::BrokenPipe => {
                        closed = Some(error)
                    }
                    written => written?,
                }
            }
        }
        closed.map_or(Ok(tally), Err)
    }
}

impl Iterator for Answers<'_> {
    type Item = Answer;

    fn next(&mut self) -> Option<Answer> {
        self.stream.next()
    }
}
