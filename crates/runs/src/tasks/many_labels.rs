//! Each sample has any of the labels, or none.

use fatwood_datasets::{Batch, Collection};
use fatwood_models::Problem;
use fatwood_nn::ndarray::{ArrayView1, ArrayView2};
use fatwood_trainer::Targets;
use maud::{Markup, html};

use super::label_loss::{AllRight, LabelLoss};
use super::{Dissent, Labelling, LearningTask, Tally, class_weights, dense, entropy, mixed, thresholds};
use crate::error::{Error, ErrorKind};
use crate::evaluation::passing::Passing;
use crate::evaluation::statistics::{mean, share};
use crate::evaluation::{Evaluator, Usual};
use crate::report::{Scored, gallery, tables};
use crate::settings::Loop;
use crate::{ClassScore, Evaluation, Measure, Mistake, Training};

const THRESHOLDS: [f64; 7] = [0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9];
/// The most labels that a caption names in one line.
const NAMED: usize = 6;
/// A label is doubted from this probability against it. Among many labels some are always near a half.
const SURE: f32 = 0.7;

pub(crate) struct ManyLabels {
    /// The probability from which a label counts as given, if not the usual one.
    pub threshold: Option<f64>,
}

impl Labelling for ManyLabels {
    fn problem(&self) -> Problem {
        Problem::MultiLabel
    }

    fn check(&self, settings: &Training, train: &Collection) -> Result<(), Error> {
        let mut sets = (0..train.len()).map(|index| train.labels_of(index));
        if sets.clone().all(|labels| labels == train.labels_of(0)) {
            let fault = "all samples have the same labels, so there is nothing to tell apart";
            return Err(ErrorKind::Data.at(&settings.data, fault));
        }
        if settings.keep_by == Some(Measure::Top5Accuracy) {
            return Err(ErrorKind::Setting.because("top-5 accuracy is a score for one label for each sample"));
        }
        if sets.all(|labels| labels.len() == 1) {
            log::warn!("every sample has exactly one label; in a table, `;` parts the labels of a cell");
        }
        Ok(())
    }

    fn least_loss(&self, smoothing: f64, _: usize) -> f64 {
        entropy(smoothing / 2.0) + entropy(1.0 - smoothing / 2.0)
    }

    fn dissent(&self, logits: ArrayView1<f32>, labels: &[u32]) -> Dissent {
        let against =
            |class: usize| if labels.contains(&(class as u32)) { -logits[class] } else { logits[class] };
        let class = (0..logits.len()).max_by(|&a, &b| against(a).total_cmp(&against(b))).unwrap_or(0);
        let prob = 1.0 / (1.0 + (-against(class)).exp());
        Dissent { class, prob, margin: prob - SURE }
    }
}

impl LearningTask for ManyLabels {
    fn labelling(&self) -> Option<&dyn Labelling> {
        Some(self)
    }

    fn usual_measure(&self) -> Measure {
        Measure::Map
    }

