//! Each sample has one of the classes.

use fatwood_datasets::{Batch, Collection};
use fatwood_models::Problem;
use fatwood_nn::ndarray::{Array1, ArrayView1, ArrayView2};
use fatwood_trainer::{Accuracy, CrossEntropy, Targets};
use maud::{Markup, html};

use super::{Dissent, Labelling, LearningTask, Tally, class_weights, entropy, mixed, thresholds};
use crate::error::{Error, ErrorKind};
use crate::evaluation::statistics::{mean, share};
use crate::evaluation::{Evaluator, Usual};
use crate::report::{Scored, confusion, gallery, tables};
use crate::settings::Loop;
use crate::{ClassScore, Coverage, Evaluation, Measure, Mistake, Training};

const THRESHOLDS: [f64; 7] = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];

#[derive(Clone, Copy)]
pub(crate) struct OneLabel {
    /// A model of sigmoids can be scored so too: its likeliest label is its guess.
    pub problem: Problem,
    /// One more at which to give the coverage.
    pub threshold: Option<f64>,
}

impl Labelling for OneLabel {
    fn problem(&self) -> Problem {
        self.problem
    }

    fn check(&self, settings: &Training, train: &Collection) -> Result<(), Error> {
        let [only] = train.classes() else { return Ok(()) };
        let fault = format!("all samples have the class {only:?}, so there is nothing to tell apart");
        Err(ErrorKind::Data.at(&settings.data, fault))
    }

    fn least_loss(&self, smoothing: f64, classes: usize) -> f64 {
        let spread = smoothing / classes as f64;
        entropy(1.0 - smoothing + spread) + (classes - 1) as f64 * entropy(spread)
    }

    fn dissent(&self, logits: ArrayView1<f32>, labels: &[u32]) -> Dissent {
        let label = labels[0] as usize;
        let others = (0..logits.len()).filter(|&class| class != label);
        let class = others.max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(label);
        let largest = logits[class].max(logits[label]);
        let sum = logits.fold(0.0, |sum, logit| sum + (logit - largest).exp());
        let [prob, own] = [class, label].map(|class| (logits[class] - largest).exp() / sum);
        Dissent { class, prob, margin: prob - own }
    }
}

impl LearningTask for OneLabel {
    fn labelling(&self) -> Option<&dyn Labelling> {
        Some(self)
    }

    fn usual_measure(&self) -> Measure {
        Measure::Accuracy
    }

    fn targets<'a>(&self, samples: &'a Collection, batch: &Batch) -> Targets<'a> {
        let labels = || batch.indices().iter().map(|&index| samples.labels()[index]).collect::<Array1<u32>>();
        mixed(samples, batch).unwrap_or_else(|| labels().into())
    }

    fn with_loss<'a>(
        &self,
        trainer: Loop<'a>,
        settings: &Training,
        train: &Collection,
    ) -> Result<Loop<'a>, Error> {
        let counts = train.counts();
        // scikit-learn's formula.
        let mean = counts.iter().sum::<usize>() as f32 / counts.len() as f32;
        let weights =
            class_weights(settings, &counts, |count| if count == 0 { 0.0 } else { mean / count as f32 })?;
        let mut loss = CrossEntropy::new().label_smoothing(settings.label_smoothing.unwrap_or(0.0));
        if let Some(weights) = weights {
            loss = loss.class_weights(weights);
        }
        Ok(trainer.loss(loss).metric(Accuracy))
    }

    fn tally(&self, samples: &Collection) -> Box<dyn Tally> {
        Box::new(Count { task: *self, evaluator: Evaluator::new(samples), in_top5: 0 })
    }

    fn sections(&self, scored: &Scored) -> Markup {
        let Evaluation { classes, coverage, .. } = scored.evaluation;
        let caption = |mistake: &Mistake| {
            html! {
                div { b { (classes[mistake.label].name) } }
                div { "taken for " em { (classes[mistake.guess].name) } (format!(", {:.0}%", 100.0 * mistake.prob)) }
            }
        };
        html! {
            (tables::scores(scored))
            .pair {
                section { h2 { "Confusions in " (scored.samples) } (confusion::matrix(classes)) }
                section { h2 { "Classes" } (tables::classes(classes)) }
            }
            .pair.even {
                section { h2 { "Accuracy against coverage" } (tables::coverage(coverage)) }
                section { h2 { "Calibration" } (tables::reliability(scored.evaluation, "Guesses")) }
            }
            (gallery::mistakes(scored, &caption))
            (gallery::suspects(scored, &caption))
        }
    }
}

struct Count {
    task: OneLabel,
    evaluator: Evaluator,
    in_top5: usize,
}

impl Tally for Count {
    fn add(&mut self, logits: ArrayView2<f32>, sample: usize) -> Result<(), Error> {
        let label = self.evaluator.samples.labels()[sample] as usize;
        // In logarithms, so that a sure mistake has a large loss and not an infinite one.
        let logs = self.task.problem.log_probabilities(logits).expect("the problem has classes");
        let loss = self.task.problem.loss(logits, label).expect("the label is one of the classes");
        let guess =
            (0..logs.len()).fold(0, |best, class| if logs[class] > logs[best] { class } else { best });
        // Of equals, scikit-learn's top k has the later ones.
        let ahead = (0..logs.len()).filter(|&class| (logs[class], class) > (logs[label], label));
        self.in_top5 += usize::from(ahead.count() < 5);

        let probabilities = logs.mapv(|log| log.exp() as f32);
        self.evaluator.bins.add(probabilities[guess], guess == label);
        self.evaluator.add(sample, probabilities.view(), vec![guess], loss, [label, guess]);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Evaluation {
        let is_sure = |mistake: &Mistake, usual: Usual| usual.own.is_some_and(|own| mistake.prob >= own);
        let mut done = self.evaluator.finish(|class| class.samples + class.guessed > 0, is_sure);
        done.score.balanced_accuracy = mean(done.classes.iter().filter_map(ClassScore::recall));
        done.score.top5_accuracy = share(self.in_top5, done.rows.len());
        done.score.map = mean(done.classes.iter().filter_map(|class| class.average_precision));
        let coverage = |threshold: f64| {
            let answered = done.rows.iter().filter(|row| row.prob >= threshold as f32);
            let samples = answered.clone().count();
            let accuracy = share(answered.filter(|row| row.guesses == row.labels).count(), samples);
            Coverage { threshold, samples, coverage: samples as f64 / done.rows.len() as f64, accuracy }
        };
        done.coverage = thresholds(&THRESHOLDS, self.task.threshold).into_iter().map(coverage).collect();
        done
    }
}
