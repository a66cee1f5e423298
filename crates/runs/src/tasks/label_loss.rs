//! The loss and the metric of training with several labels. Targets may lie between 0 and 1.

use fatwood_nn::ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis};
use fatwood_trainer::{BinaryCrossEntropy, Loss, Metric, Targets};

use crate::error::{Error, ErrorKind};

type Failure = fatwood_trainer::Error;

/// `BCEWithLogitsLoss`, with a `pos_weight` for each label.
pub(super) struct LabelLoss {
    /// The share of each target that is spread over yes and no.
    smoothing: f32,
    weights: Option<Vec<f32>>,
}

impl LabelLoss {
    pub(super) fn new(smoothing: f64, weights: Option<Vec<f32>>) -> Result<Self, Error> {
        if !(0.0..=1.0).contains(&smoothing) {
            return Err(
                ErrorKind::Setting.because(format!("label smoothing must be from 0 to 1, not {smoothing}"))
            );
        }
        if let Some(weight) = weights.iter().flatten().find(|weight| !(weight.is_finite() && **weight > 0.0))
        {
            return Err(ErrorKind::Setting.because(format!("a label's weight must be above 0, not {weight}")));
        }
        Ok(Self { smoothing: smoothing as f32, weights })
    }
}

impl Metric for LabelLoss {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Failure> {
        let mut unused = ArrayD::zeros(outputs.shape());
        self.differentiate(outputs, targets, unused.view_mut())
    }
}

impl Loss for LabelLoss {
    fn differentiate(
        &self,
        outputs: ArrayViewD<'_, f32>,
        targets: &Targets<'_>,
        mut gradient: ArrayViewMutD<'_, f32>,
    ) -> Result<f64, Failure> {
        let smooth = |target: f32| (target * (1.0 - self.smoothing) + self.smoothing / 2.0).min(1.0);
        let targets = values(&outputs, targets)?.mapv(smooth);
        let Some(weights) = &self.weights else {
            return BinaryCrossEntropy::new().differentiate(outputs, &targets.into(), gradient);
        };
        let mut sum = 0.0;
        for (label, &weight) in weights.iter().enumerate() {
            sum += BinaryCrossEntropy::new().positive_weight(weight.into()).differentiate(
                outputs.index_axis(Axis(1), label),
                &targets.index_axis(Axis(1), label).into(),
                gradient.index_axis_mut(Axis(1), label),
            )?;
        }
        gradient /= weights.len() as f32;
        Ok(sum / weights.len() as f64)
    }
}

/// The share of samples for which every label is on the right side of a half.
pub(super) struct AllRight;

impl Metric for AllRight {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Failure> {
        let targets = values(&outputs, targets)?;
        let rows = outputs.outer_iter().zip(targets.outer_iter());
        let right = rows.filter(|(logits, targets)| {
            logits.iter().zip(targets).all(|(&logit, &target)| (logit >= 0.0) == (target >= 0.5))
        });
        Ok(right.count() as f64 / outputs.len_of(Axis(0)) as f64)
    }
}

fn values<'a>(outputs: &ArrayViewD<f32>, targets: &'a Targets<'_>) -> Result<ArrayViewD<'a, f32>, Failure> {
    match targets {
        Targets::Values(values) if values.shape() == outputs.shape() => Ok(values.view()),
        _ => Err(Failure::other("the network gives no score for each label")),
    }
}
