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
use crate::inputs::Failure;
use crate::{Classifier, Detection, Error, ErrorKind, Guess, Prediction, Problem};

/// The label of whatever stays below the threshold.
const UNSURE: &str = "unsure";
/// What parts several labels in one text, as in a dataset's CSV.
const BETWEEN_LABELS: &str = ";";
const USUAL_TOP: usize = 5;

/// What an [`Answer`] holds. Start from the default and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AnswerOptions {
    /// How many classes to show. 5 by default, and in CSV 1. Of boxes, the most in a picture: 300 by default.
    pub top: Option<NonZeroUsize>,
    /// The probability below which the label is `unsure`. Of several labels, each is given from here on, and by default
    /// from 0.5. A box must pass it, by default its [detector's own](crate::Detector::threshold).
    pub threshold: Option<f32>,
    /// Whether a video gets one answer, from the mean of its frames' scores. Folders' videos are then taken too.
    pub clips: bool,
    /// Also cuts each clip into segments, which last so many seconds or more. It implies `clips`.
    pub segments: Option<f64>,
    /// Whether [`Answers::write_to`] gives an input that failed a row.
    pub failed_rows: bool,
    /// Copies each file into a subfolder of this that is named after its label. It implies `clips`.
    pub sort_into: Option<PathBuf>,
    /// Of two boxes of a class whose IoU is above this, the less likely goes. The default is the detector's own.
    pub iou: Option<f32>,
    /// Whether each box gets an id, which holds through a video or through the pictures of a folder.
    pub track: bool,
    /// Draws the boxes on a copy of the input: a picture, a video, or a folder for one of each input.
    pub draw: Option<PathBuf>,
}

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

    pub(crate) fn check_for_boxes(&self) -> Result<(), Error> {
        self.check_numbers()?;
        let fault = "a detector gives boxes, and no one label to give a clip, to cut it by or to sort by";
        refuse(&[(self.takes_clips_whole(), fault)])
    }

    pub(crate) fn check_numbers(&self) -> Result<(), Error> {
        let is_no_share = |number: Option<f32>| number.is_some_and(|number| !(0.0..=1.0).contains(&number));
        refuse(&[
            (is_no_share(self.threshold), "the threshold is a probability from 0 to 1, such as 0.8"),
            (is_no_share(self.iou), "the IoU is a share from 0 to 1, such as 0.5"),
            (
                self.segments.is_some_and(|seconds| !(0.0..f64::INFINITY).contains(&seconds)),
                "the shortest segment must last 0 seconds or more",
            ),
        ])
    }

    fn takes_clips_whole(&self) -> bool {
        self.clips || self.segments.is_some() || self.sort_into.is_some()
    }
}

/// The first of the `faults` that holds.
fn refuse(faults: &[(bool, &'static str)]) -> Result<(), Error> {
    faults
        .iter()
        .find(|(holds, _)| *holds)
        .map_or(Ok(()), |&(_, fault)| Err(Error::new(ErrorKind::Config, fault)))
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
