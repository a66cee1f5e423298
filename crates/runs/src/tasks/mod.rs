//! All that differs between one label for each sample, several, and boxes. The rest of the crate asks a [`LearningTask`],
//! and does not branch. What a classifier's outputs mean to `predict`, `export` and `serve` is its [`Problem`].

pub(crate) mod boxes;
mod label_loss;
mod many_labels;
mod one_label;

use std::sync::Arc;

use fatwood_datasets::{Batch, Collection};
use fatwood_models::Problem;
use fatwood_nn::Network;
use fatwood_nn::ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewD};
use fatwood_trainer::{Group, Targets};
use maud::Markup;

pub(crate) use self::many_labels::ManyLabels;
pub(crate) use self::one_label::OneLabel;
use crate::error::{Error, ErrorKind};
use crate::report::Scored;
use crate::settings::Loop;
use crate::{ClassWeights, Evaluation, Measure, Training};

pub(crate) trait LearningTask {
    /// What holds of a classifier's task alone.
    fn labelling(&self) -> Option<&dyn Labelling>;

    /// What the kept epoch goes by, unless the settings say.
    fn usual_measure(&self) -> Measure;

    /// What the loss compares a `batch` of these `samples` with.
    fn targets<'a>(&self, samples: &'a Collection, batch: &Batch) -> Targets<'a>;

    /// Gives `trainer` its loss, and the metric that is logged as `accuracy`.
    fn with_loss<'a>(
        &self,
        trainer: Loop<'a>,
        settings: &Training,
        train: &Collection,
    ) -> Result<Loop<'a>, Error>;

    /// The parameters that learn at the head's rate.
    fn head(&self, network: &Network) -> Option<Group> {
        network.head().map(Group::layer)
    }

    /// What is scored of the `network`'s answers to `inputs`, in row order.
    fn predictions(&self, network: &mut Network, inputs: ArrayViewD<f32>) -> Result<Vec<f32>, Error> {
        Ok(network.predict(inputs)?.iter().copied().collect())
    }

    /// Starts to score these `samples`.
    fn tally(&self, samples: &Collection) -> Box<dyn Tally>;

    /// The report's part on held-out samples.
    fn sections(&self, scored: &Scored) -> Markup;
}

/// A task in which a picture gets one logit for each class.
pub(crate) trait Labelling {
    /// How outputs become probabilities and answers. The trained model stores it.
    fn problem(&self) -> Problem;

    /// Refuses data and settings with which there is nothing to learn.
    fn check(&self, settings: &Training, train: &Collection) -> Result<(), Error>;

    /// The loss of perfect answers to targets with this much `smoothing`.
    fn least_loss(&self, smoothing: f64, classes: usize) -> f64;

    /// What one sample's `logits` hold most against its `labels`.
    fn dissent(&self, logits: ArrayView1<f32>, labels: &[u32]) -> Dissent;
}

/// The answer by which a model would most like to differ from a sample's labels.
pub(crate) struct Dissent {
    /// The class that it would give, or take away.
    pub class: usize,
    /// The probability of that answer.
    pub prob: f32,
    /// By how much that is more than the labels can bear. Above 0 it speaks against them.
    pub margin: f32,
}

/// An [`Evaluation`] in the making.
pub(crate) trait Tally {
    /// Adds the next picture or clip, which `sample` shows. It has a row of finite predictions for each of its pictures.
    /// The probabilities of a clip's are averaged.
    fn add(&mut self, predictions: ArrayView2<f32>, sample: usize) -> Result<(), Error>;

    fn finish(self: Box<Self>) -> Evaluation;
}

/// The task that `samples` pose to a classifier.
pub(crate) fn of(samples: &Collection) -> Arc<dyn LearningTask> {
    match samples.is_multi_label() {
        true => Arc::new(ManyLabels { threshold: None }),
        false => Arc::new(OneLabel { problem: Problem::SingleLabel, threshold: None }),
    }
}

/// Refuses data and settings with which there is nothing to learn.
pub(crate) fn check(settings: &Training, train: &Collection) -> Result<(), Error> {
    if let Some(measure) = settings.keep_by.filter(|measure| !measure.is_for(train.has_boxes())) {
        let data = if train.has_boxes() { "boxes" } else { "no boxes" };
        return Err(
            ErrorKind::Setting.because(format!("the data has {data}, and so gets no {}", measure.title()))
        );
    }
    match of(train).labelling().filter(|_| !train.has_boxes()) {
        Some(task) => task.check(settings, train),
        None => boxes::check(settings, train),
    }
}

/// The targets of a batch that was mixed, if it was.
fn mixed<'a>(samples: &Collection, batch: &Batch) -> Option<Targets<'a>> {
    let (share, partners) = batch.mixed()?;
    Some((dense(samples, batch.indices()) * share + dense(samples, partners) * (1.0 - share)).into())
}

/// A row for each of `indices`, with 1 for the sample's labels and 0 for the other classes.
fn dense(samples: &Collection, indices: &[usize]) -> Array2<f32> {
    let mut rows = Array2::zeros((indices.len(), samples.classes().len()));
    for (mut row, &index) in rows.outer_iter_mut().zip(indices) {
        samples.labels_of(index).iter().for_each(|&label| row[label as usize] = 1.0);
    }
    rows
}

/// The weight of each class, if the settings ask for any. `balanced` gives it for a class of so many samples.
fn class_weights(
    settings: &Training,
    counts: &[usize],
    balanced: impl Fn(usize) -> f32,
) -> Result<Option<Vec<f32>>, Error> {
    match &settings.class_weights {
        None => Ok(None),
        Some(ClassWeights::Balanced) => Ok(Some(counts.iter().copied().map(balanced).collect())),
        Some(ClassWeights::List(weights)) if weights.len() == counts.len() => Ok(Some(weights.clone())),
        Some(ClassWeights::List(weights)) => {
            let fault = format!("got {} class weights for {} classes", weights.len(), counts.len());
            Err(ErrorKind::Setting.because(fault))
        }
    }
}

/// The `usual` thresholds and the caller's, rising.
fn thresholds(usual: &[f64], own: Option<f64>) -> Vec<f64> {
    let mut all: Vec<_> = usual.iter().copied().chain(own).collect();
    all.sort_by(f64::total_cmp);
    all.dedup();
    all
}

/// The entropy that an outcome of this `probability` adds.
fn entropy(probability: f64) -> f64 {
    if probability > 0.0 { -probability * probability.ln() } else { 0.0 }
}
