//! What a model's outputs mean. Whatever labels, scores, saves or exports a model asks here.

use ndarray::{Array1, ArrayView1};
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
    /// This problem, for a network with so many outputs. A softmax of one would always be 1.
    pub(crate) fn with_outputs(self, outputs: usize) -> Self {
        if self == Self::SingleLabel && outputs == 1 { Self::MultiLabel } else { self }
    }

    /// The scores of one picture.
    pub(crate) fn scores(self, logits: ArrayView1<f32>) -> Vec<f32> {
        match self.log_probabilities(logits) {
            Some(logs) => logs.iter().map(|log| log.exp() as f32).collect(),
            None => logits.to_vec(),
        }
    }

    /// The logarithm of each label's probability, which is finite even where that rounds to 0. A regression has none.
    pub fn log_probabilities(self, logits: ArrayView1<f32>) -> Option<Array1<f64>> {
        let logits = logits.mapv(f64::from);
        match self {
            Self::SingleLabel => {
                let shifted = &logits - logits.fold(f64::NEG_INFINITY, |largest, &logit| largest.max(logit));
                Some(&shifted - shifted.exp().sum().ln())
            }
            Self::MultiLabel => Some(logits.mapv(|logit| logit.min(0.0) - (-logit.abs()).exp().ln_1p())),
            Self::Regression => None,
        }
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
