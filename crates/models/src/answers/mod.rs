//! What `fatwood predict` says of each input, for programs, spreadsheets and people.

mod boxes;
mod clip;
mod drawing;
mod labels;
mod sorting;
mod stream;
mod writing;

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

pub use self::clip::Segment;
pub use self::stream::{Answers, Tally};
pub use self::writing::AnswerFormat;
use crate::answer_options::refuse;
use crate::inputs::Failure;
use crate::{AnswerOptions, Classifier, Detection, Error, Guess, Prediction, Problem};

/// The label of whatever stays below the threshold.
const UNSURE: &str = "unsure";
/// What parts several labels in one text, as in a dataset's CSV.
const BETWEEN_LABELS: &str = ";";
const USUAL_TOP: usize = 5;

/// What a model says of a picture or a clip, or why it could not. It serializes to a line of `fatwood predict --json`.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The file.
    #[serde(serialize_with = "lossy")]
    pub input: PathBuf,
    /// The picture's place in its video or folder.
    pub frame: Option<usize>,
    /// When a video shows it, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// How many frames stand for a whole clip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames: Option<usize>,
    /// With a threshold, and for a clip: the likeliest class, or `unsure`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Whether no class reaches the threshold.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsure: bool,
    /// For a model of several labels, all that the picture has, likeliest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<String>>,
    /// The likeliest classes, likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub top: Vec<Guess>,
    /// With boxes, the upright picture's width in pixels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// With boxes, its height.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height: Option<usize>,
    /// The objects that a detector has found, likeliest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boxes: Option<Vec<Detection>>,
    /// A clip's stretches, in order and with no gaps, if they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<Segment>,
    /// Why the input failed.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub error: Option<Error>,
}

pub(crate) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn as_text<S: Serializer>(value: &Option<impl Display>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(serializer)
}

impl From<Failure> for Answer {
    fn from(Failure { path, error }: Failure) -> Self {
        Self { input: path, error: Some(error), ..Self::default() }
    }
}

impl AnswerOptions {
    /// Fails if a number is out of range, or `model` cannot give such answers.
    pub fn check(&self, model: &Classifier) -> Result<(), Error> {
        model.check_head()?;
        self.check_numbers()?;
        let needs_labels = self.threshold.is_some() || self.segments.is_some() || self.sort_into.is_some();
        refuse(&[
            (
                needs_labels && model.problem() == Problem::Regression,
                "the model gives measurements, and no labels to hold to a threshold, to cut a clip by or to sort by",
            ),
            (
                self.iou.is_some() || self.track || self.draw.is_some(),
                "the model is a classifier, and has no boxes to draw, track or suppress; hf:facebook/detr-resnet-50 has",
            ),
        ])
    }
}

impl Classifier {
    /// What to say of the `prediction` that this model made for the picture called `input`.
    pub fn answer(
        &self,
        input: impl Into<PathBuf>,
        prediction: &Prediction,
        options: &AnswerOptions,
    ) -> Answer {
        let top = prediction.top(options.top.map_or(USUAL_TOP, NonZeroUsize::get));
        let chosen = prediction.chosen(options.threshold);
        let unsure = options.threshold.is_some() && chosen.is_empty();
        let names = chosen.into_iter().map(|guess| guess.label);
        let labels = (self.problem() == Problem::MultiLabel).then(|| names.collect());
        let mut answer = Answer { input: input.into(), unsure, labels, top, ..Answer::default() };
        answer.label = options.threshold.map(|_| answer.best().into());
        answer
    }
}

impl Answer {
    pub(crate) fn of_boxes(input: PathBuf, [height, width]: [usize; 2], boxes: Vec<Detection>) -> Self {
        Self { input, width: Some(width), height: Some(height), boxes: Some(boxes), ..Self::default() }
    }

    /// The likeliest class, or `unsure`. It is empty for an input that could not be read.
    fn best(&self) -> &str {
        if self.unsure { UNSURE } else { self.top.first().map_or("", |guess| &guess.label) }
    }
}
