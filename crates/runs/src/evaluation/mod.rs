//! From a model's outputs to its scores, its confusions and its worst mistakes.

mod boxes;
mod coco;
mod evaluator;
pub(crate) mod passing;
mod rows;
pub(crate) mod statistics;

use std::collections::BTreeMap;

use fatwood_nn::ndarray::{Array2, ArrayView2};
use serde::Serialize;
use serde::ser::SerializeMap;

pub use self::boxes::BoxEvaluation;
pub(crate) use self::boxes::{BoxEvaluator, Verdict};
pub(crate) use self::evaluator::{Evaluator, MAX_KEPT, Usual};
pub use self::rows::Row;
use self::statistics::share;
use crate::Score;

/// How a model did on a set of samples, class by class.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Over all samples.
    #[serde(flatten)]
    pub score: Score,
    /// Wilson's 95% confidence interval of the accuracy. It holds for samples that are independent of each other.
    pub accuracy_interval: [f64; 2],
    /// The probability from which a label counted as given, if samples may have several, or a box as found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// What the logits were divided by, if the model was [calibrated](crate::Scoring::calibrate) on these samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The expected calibration error: the mean distance between what the [`reliability`](Self::reliability) says
    /// and finds.
    pub calibration_error: f64,
    /// How often probabilities came true, in ten bins of which the empty ones are left out. They are those of the
    /// guesses or, with several labels, of every label.
    pub reliability: Vec<Reliability>,
    /// With one label for each sample: how the model does if it answers only where it is sure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coverage: Vec<Coverage>,
    /// With several: how it does at other thresholds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tradeoff: Vec<Tradeoff>,
    /// Each of the model's classes, in its order.
    pub classes: Vec<ClassScore>,
    /// The wrong guesses with the largest loss, worst first; at most 24.
    pub mistakes: Vec<Mistake>,
    /// The mistakes in which the label is likely at fault, the likeliest first: the model is at least as sure of
    /// its answer as it is, on average, of the samples that are labelled so, or gives it over 0.95.
    pub suspects: Vec<Mistake>,
    /// What only a detector has. It has no mistakes, suspects or rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boxes: Option<BoxEvaluation>,
    /// Each picture or clip, in the data's order.
    #[serde(skip)]
    pub rows: Vec<Row>,
    #[serde(skip)]
    probabilities: Option<Array2<f32>>,
}

impl Evaluation {
    /// The probability of each class for each of the [`rows`](Self::rows), unless they are more than 2²⁶ numbers.
    /// There is no mAP or AUC then either.
    pub fn probabilities(&self) -> Option<ArrayView2<'_, f32>> {
        self.probabilities.as_ref().map(|all| all.view())
    }
}

/// One class of an [`Evaluation`]. For a detector, a sample is a box.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClassScore {
    /// Its name.
    pub name: String,
    /// The samples that have this label.
    pub samples: usize,
    /// Those of them that the model got right.
    pub right: usize,
    /// The samples of any class that the model gave this label.
    pub guessed: usize,
    /// Its row of the confusion matrix: how many of its samples got each class. Zeros are left out.
    pub guesses: BTreeMap<usize, usize>,
    /// The mean of the precision at each of its samples, when all are ranked by its probability. For boxes it is COCO's.
    pub average_precision: Option<f64>,
    /// For boxes: that where one counts as found from an IoU of 0.5.
    pub average_precision50: Option<f64>,
    /// The area under its ROC curve: how often one of its samples ranks above another sample.
    pub auc: Option<f64>,
}

impl ClassScore {
    fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            samples: 0,
            right: 0,
            guessed: 0,
            guesses: BTreeMap::new(),
            average_precision: None,
            average_precision50: None,
            auc: None,
        }
    }

    /// The share of its samples that the model got right, if it has any.
    pub fn recall(&self) -> Option<f64> {
        share(self.right, self.samples)
    }

    /// The share of the guesses for this class that were right, if there were any.
    pub fn precision(&self) -> Option<f64> {
        share(self.right, self.guessed)
    }

    /// The harmonic mean of the two, if it has samples or was guessed.
    pub fn f1(&self) -> Option<f64> {
        share(2 * self.right, self.samples + self.guessed)
    }
}

/// With its precision, recall and F1.
impl Serialize for ClassScore {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("samples", &self.samples)?;
        map.serialize_entry("right", &self.right)?;
        map.serialize_entry("guessed", &self.guessed)?;
        map.serialize_entry("guesses", &self.guesses)?;
        map.serialize_entry("precision", &self.precision())?;
        map.serialize_entry("recall", &self.recall())?;
        map.serialize_entry("f1", &self.f1())?;
        map.serialize_entry("average_precision", &self.average_precision)?;
        if let Some(precision) = &self.average_precision50 {
            map.serialize_entry("average_precision50", precision)?;
        }
        map.serialize_entry("auc", &self.auc)?;
        map.end()
    }
}

/// A sample that got the wrong label.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mistake {
    /// Its file, or its place in the data.
    pub name: String,
    /// Its class. With several labels, this and `guess` are both the one that the model is most wrong about.
    pub label: usize,
    /// The model's guess.
    pub guess: usize,
    /// The probability that the model gave to that guess.
    pub prob: f64,
    /// Its [loss](fatwood_models::Problem::loss).
    pub loss: f64,
    /// All its labels.
    pub labels: Vec<usize>,
    /// All that the model gave it.
    pub guesses: Vec<usize>,
    /// The sample that shows it.
    #[serde(skip)]
    pub(crate) sample: usize,
}

impl Mistake {
    /// How sure the model is that the label is wrong.
    pub(crate) fn dissent(&self) -> f64 {
        if self.labels.contains(&self.guess) { 1.0 - self.prob } else { self.prob }
    }
}

/// The answers of a model that says "unsure" below a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The least probability of an answer.
    pub threshold: f64,
    /// The samples that get one.
    pub samples: usize,
    /// Their share of all.
    pub coverage: f64,
    /// The share of them that are right, if there are any.
    pub accuracy: Option<f64>,
}

/// All labels together, where each is given from a threshold on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tradeoff {
    /// The least probability of a label that is given.
    pub threshold: f64,
    /// The share of the given labels that are right, if there are any.
    pub precision: Option<f64>,
    /// The share of the true labels that are given, if there are any.
    pub recall: Option<f64>,
    /// The harmonic mean of the two.
    pub f1: Option<f64>,
}

/// The probabilities within one tenth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reliability {
    /// How many they are.
    pub count: usize,
    /// Their mean.
    pub said: f64,
    /// The share of them that came true.
    pub found: f64,
}
