//! The running statistics of batch normalizations. They lie outside the memory, where no optimizer reaches them.

use std::ops::Range;

use crate::error::Cause;
use crate::params::NormSpec;

#[derive(Clone, Debug)]
pub(crate) struct Statistics {
    /// Each normalization's mean and then its variance: the graph's state.
    pub row: Vec<f32>,
    pub norms: Vec<Running>,
}

#[derive(Clone, Debug)]
pub(crate) struct Running {
    /// The layer's name.
    pub name: String,
    /// Where its mean lies in the row.
    pub mean: Range<usize>,
    pub variance: Range<usize>,
    pub batches: i64,
}

/// What a training pass measured for one normalization.
pub(crate) struct Measurement<'a> {
    pub mean: &'a [f32],
    /// Of the population.
    pub variance: &'a [f32],
    /// The values of each channel.
    pub count: usize,
}

impl Statistics {
    /// Means of 0 and variances of 1.
    pub(crate) fn new(specs: &[NormSpec]) -> Result<Self, Cause> {
        let len = specs.iter().map(|spec| 2 * spec.channels).sum();
        let mut row = Vec::new();
        row.try_reserve_exact(len).map_err(|_| Cause::TooLarge(format!("{len} running statistics")))?;
        let mut append = |channels: usize, value: f32| {
            row.resize(row.len() + channels, value);
            row.len() - channels..row.len()
        };
        let running = |spec: &NormSpec| Running {
            name: spec.name.clone(),
            mean: append(spec.channels, 0.0),
            variance: append(spec.channels, 1.0),
            batches: 0,
        };
        let norms = specs.iter().map(running).collect();
        Ok(Self { row, norms })
    }

    /// Takes over the statistics of each normalization that has the same name and size in `other`.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        for own in &mut self.norms {
            let same = |given: &&Running| given.name == own.name && given.mean.len() == own.mean.len();
            if let Some(given) = other.norms.iter().find(same) {
                self.row[own.mean.clone()].copy_from_slice(&other.row[given.mean.clone()]);
                self.row[own.variance.clone()].copy_from_slice(&other.row[given.variance.clone()]);
                own.batches = given.batches;
            }
        }
    }

    /// Moves a normalization's statistics towards a batch's. A batch that is not finite ends training, and must leave
    /// the model whole, so it is ignored.
    pub(crate) fn update(&mut self, norm: usize, batch: &Measurement<'_>, momentum: f32) {
        if !batch.mean.iter().chain(batch.variance).all(|value| value.is_finite()) {
            return;
        }
        let running = &mut self.norms[norm];
        let unbias = batch.count as f32 / (batch.count - 1) as f32;
        for (old, new) in self.row[running.mean.clone()].iter_mut().zip(batch.mean) {
            *old += momentum * (new - *old);
        }
        for (old, new) in self.row[running.variance.clone()].iter_mut().zip(batch.variance) {
            *old += momentum * (new * unbias - *old);
        }
        running.batches = running.batches.saturating_add(1);
    }
}
