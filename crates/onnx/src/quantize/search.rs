//! Which layers stay in floats.

use ndarray::{Array2, ArrayViewD, Axis, Slice};

use super::likeness::Likeness;
use super::rewrite::Rewriter;
use super::trials::Trials;
use crate::error::Error;

/// The samples on which each layer is tried alone.
const PROBES: usize = 4;
/// With less of the multiplications in integers, a file is hardly quicker than it was.
const MIN_SHARE: f64 = 1.0 / 3.0;

pub(super) struct Search<'a, 'b> {
    pub trials: &'a mut Trials,
    pub rewriter: &'a Rewriter,
    pub samples: ArrayViewD<'b, f32>,
    /// Their scores in floats.
    pub wanted: &'a Array2<f32>,
    pub has_classes: bool,
}

impl Search<'_, '_> {
    /// For each layer, whether to quantize it. Those that do the most harm for their work go back to floats first, until
    /// the `goal` is met or too little would be left.
    pub(super) fn choose(mut self, goal: f64) -> Result<Vec<bool>, Error> {
        let count = self.rewriter.layers.len();
        if self.meets(goal, &vec![true; count])? {
            return Ok(vec![true; count]);
        }
        let mut harms = Vec::new();
        for (index, layer) in self.rewriter.layers.iter().enumerate() {
            let alone: Vec<_> = (0..count).map(|other| other == index).collect();
            let step = self.wanted.nrows().div_ceil(PROBES);
            harms.push(self.compare(&alone, step)?.error / layer.multiplications);
        }
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by(|&a, &b| harms[b].total_cmp(&harms[a]));
        let without =
            |worst: usize| -> Vec<_> { (0..count).map(|layer| !order[..worst].contains(&layer)).collect() };

        let mut too_few = 0;
        let mut enough =
            (0..count).rfind(|&worst| self.rewriter.share(&without(worst)) >= MIN_SHARE).unwrap_or(0);
        while too_few + 1 < enough {
            let middle = too_few.midpoint(enough);
            *(if self.meets(goal, &without(middle))? { &mut enough } else { &mut too_few }) = middle;
        }
        Ok(without(enough))
    }

    fn meets(&mut self, goal: f64, chosen: &[bool]) -> Result<bool, Error> {
        let likeness = self.compare(chosen, 1)?;
        Ok(if self.has_classes { likeness.expected_agreement } else { likeness.similarity } >= goal)
    }

    /// On one of every `step` samples.
    fn compare(&mut self, chosen: &[bool], step: usize) -> Result<Likeness, Error> {
        let some = Slice::from(..).step_by(step as isize);
        let got = self.trials.scores(&self.rewriter.nodes(chosen), self.samples.slice_axis(Axis(0), some))?;
        Ok(Likeness::new(self.wanted.slice_axis(Axis(0), some), got.view()))
    }
}
