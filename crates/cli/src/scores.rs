//! The flags of `train` that are about scores.

use fatwood::runs::{Epoch, Measure, Score, Training};

#[derive(clap::Args)]
#[command(next_help_heading = "Scores")]
pub(crate) struct ScoreArgs {
    /// Keep the epoch that validates best by this: accuracy, loss, balanced-accuracy, top5, macro-f1, macro-precision, macro-recall, weighted-f1, micro-f1, map or auc [default: accuracy; with --multi-label, map]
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

/// What follows an accuracy, if `epoch` is kept by another of the numbers in `score`.
pub(crate) fn deciding(epoch: &Epoch, score: Score) -> String {
    match (epoch.keep_by, score.get(epoch.keep_by)) {
        (Measure::Accuracy | Measure::Loss, _) | (_, None) => String::new(),
        (measure, Some(value)) => format!(", {} {:.2}%", measure.title(), 100.0 * value),
    }
}
