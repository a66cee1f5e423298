//! From the scores of a clip's frames to its own, and to its segments. No frame's scores are kept.

use serde::Serialize;

use super::{BETWEEN_LABELS, UNSURE};
use crate::Prediction;
use crate::answer_options::AnswerOptions;
use crate::pictures::Span;

/// Lets frames that add up to the shortest length reach it.
const ROUNDING: f64 = 1e-6;

/// A stretch of a clip with one label.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Segment {
    /// In seconds from the clip's first frame.
    pub start: f64,
    /// Where the next starts, or the clip ends.
    pub end: f64,
    /// Its class, or `unsure`. Several labels have `;` between them.
    pub label: String,
    /// That class's mean probability over the stretch; of several or none, the highest.
    pub prob: f32,
}

/// Neighbouring frames.
#[derive(Debug)]
struct Stretch {
    start: f64,
    end: f64,
    frames: usize,
    sums: Vec<f64>,
}

impl Stretch {
    fn new(span: Span, scores: &[f32]) -> Self {
        Self {
            start: span.start,
            end: span.end,
            frames: 1,
            sums: scores.iter().map(|&it| it.into()).collect(),
        }
    }

    fn extend(&mut self, later: &Self) {
        self.end = later.end;
        self.frames += later.frames;
        self.sums.iter_mut().zip(&later.sums).for_each(|(sum, more)| *sum += more);
    }

    fn means(&self) -> Vec<f32> {
        self.sums.iter().map(|sum| (sum / self.frames as f64) as f32).collect()
    }
}

/// A clip as far as it has been seen.
///
/// Frames that disagree with the open segment wait. They join it if their mean comes back to its label, and start the
/// next if they last long enough first. So a flicker makes no segment.
#[derive(Debug)]
pub(super) struct Clip {
    /// Its first frame's, for the names of the classes.
    first: Prediction,
    threshold: Option<f32>,
    shortest: Option<f64>,
    whole: Stretch,
    segments: Vec<Segment>,
    /// With the classes that it has.
    open: Option<(Stretch, Vec<usize>)>,
    waiting: Option<Stretch>,
}

impl Clip {
    /// A clip of no frames, with the classes of `first`.
    pub(super) fn new(first: Prediction, options: &AnswerOptions) -> Self {
        let whole = Stretch { start: 0.0, end: 0.0, frames: 0, sums: vec![0.0; first.probabilities().len()] };
        Self {
            first,
            threshold: options.threshold,
            shortest: options.segments,
            whole,
            segments: Vec::new(),
            open: None,
            waiting: None,
        }
    }

    pub(super) fn push(&mut self, span: Span, scores: &[f32]) {
        let mut stretch = Stretch::new(span, scores);
        self.whole.extend(&stretch);
        let Some(shortest) = self.shortest else { return };
        if let Some(mut waiting) = self.waiting.take() {
            waiting.extend(&stretch);
            stretch = waiting;
        }
        let classes = self.classes_of(&stretch);
        let is_long = stretch.end - stretch.start + ROUNDING >= shortest;
        match &mut self.open {
            Some((open, own)) if *own == classes || span.is_last && !is_long => open.extend(&stretch),
            _ if is_long || span.is_last => {
                self.close();
                self.open = Some((stretch, classes));
            }
            _ => self.waiting = Some(stretch),
        }
    }

    /// The mean of the frames' scores, their number, and the segments.
    pub(super) fn finish(mut self) -> (Prediction, usize, Vec<Segment>) {
        self.close();
        (self.first.with_probabilities(self.whole.means()), self.whole.frames, self.segments)
    }

    fn classes_of(&self, stretch: &Stretch) -> Vec<usize> {
        let guesses = self.first.with_probabilities(stretch.means()).chosen(self.threshold);
        let mut classes: Vec<_> = guesses.into_iter().map(|guess| guess.index).collect();
        classes.sort_unstable();
        classes
    }

    fn close(&mut self) {
        let Some((stretch, classes)) = self.open.take() else { return };
        let ranked = self.first.with_probabilities(stretch.means()).top(usize::MAX);
        let own: Vec<_> = ranked.iter().filter(|guess| classes.contains(&guess.index)).collect();
        let names: Vec<_> = own.iter().map(|guess| &guess.label[..]).collect();
        let is_unsure = names.is_empty() && self.threshold.is_some();
        self.segments.push(Segment {
            start: to_microseconds(stretch.start),
            end: to_microseconds(stretch.end),
            label: if is_unsure { UNSURE.into() } else { names.join(BETWEEN_LABELS) },
            prob: own.first().copied().or(ranked.first()).map_or(0.0, |guess| guess.prob),
        });
    }
}

fn to_microseconds(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The segments of a clip with a frame a second: `a` and `b` are 90% sure, and `?` is a toss-up.
    fn cut(frames: &str, shortest: f64, threshold: Option<f32>) -> String {
        let model = crate::Classifier::untrained(
            "mlp".parse().unwrap(),
            crate::Preprocess::builder(fatwood_video_io::Resize::ShortSide(2)).build().unwrap(),
            ["a", "b"],
            0,
        );
        let first =
            model.unwrap().label_batch(ndarray::Array4::zeros((1, 3, 2, 2)).view()).unwrap().remove(0);
        let options = AnswerOptions { segments: Some(shortest), threshold, ..AnswerOptions::default() };
        let mut clip = Clip::new(first, &options);
        for (at, frame) in frames.chars().enumerate() {
            let span = Span {
                start: at as f64,
                end: at as f64 + 1.0,
                first_frame: at,
                is_first: at == 0,
                is_last: at + 1 == frames.len(),
            };
            let share = [0.9, 0.1, 0.5]["ab?".find(frame).unwrap()];
            clip.push(span, &[share, 1.0 - share]);
        }
        let segments = clip.finish().2.into_iter();
        segments
            .map(|it| format!("{}-{} {} {:.2}", it.start, it.end, it.label, it.prob))
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[test]
    fn segments_cover_the_clip_and_pass_over_a_flicker() {
        assert_eq!(cut("aabb", 0.0, None), "0-2 a 0.90, 2-4 b 0.90");
        assert_eq!(cut("aaabaaaabbbb", 3.0, None), "0-8 a 0.80, 8-12 b 0.90");
        assert_eq!(cut("baaa", 3.0, None), "0-4 a 0.70");
        assert_eq!(cut("aaab", 3.0, None), "0-4 a 0.70");
        assert_eq!(cut("aaabbabbabb", 3.0, None), "0-3 a 0.90, 3-11 b 0.70");
        assert_eq!(cut("b", 3.0, None), "0-1 b 0.90");
        assert_eq!(cut("aa??bb", 2.0, Some(0.8)), "0-2 a 0.90, 2-4 unsure 0.50, 4-6 b 0.90");
    }
}
