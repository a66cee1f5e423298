//! What a model's outputs mean. Whatever labels, scores, saves or exports a model asks here.

use ndarray::{Array1, ArrayView1, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

/// What a model's outputs mean. It is stored under the names of transformers' `problem_type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Problem {
    /// A picture has one of the classes: the scores are a softmax, and add up to 1.
    #[default]
    #[serde(rename = "single_label_classification")]
    SingleLabel,
    /// A picture may have any of the labels, or none: each score is that label's own sigmoid.
    #[serde(rename = "multi_label_classification")]
    MultiLabel,
    /// The outputs are measurements, and are the scores as they stand.
    #[serde(rename = "regression")]
    Regression,
}

impl Problem {
    /// The probability from which one of several labels counts as given, unless another is asked for.
    pub const LABEL_THRESHOLD: f32 = 0.5;

    /// This problem, for a network with so many outputs. A softmax of one would always be 1.
    pub(crate) fn with_outputs(self, outputs: usize) -> Self {
        if self == Self::SingleLabel && outputs == 1 { Self::MultiLabel } else { self }
    }

    /// The scores of one picture.
    pub(crate) fn scores(self, logits: ArrayView1<f32>) -> Vec<f32> {
        match self.log_probabilities(logits.insert_axis(Axis(0))) {
            Some(logs) => logs.iter().map(|log| log.exp() as f32).collect(),
            None => logits.to_vec(),
        }
    }

    /// The logarithm of each label's probability, which is finite even where that rounds to 0. A regression has none.
    ///
    /// `logits` has one row for a picture, or one for each frame of a clip, whose probabilities are averaged.
    pub fn log_probabilities(self, logits: ArrayView2<f32>) -> Option<Array1<f64>> {
        let mut logs = logits.mapv(f64::from);
        match self {
            Self::SingleLabel => logs.outer_iter_mut().for_each(|mut row| row -= log_sum_exp(row.view())),
            Self::MultiLabel => logs.mapv_inplace(|logit| logit.min(0.0) - (-logit.abs()).exp().ln_1p()),
            Self::Regression => return None,
        }
        Some(match logs.nrows() {
            1 => logs.remove_axis(Axis(0)),
            rows => logs.map_axis(Axis(0), |column| log_sum_exp(column) - (rows as f64).ln()),
        })
    }

    /// The loss of [such `logits`](Problem::log_probabilities) where `label` alone is true: the cross-entropy, or the
    /// mean of each label's binary one. A regression has none, and nor has a label that is out of range.
    pub fn loss(self, logits: ArrayView2<f32>, label: usize) -> Option<f64> {
        self.loss_of_set(logits, &[label.try_into().ok()?])
    }

    /// [`Problem::loss`] where these `labels` are true. One class for each picture has none unless they are one.
    pub fn loss_of_set(self, logits: ArrayView2<f32>, labels: &[u32]) -> Option<f64> {
        let logs = self.log_probabilities(logits)?;
        if self == Self::SingleLabel {
            let &[label] = labels else { return None };
            return Some(-*logs.get(label as usize)?);
        }
        let mut truths = self.log_probabilities((-&logits).view())?;
        for &label in labels {
            *truths.get_mut(label as usize)? = *logs.get(label as usize)?;
        }
        Some(-truths.mean()?)
    }

    /// A score as people read it, padded for a table: a percentage, or a regression's value.
    pub fn format(self, score: f32) -> String {
        match self {
            Self::SingleLabel | Self::MultiLabel => format!("{:6.2}%", 100.0 * score),
            Self::Regression => format!("{score:>10}"),
        }
    }

    /// A finite logit that has this probability, for a graph that ends in its own softmax or sigmoid.
    pub(crate) fn logit(self, probability: f32) -> f32 {
        let log = |share: f32| share.max(f32::MIN_POSITIVE).ln();
        match self {
            Self::MultiLabel => log(probability) - log(1.0 - probability),
            Self::SingleLabel | Self::Regression => log(probability),
        }
    }
}

fn log_sum_exp(values: ArrayView1<f64>) -> f64 {
    let largest = values.fold(f64::NEG_INFINITY, |largest, &value| largest.max(value));
    largest + values.iter().map(|value| (value - largest).exp()).sum::<f64>().ln()
}
