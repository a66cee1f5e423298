use ndarray::ArrayViewD;

use super::scores_and_classes;
use crate::error::require;
use crate::{Error, Metric, Targets};

/// The share of samples whose first largest output is their class. It is NaN if an output is. Where the targets are
/// probabilities, a sample's class is its likeliest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accuracy;

/// The share of samples whose class is among their `k` largest outputs. Of equal outputs the first counts as the
/// larger. It is NaN if an output is.
#[derive(Clone, Copy, Debug)]
pub struct TopK(pub usize);

impl Metric for Accuracy {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        TopK(1).measure(outputs, targets)
    }
}

impl Metric for TopK {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        require(self.0 > 0, || "top-k accuracy needs a k of at least 1".into())?;
        let (scores, wanted) = scores_and_classes(outputs.view(), targets)?;
        if scores.iter().any(|score| score.is_nan()) {
            return Ok(f64::NAN);
        }
        let right = scores.outer_iter().enumerate().filter(|&(sample, row)| {
            let class = wanted.class(sample);
            let own = row[class];
            let ahead = row
                .iter()
                .enumerate()
                .filter(|&(other, &score)| score > own || score == own && other < class);
            ahead.count() < self.0
        });
        Ok(right.count() as f64 / scores.nrows() as f64)
    }
}
