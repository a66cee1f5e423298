use std::sync::Arc;

use serde::Serialize;

use crate::Problem;

/// How likely each class is for one picture.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    probabilities: Vec<f32>,
    labels: Arc<[String]>,
    problem: Problem,
}

/// One class of a [`Prediction`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Guess {
    /// The class's place in the network's output.
    pub index: usize,
    /// Its name.
    pub label: String,
    /// Its probability, from 0 to 1, or a [regression's](crate::Problem::Regression) value.
    pub prob: f32,
}

impl Prediction {
    pub(crate) fn new(probabilities: Vec<f32>, labels: Arc<[String]>, problem: Problem) -> Self {
        Self { probabilities, labels, problem }
    }

    /// Other scores for the same classes.
    pub(crate) fn with_probabilities(&self, probabilities: Vec<f32>) -> Self {
        Self { probabilities, ..self.clone() }
    }

    /// The score of each class, as the model's [`Problem`](crate::Problem) has it.
    pub fn probabilities(&self) -> &[f32] {
        &self.probabilities
    }

    /// The model's answer, likeliest first.
    ///
    /// With one class for each picture it is the likeliest, or nothing if that is below the `threshold`. With several
    /// labels it is all that reach the threshold, which by default is [a half](Problem::LABEL_THRESHOLD). A regression
    /// gives all its values.
    pub fn chosen(&self, threshold: Option<f32>) -> Vec<Guess> {
        let reaching = |least: f32| self.probabilities.iter().filter(|&&prob| prob >= least).count();
        self.top(match self.problem {
            Problem::SingleLabel => reaching(threshold.unwrap_or(0.0)).min(1),
            Problem::MultiLabel => reaching(threshold.unwrap_or(Problem::LABEL_THRESHOLD)),
            Problem::Regression => self.probabilities.len(),
        })
    }

    /// The `count` likeliest classes, likeliest first; all of them if there are fewer.
    pub fn top(&self, count: usize) -> Vec<Guess> {
        let mut ranked: Vec<_> = self.probabilities.iter().copied().enumerate().collect();
        let order = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if count < ranked.len() {
            ranked.select_nth_unstable_by(count, order);
            ranked.truncate(count);
        }
        ranked.sort_unstable_by(order);
        let guess = |(index, prob): (usize, f32)| Guess { index, label: self.labels[index].clone(), prob };
        ranked.into_iter().map(guess).collect()
    }
}
