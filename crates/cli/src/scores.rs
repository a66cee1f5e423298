//! The flags of `train` that are about scores.

use fatwood::runs::{Epoch, Measure, Score, Training};

#[derive(clap::Args)]
#[command(next_help_heading = "Scores")]
pub(crate) struct ScoreArgs {
    /// Keep the epoch that validates best by this: accuracy, loss, balanced-accuracy, top5, macro-f1, macro-precision, macro-recall, weighted-f1, micro-f1, map, auc or, for boxes, map50, map75 and the like [default: accuracy; with --multi-label or boxes, map]
    #[arg(long, value_name = "SCORE")]
    keep_by: Option<Measure>,
    /// At the end, scale the last layer so that probabilities are as often right as they say on the validation split
    #[arg(long)]
    calibrate: bool,
}

impl ScoreArgs {
    pub(crate) fn apply(&self, training: &mut Training) {
        training.keep_by = self.keep_by.or(training.keep_by);
        training.calibrate |= self.calibrate;
    }
}

/// A split's line at the end of a run that has `kept` this epoch. `place` follows the number of samples.
pub(crate) fn summary(kept: &Epoch, score: Score, place: &str) -> String {
    let lead = match score.map.zip(score.map50) {
        Some((map, map50)) => format!("mAP: {map:.3}, and {map50:.3} at 0.5, in {} pictures", score.samples),
        None => format!("accuracy: {:.2}% of {} samples", 100.0 * score.accuracy, score.samples),
    };
    format!("{lead}{place}{}", deciding(kept, score))
}

/// A score in an `epoch`'s line.
pub(crate) fn brief(epoch: &Epoch, score: Score, has_boxes: bool) -> String {
    let lead = match score.map.zip(score.map50) {
        Some((map, map50)) => format!("mAP {map:.3}, at 0.5 {map50:.3}"),
        None if has_boxes => format!("boxes found {:.2}%", 100.0 * score.accuracy),
        None => format!("accuracy {:.2}%", 100.0 * score.accuracy),
    };
    format!("loss {:.4}, {lead}{}", score.loss, deciding(epoch, score))
}

/// What follows, if `epoch` is kept by another of the numbers in `score`.
fn deciding(epoch: &Epoch, score: Score) -> String {
    match (epoch.keep_by, score.get(epoch.keep_by)) {
        (Measure::Accuracy | Measure::Loss, _) | (_, None) => String::new(),
        (Measure::Map | Measure::Map50, _) if score.is_of_boxes() => String::new(),
        (measure, Some(value)) => format!(", {} {:.2}%", measure.title(), 100.0 * value),
    }
}
