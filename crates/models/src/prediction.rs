use std::sync::Arc;

use ndarray::ArrayView1;
use serde::Serialize;

/// How likely each class is for one picture.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    probabilities: Vec<f32>,
    labels: Arc<[String]>,
}

/// One class of a [`Prediction`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Guess {
    /// The class's place in the network's output.
    pub index: usize,
    /// Its name.
    pub label: String,
    /// Its probability, from 0 to 1.
    pub prob: f32,
}

impl Prediction {
    pub(crate) fn from_logits(logits: ArrayView1<f32>, labels: Arc<[String]>) -> Self {
        let largest = logits.fold(f32::NEG_INFINITY, |largest, &logit| largest.max(logit));
        let odds = logits.mapv(|logit| f64::from(logit - largest).exp());
        let total = odds.sum();
        Self { probabilities: odds.iter().map(|odds| (odds / total) as f32).collect(), labels }
    }

    pub(crate) fn from_probabilities(probabilities: ArrayView1<f32>, labels: Arc<[String]>) -> Self {
        Self { probabilities: probabilities.to_vec(), labels }
    }

    /// The probability of each class. They add up to 1, unless an ONNX graph gave each from its own `Sigmoid`.
    pub fn probabilities(&self) -> &[f32] {
        &self.probabilities
    }

    /// The `count` likeliest classes, likeliest first; all of them if there are fewer.
    pub fn top(&self, count: usize) -> Vec<Guess> {
        let mut ranked: Vec<_> = self.probabilities.iter().copied().enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let guess = |(index, prob): (usize, f32)| Guess { index, label: self.labels[index].clone(), prob };
        ranked.into_iter().take(count).map(guess).collect()
    }
}
