//! Average precision as COCO defines it and pycocotools computes it.

use std::ops::RangeInclusive;

use fatwood_datasets::{Bounds, Object};
use fatwood_models::Detection;

use super::statistics::mean;

/// The IoUs are 0.5, 0.55 and so on.
pub(super) const IOUS: usize = 10;
/// Precision is read at the recalls 0, 0.01 and so on.
const RECALLS: usize = 101;
/// Of a picture's boxes of one class, so many count.
pub(super) const MOST: usize = 100;

/// The areas, in pixels, of all objects and of small, medium and large ones.
pub(super) const SIZES: [RangeInclusive<f32>; 4] = [0.0..=1e10, 0.0..=1024.0, 1024.0..=9216.0, 9216.0..=1e10];

/// What came of a box that a detector gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    /// It found the true box at this place.
    Hit(usize),
    FalseAlarm,
    /// It lies in a crowd, or is of another size than is being scored.
    Ignored,
}

/// One picture's boxes of one class: those that were found, likeliest first, and the true ones.
pub(super) struct Comparison<'a> {
    pub found: Vec<&'a Detection>,
    pub truths: Vec<&'a Object>,
    /// For each that was found, those true ones that it overlaps enough for the least IoU, and by how much.
    overlaps: Vec<Vec<(usize, f64)>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(found: Vec<&'a Detection>, truths: Vec<&'a Object>) -> Self {
        let overlaps = |found: &&Detection| {
            let all = truths.iter().map(|truth| overlap(found.bounds, truth)).enumerate();
            all.filter(|&(_, overlap)| overlap >= least_iou(0)).collect()
        };
        Self { overlaps: found.iter().map(overlaps).collect(), found, truths }
    }

    /// Forgets all that were found but so many.
    pub(super) fn keep_likeliest(&mut self, count: usize) {
        self.found.truncate(count);
        self.overlaps.truncate(count);
    }

    /// How many of the true boxes count among objects of this `size`.
    pub(super) fn counted(&self, size: &RangeInclusive<f32>) -> usize {
        self.truths.iter().filter(|truth| counts(truth, size)).count()
    }

    /// Each found box in turn takes the free true one that it overlaps most. One that counts goes before any other.
    pub(super) fn outcomes(&self, size: &RangeInclusive<f32>, iou: usize) -> Vec<Outcome> {
        let mut is_taken = vec![false; self.truths.len()];
        let outcome = |(found, overlaps): (&&Detection, &Vec<(usize, f64)>)| {
            let is_open = |&&(truth, overlap): &&(usize, f64)| {
                overlap >= least_iou(iou) && (!is_taken[truth] || self.truths[truth].is_crowd)
            };
            let rank =
                |&(truth, overlap): &(usize, f64)| (counts(self.truths[truth], size), overlap.to_bits());
            match overlaps.iter().filter(is_open).max_by_key(|pair| rank(pair)) {
                Some(&(truth, _)) => {
                    is_taken[truth] = true;
                    if counts(self.truths[truth], size) { Outcome::Hit(truth) } else { Outcome::Ignored }
                }
                None if size.contains(&found.bounds.area()) => Outcome::FalseAlarm,
                None => Outcome::Ignored,
            }
        };
        self.found.iter().zip(&self.overlaps).map(outcome).collect()
    }
}

fn counts(truth: &Object, size: &RangeInclusive<f32>) -> bool {
    !truth.is_crowd && size.contains(&truth.area)
}

/// As NumPy's `linspace` rounds it.
fn least_iou(step: usize) -> f64 {
    0.5 + step as f64 * ((0.95 - 0.5) / 9.0)
}

/// The IoU or, with a crowd, the share of the found box that lies in it.
fn overlap(found: Bounds, truth: &Object) -> f64 {
    let area = |bounds: Bounds| {
        let [x0, y0, x1, y1] = <[f32; 4]>::from(bounds).map(f64::from);
        (x1 - x0).max(0.0) * (y1 - y0).max(0.0)
    };
    let shared = area(found.within(truth.bounds));
    shared / if truth.is_crowd { area(found) } else { area(found) + area(truth.bounds) - shared }
}

/// All boxes of one class, among objects of one size.
#[derive(Clone, Default)]
pub(super) struct Ranking {
    /// The number of true boxes.
    truths: usize,
    found: Vec<Ranked>,
}

/// A found box, with a bit for each IoU.
#[derive(Clone, Copy)]
struct Ranked {
    prob: f32,
    is_hit: u16,
    is_ignored: u16,
}

/// Precision against recall, at one IoU.
pub(super) struct Curve {
    /// At each recall, the best that is had there or beyond.
    pub precisions: [f64; RECALLS],
    /// The recall of all boxes together.
    pub recall: f64,
}

impl Curve {
    pub(super) fn average_precision(&self) -> f64 {
        mean(self.precisions).unwrap_or(0.0)
    }
}

impl Ranking {
    pub(super) fn add(&mut self, comparison: &Comparison, size: &RangeInclusive<f32>) {
        self.truths += comparison.counted(size);
        let mut ranked: Vec<_> = comparison
            .found
            .iter()
            .map(|found| Ranked { prob: found.prob, is_hit: 0, is_ignored: 0 })
            .collect();
        for iou in 0..IOUS {
            for (ranked, outcome) in ranked.iter_mut().zip(comparison.outcomes(size, iou)) {
                ranked.is_hit |= u16::from(matches!(outcome, Outcome::Hit(_))) << iou;
                ranked.is_ignored |= u16::from(outcome == Outcome::Ignored) << iou;
            }
        }
        self.found
            .extend(ranked.into_iter().filter(|ranked| (ranked.is_ignored.count_ones() as usize) < IOUS));
    }

    /// One for each IoU, or none if there is no true box.
    pub(super) fn into_curves(mut self) -> Vec<Curve> {
        self.found.sort_by(|a, b| b.prob.total_cmp(&a.prob));
        (0..IOUS).filter(|_| self.truths > 0).map(|iou| self.curve(iou)).collect()
    }

    fn curve(&self, iou: usize) -> Curve {
        // The precision at each hit.
        let mut at_hits = Vec::new();
        for (rank, ranked) in self.found.iter().filter(|ranked| ranked.is_ignored >> iou & 1 == 0).enumerate()
        {
            if ranked.is_hit >> iou & 1 == 1 {
                at_hits.push((at_hits.len() + 1) as f64 / (rank + 1) as f64);
            }
        }
        for hit in (1..at_hits.len()).rev() {
            at_hits[hit - 1] = at_hits[hit - 1].max(at_hits[hit]);
        }
        let recall = |hits: usize| hits as f64 / self.truths as f64;
        let mut hit = 0;
        let precisions = std::array::from_fn(|step| {
            while hit < at_hits.len() && recall(hit + 1) < step as f64 * 0.01 {
                hit += 1;
            }
            at_hits.get(hit).copied().unwrap_or(0.0)
        });
        Curve { precisions, recall: recall(at_hits.len()) }
    }
}
