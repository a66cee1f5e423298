//! How near a quantized file's scores are to those in floats.

use ndarray::{ArrayView1, ArrayView2};

pub(super) struct Likeness {
    /// The share of samples with the same best class.
    pub agreement: f64,
    /// The same for further samples, and so no more than that. A few samples seldom hold a near tie, so this tries each
    /// one's error on every one's lead.
    pub expected_agreement: f64,
    /// The cosine between all scores.
    pub similarity: f64,
    /// The sum of the squared differences.
    pub error: f64,
}

/// The place of the largest score, but for any that is `passed` over. On a tie it is the first.
fn best(scores: ArrayView1<'_, f32>, passed: Option<usize>) -> usize {
    let places = (0..scores.len()).filter(|&place| Some(place) != passed);
    places.reduce(|best, place| if scores[place] > scores[best] { place } else { best }).unwrap_or(0)
}

impl Likeness {
    /// Both have a row for each sample.
    pub(super) fn new(wanted: ArrayView2<'_, f32>, got: ArrayView2<'_, f32>) -> Self {
        let mut agreed = 0.0;
        let mut leads = Vec::new();
        let mut shifts = Vec::new();
        for (wanted, got) in wanted.rows().into_iter().zip(got.rows()) {
            let first = best(wanted, None);
            let second = best(wanted, Some(first));
            agreed += f64::from(best(got, None) == first);
            let lead = wanted[first] - wanted[second];
            leads.push(lead);
            shifts.push((got[first] - got[second] - lead).abs());
        }
        leads.sort_by(f32::total_cmp);
        // A shift goes the wrong way half of the time.
        let overturned: usize = shifts.iter().map(|shift| leads.partition_point(|lead| lead < shift)).sum();
        let count = leads.len() as f64;
        let agreement = agreed / count;

        let sum = |term: fn(f64, f64) -> f64| {
            wanted.iter().zip(got).map(|(&a, &b)| term(a.into(), b.into())).sum::<f64>()
        };
        let error = sum(|a, b| (a - b).powi(2));
        let cosine = sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt();
        Self {
            agreement,
            expected_agreement: agreement.min(1.0 - overturned as f64 / (2.0 * count * count)),
            similarity: match cosine {
                _ if error == 0.0 => 1.0,
                // One side is all zeros, or has overflowed.
                _ if cosine.is_nan() => 0.0,
                _ => cosine,
            },
            error,
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn an_error_that_would_overturn_another_sample_counts() {
        let wanted = array![[9.0, 0.0, 1.0], [0.0, 1.0, 0.5]];
        let likeness = Likeness::new(wanted.view(), array![[7.0, 0.0, 1.0], [0.0, 1.0, 0.5]].view());
        assert_eq!((likeness.agreement, likeness.expected_agreement, likeness.error), (1.0, 0.875, 4.0));
        let likeness = Likeness::new(wanted.view(), (-&wanted).view());
        assert_eq!((likeness.agreement, likeness.similarity), (0.0, -1.0));
    }
}
