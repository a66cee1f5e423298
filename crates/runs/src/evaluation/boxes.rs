//! From a detector's boxes to its scores, its misses and its false alarms.

use std::collections::BTreeSet;
use std::io::{self, Write};

use fatwood_datasets::{Bounds, Collection, Object};
use fatwood_files::csv_row;
use fatwood_models::Detection;
use serde::Serialize;

use super::coco::{Comparison, Curve, MOST, Outcome, Ranking, SIZES};
use super::passing::Passing;
use super::statistics::{Bins, mean, share, wilson};
use super::{ClassScore, Evaluation};
use crate::Score;

/// The thresholds at which precision and recall are given.
const THRESHOLDS: [f64; 7] = [0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9];
/// The place of 0.75 among the IoUs.
const IOU_75: usize = 5;

/// What an [`Evaluation`] has of a detector alone. A box counts as found from an IoU of 0.5.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BoxEvaluation {
    /// The true boxes that no box above the [threshold](Evaluation::threshold) found.
    pub misses: usize,
    /// The boxes above it that found none.
    pub false_alarms: usize,
    /// For each class, its precision at the recalls 0, 0.01 and so on to 1. That of a class with no true box is empty.
    pub curves: Vec<Vec<f64>>,
    /// Picture by picture.
    #[serde(skip)]
    pub(crate) verdicts: Vec<Verdict>,
    #[serde(skip)]
    names: Vec<String>,
    #[serde(skip)]
    classes: Vec<String>,
}

/// A box above the threshold, or a true one that was missed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub sample: usize,
    pub class: usize,
    pub bounds: Bounds,
    /// For a miss, that of the box below the threshold that found it, or 0.
    pub prob: f32,
    pub is_true: bool,
    pub is_given: bool,
}

impl Verdict {
    fn name(&self) -> &'static str {
        match (self.is_true, self.is_given) {
            (true, true) => "hit",
            (true, false) => "miss",
            (false, _) => "false alarm",
        }
    }
}

impl BoxEvaluation {
    pub(super) fn write_csv(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(csv_row(["input", "label", "verdict", "prob", "x0", "y0", "x1", "y1"]).as_bytes())?;
        for verdict in &self.verdicts {
            let words =
                [&self.names[verdict.sample], &self.classes[verdict.class], verdict.name()].map(String::from);
            let numbers = [verdict.prob].into_iter().chain(<[f32; 4]>::from(verdict.bounds));
            out.write_all(csv_row(words.into_iter().chain(numbers.map(|it| it.to_string()))).as_bytes())?;
        }
        Ok(())
    }
}

/// A detector's [`Evaluation`] in the making.
pub(crate) struct BoxEvaluator {
    pub samples: Collection,
    /// The probability that a box must pass to be given.
    threshold: f64,
    /// For each class and size.
    rankings: Vec<[Ranking; 4]>,
    verdicts: Vec<Verdict>,
    passing: [Passing; THRESHOLDS.len()],
    bins: Bins,
}

impl BoxEvaluator {
    /// Boxes down to this probability count for the mAP.
    pub(crate) const LEAST_PROB: f32 = 0.001;

    pub(crate) fn new(samples: &Collection, threshold: f64) -> Self {
        Self {
            samples: samples.clone(),
            threshold,
            rankings: vec![Default::default(); samples.classes().len()],
            verdicts: Vec::new(),
            passing: THRESHOLDS.map(Passing::new),
            bins: Bins::default(),
        }
    }

    /// Adds what was `found` in the next sample, likeliest first.
    pub(crate) fn add(&mut self, sample: usize, found: &[Detection]) {
        let objects = self.samples.objects(sample).to_vec();
        let class_of = |object: &Object| object.class as usize;
        let classes: BTreeSet<_> =
            found.iter().map(|found| found.index).chain(objects.iter().map(class_of)).collect();
        for class in classes {
            let found: Vec<_> = found.iter().filter(|found| found.index == class).collect();
            let truths: Vec<_> = objects.iter().filter(|object| class_of(object) == class).collect();
            let mut comparison = Comparison::new(found, truths);
            self.give_verdicts(sample, class, &comparison);
            // Only the mAP has COCO's cap. A box past it is still given, and is no miss.
            comparison.keep_likeliest(MOST);
            for (ranking, size) in self.rankings[class].iter_mut().zip(&SIZES) {
                ranking.add(&comparison, size);
            }
        }
    }