    fn targets<'a>(&self, samples: &'a Collection, batch: &Batch) -> Targets<'a> {
        mixed(samples, batch).unwrap_or_else(|| dense(samples, batch.indices()).into())
    }

    fn with_loss<'a>(
        &self,
        trainer: Loop<'a>,
        settings: &Training,
        train: &Collection,
    ) -> Result<Loop<'a>, Error> {
        let items = train.items().count();
        let odds = |count: usize| {
            if count == 0 || count == items { 1.0 } else { (items - count) as f32 / count as f32 }
        };
        let weights = class_weights(settings, &train.counts(), odds)?;
        let loss = LabelLoss::new(settings.label_smoothing.unwrap_or(0.0), weights)?;
        Ok(trainer.loss(loss).metric(AllRight))
    }

    fn tally(&self, samples: &Collection) -> Box<dyn Tally> {
        let threshold = self.threshold.unwrap_or(Problem::LABEL_THRESHOLD.into());
        let steps = thresholds(&THRESHOLDS, Some(threshold)).into_iter().map(Passing::new);
        Box::new(Count { threshold, evaluator: Evaluator::new(samples), steps: steps.collect() })
    }

    fn sections(&self, scored: &Scored) -> Markup {
        let Evaluation { classes, tradeoff, threshold, .. } = scored.evaluation;
        // Those of `these` that are not among `those`. The worst comes first, with its probability.
        let named = |these: &[usize], those: &[usize], worst: Option<&Mistake>| {
            let mut labels: Vec<_> = these.iter().copied().filter(|label| !those.contains(label)).collect();
            labels.sort_by_key(|&label| worst.is_none_or(|worst| worst.guess != label));
            let name = |&label: &usize| match worst.filter(|worst| worst.guess == label) {
                Some(worst) => format!("{} ({:.0}%)", classes[label].name, 100.0 * worst.prob),
                None => classes[label].name.clone(),
            };
            let more = (labels.len() > NAMED).then(|| format!("{} more", labels.len() - NAMED));
            let names: Vec<_> = labels.iter().take(NAMED).map(name).chain(more).collect();
            (!names.is_empty()).then(|| names.join(", "))
        };
        let caption = |mistake: &Mistake| {
            let Mistake { labels, guesses, .. } = mistake;
            html! {
                div { b { @if let Some(all) = named(labels, &[], None) { (all) } @else { i { "no labels" } } } }
                @if let Some(added) = named(guesses, labels, Some(mistake)) { div { "added " em { (added) } } }
                @if let Some(missed) = named(labels, guesses, Some(mistake)) { div { "missed " em { (missed) } } }
            }
        };
        let absent = classes.iter().filter(|class| class.samples == 0).count();
        html! {
            (tables::scores(scored))
            p.note {
                "A label counts as given from a probability of " (threshold.unwrap_or_default())
                ". For the accuracy, a sample is right only if all its labels are."
                @if absent > 0 { " Labels with no samples here (" (absent) ") count as 0 in mAP and the macro scores." }
            }
            h2 { "Labels" }
            (tables::classes(classes))
            .pair.even {
                section { h2 { "Precision against recall" } (tables::tradeoff(tradeoff, "labels")) }
                section { h2 { "Calibration" } (tables::reliability(scored.evaluation, "Labels")) }
            }
            (gallery::mistakes(scored, &caption))
            (gallery::suspects(scored, &caption))
        }
    }
}

struct Count {
    threshold: f64,
    evaluator: Evaluator,
    steps: Vec<Passing>,
}

impl Tally for Count {
    fn add(&mut self, logits: ArrayView2<f32>, sample: usize) -> Result<(), Error> {
        let labels = self.evaluator.samples.labels_of(sample).to_vec();
        let logs = Problem::MultiLabel.log_probabilities(logits).expect("the problem has classes");
        let loss =
            Problem::MultiLabel.loss_of_set(logits, &labels).expect("the labels are among the classes");
        let probabilities = logs.mapv(|log| log.exp() as f32);
        let mut guesses = Vec::new();
        let mut worst = 0;
        let mut worst_error = -1.0;
        for (class, &probability) in probabilities.iter().enumerate() {
            let is_true = labels.contains(&(class as u32));
            let is_given = probability >= self.threshold as f32;
            guesses.extend(is_given.then_some(class));
            let error = if is_true { 1.0 - probability } else { probability };
            if is_given != is_true && error > worst_error {
                worst = class;
                worst_error = error;
            }
            self.evaluator.bins.add(probability, is_true);
            for step in self.steps.iter_mut().filter(|step| probability >= step.threshold as f32) {
                step.add(is_true);
            }
        }
        self.evaluator.add(sample, probabilities.view(), guesses, loss, [worst; 2]);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Evaluation {
        let is_unusual = |mistake: &Mistake, usual: Usual| match mistake.labels.contains(&mistake.guess) {
            true => usual.others.is_some_and(|others| mistake.prob <= others),
            false => usual.own.is_some_and(|own| mistake.prob >= own),
        };
        let is_sure =
            |mistake: &Mistake, usual| mistake.dissent() > SURE.into() && is_unusual(mistake, usual);
        let mut done = self.evaluator.finish(|_| true, is_sure);
        let balanced = |class: &ClassScore| {
            let others = done.rows.len() - class.samples;
            mean(
                [class.recall(), share(others - (class.guessed - class.right), others)].into_iter().flatten(),
            )
        };
        done.score.balanced_accuracy = mean(done.classes.iter().filter_map(balanced));
        let precisions = done.classes.iter().map(|class| class.average_precision.unwrap_or(0.0));
        done.score.map = mean(precisions).filter(|_| done.probabilities().is_some());
        let labelled = done.classes.iter().map(|class| class.samples).sum();

        done.tradeoff = self.steps.into_iter().map(|step| step.tradeoff(labelled)).collect();
        done.threshold = Some(self.threshold);
        done
    }
}
