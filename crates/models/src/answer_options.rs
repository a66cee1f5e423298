//! What is asked of a model beyond its inputs.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::{Error, ErrorKind};

impl AnswerOptions {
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

    pub(crate) fn takes_clips_whole(&self) -> bool {
        self.clips || self.segments.is_some() || self.sort_into.is_some()
    }
}

/// What an [`Answer`](crate::Answer) holds. Start from the default and set fields.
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
    /// Whether [`Answers::write_to`](crate::Answers::write_to) gives an input that failed a row.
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

/// The first of the `faults` that holds.
pub(crate) fn refuse(faults: &[(bool, &'static str)]) -> Result<(), Error> {
    faults
        .iter()
        .find(|(holds, _)| *holds)
        .map_or(Ok(()), |&(_, fault)| Err(Error::new(ErrorKind::Config, fault)))
}