    fn give_verdicts(&mut self, sample: usize, class: usize, comparison: &Comparison) {
        let passes = |prob: f32, threshold: f64| prob > threshold as f32;
        let mut probs = vec![0.0; comparison.truths.len()];
        for (found, outcome) in comparison.found.iter().zip(comparison.outcomes(&SIZES[0], 0)) {
            let &&Detection { bounds, prob, .. } = found;
            match outcome {
                Outcome::Ignored => continue,
                Outcome::Hit(truth) => probs[truth] = prob,
                Outcome::FalseAlarm => {}
            }
            let is_true = outcome != Outcome::FalseAlarm;
            for passing in self.passing.iter_mut().filter(|passing| passes(prob, passing.threshold)) {
                passing.add(is_true);
            }
            if passes(prob, self.threshold) {
                self.bins.add(prob, is_true);
                self.verdicts.push(Verdict { sample, class, bounds, prob, is_true, is_given: true });
            }
        }
        for (truth, prob) in comparison.truths.iter().zip(probs) {
            if !truth.is_crowd && !passes(prob, self.threshold) {
                self.verdicts.push(Verdict {
                    sample,
                    class,
                    bounds: truth.bounds,
                    prob,
                    is_true: true,
                    is_given: false,
                });
            }
        }
    }

    pub(crate) fn finish(self, loss: f64) -> Evaluation {
        let Self { samples, threshold, rankings, verdicts, passing, bins } = self;
        let curves: Vec<_> = rankings.into_iter().map(|sizes| sizes.map(Ranking::into_curves)).collect();
        let mut classes: Vec<_> = samples.classes().iter().map(|name| ClassScore::new(name)).collect();
        for verdict in &verdicts {
            let class = &mut classes[verdict.class];
            class.samples += usize::from(verdict.is_true);
            class.guessed += usize::from(verdict.is_given);
            class.right += usize::from(verdict.is_true && verdict.is_given);
        }
        for (class, [curves, ..]) in classes.iter_mut().zip(&curves) {
            class.average_precision = mean(curves.iter().map(Curve::average_precision));
            class.average_precision50 = curves.first().map(Curve::average_precision);
        }

        let total = |count: fn(&ClassScore) -> usize| classes.iter().map(count).sum::<usize>();
        let truths = total(|class| class.samples);
        let hits = total(|class| class.right);
        let recall = share(hits, truths).unwrap_or(0.0);
        let of_size = |size: usize| curves.iter().flat_map(move |sizes| &sizes[size]);
        let map_of = |size| mean(of_size(size).map(Curve::average_precision));
        let map_at =
            |iou: usize| mean(curves.iter().filter_map(|[all, ..]| Some(all.get(iou)?.average_precision())));
        // Pictures with no true box at all have an mAP of 0, as nothing is there to be found.
        let score = Score {
            map: map_of(0).or(Some(0.0)),
            map50: map_at(0).or(Some(0.0)),
            map75: map_at(IOU_75),
            map_small: map_of(1),
            map_medium: map_of(2),
            map_large: map_of(3),
            mar: mean(of_size(0).map(|curve| curve.recall)),
            ..Score::new(samples.len(), loss, recall).with_means_of(&classes, |class| class.samples > 0)
        };

        let boxes = BoxEvaluation {
            misses: truths - hits,
            false_alarms: total(|class| class.guessed) - hits,
            curves: curves
                .iter()
                .map(|[all, ..]| all.iter().take(1).flat_map(|it| it.precisions).collect())
                .collect(),
            verdicts,
            names: (0..samples.len()).map(|sample| samples.name(sample)).collect(),
            classes: samples.classes().into(),
        };
        Evaluation {
            score,
            accuracy_interval: wilson(recall, truths.max(1)),
            threshold: Some(threshold),
            temperature: None,
            calibration_error: bins.error(),
            reliability: bins.reliability(),
            coverage: Vec::new(),
            tradeoff: passing.into_iter().map(|passing| passing.tradeoff(truths)).collect(),
            classes,
            mistakes: Vec::new(),
            suspects: Vec::new(),
            boxes: Some(boxes),
            rows: Vec::new(),
            probabilities: None,
        }
    }
}
