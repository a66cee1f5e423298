//! The formulas behind the scores.

use super::Reliability;

/// The normal distribution's quantile for a two-sided 95%.
const Z: f64 = 1.959_963_984_540_054;
const BINS: usize = 10;

pub(crate) fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// Wilson's 95% interval for a `share` that was seen among so many `samples`.
pub(crate) fn wilson(share: f64, samples: usize) -> [f64; 2] {
    let spread = Z * Z / samples as f64;
    let middle = (share + spread / 2.0) / (1.0 + spread);
    let radius = (spread * (share * (1.0 - share) + spread / 4.0)).sqrt() / (1.0 + spread);
    [(middle - radius).clamp(0.0, share), (middle + radius).clamp(share, 1.0)]
}

/// The average precision and the area under the ROC curve, from the scores of a class's samples and of the others.
/// Equal scores share one threshold.
pub(crate) fn ranking(mut positives: Vec<f32>, negatives: impl Iterator<Item = f32>) -> [Option<f64>; 2] {
    if positives.is_empty() {
        return [None; 2];
    }
    positives.sort_unstable_by(f32::total_cmp);
    let below = |score: f32| positives.partition_point(|&positive| positive < score);
    // How many negatives reach so many positives, and no more.
    let mut reaching = vec![0; positives.len() + 1];
    let mut half_wins = 0;
    let mut count = 0;
    for score in negatives {
        let reached = positives.partition_point(|&positive| positive <= score);
        reaching[reached] += 1;
        half_wins += 2 * positives.len() - reached - below(score);
        count += 1;
    }
    let mut false_alarms = 0;
    let precisions = positives.iter().enumerate().rev().filter_map(|(index, &score)| {
        false_alarms += reaching[index + 1];
        let hits = positives.len() - below(score);
        share(hits, hits + false_alarms)
    });
    [mean(precisions), share(half_wins, 2 * positives.len() * count)]
}

/// Probabilities by their tenth, with how many came true.
#[derive(Default)]
pub(crate) struct Bins([(usize, f64, usize); BINS]);

impl Bins {
    pub(crate) fn add(&mut self, probability: f32, came_true: bool) {
        let probability = f64::from(probability);
        let bin = ((probability * BINS as f64).ceil() as usize).clamp(1, BINS) - 1;
        let (count, sum, hits) = &mut self.0[bin];
        *count += 1;
        *sum += probability;
        *hits += usize::from(came_true);
    }

    pub(super) fn reliability(&self) -> Vec<Reliability> {
        let bin = |&(count, sum, hits): &(usize, f64, usize)| {
            Some(Reliability { count, said: sum / count as f64, found: share(hits, count)? })
        };
        self.0.iter().filter_map(bin).collect()
    }

    /// The expected calibration error.
    pub(super) fn error(&self) -> f64 {
        let distance: f64 = self.0.iter().map(|&(_, sum, hits)| (sum - hits as f64).abs()).sum();
        distance / self.0.iter().map(|bin| bin.0).sum::<usize>().max(1) as f64
    }
}
