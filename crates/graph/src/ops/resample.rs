//! Weighted sums along one axis.

use std::sync::Arc;

use ndarray::Axis;

use super::index::with_len;
use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, check_axis, exactly};
use crate::error::Error;
use crate::value::{Value, ValueId};

/// `(x)`: each place along an axis becomes a fixed, weighted sum of the input's places along it.
///
/// Resizing in any mode is one of these for each axis. So are a slice with a step, a mirrored border and a mean that
/// leaves out the padding.
#[derive(Clone, Debug, PartialEq)]
pub struct Resample {
    axis: usize,
    taps: Arc<[(u32, f32)]>,
    ends: Arc<[usize]>,
}

impl Resample {
    /// From the terms of each output: an index along `axis`, and its weight. An output with no terms is zero.
    pub fn new<T: IntoIterator<Item = (usize, f32)>>(
        axis: usize,
        outputs: impl IntoIterator<Item = T>,
    ) -> Self {
        let mut taps = Vec::new();
        let mut ends = Vec::new();
        for terms in outputs {
            // An index that saturates is refused by the shape rule.
            let narrow = |(index, weight): (usize, f32)| (index.try_into().unwrap_or(u32::MAX), weight);
            taps.extend(terms.into_iter().filter(|&(_, weight)| weight != 0.0).map(narrow));
            ends.push(taps.len());
        }
        Self { axis, taps: taps.into(), ends: ends.into() }
    }

    /// The places with these `indices`, as they are.
    pub fn picking(axis: usize, indices: impl IntoIterator<Item = usize>) -> Self {
        Self::new(axis, indices.into_iter().map(|index| [(index, 1.0)]))
    }

    /// The axis that changes.
    pub fn axis(&self) -> usize {
        self.axis
    }

    /// The terms of all outputs in one list, and where in it those of each output end.
    pub fn taps(&self) -> (&[(u32, f32)], &[usize]) {
        (&self.taps, &self.ends)
    }

    /// Each term as the place of its output, that of its input, and its weight.
    pub fn terms(&self) -> impl Iterator<Item = (usize, usize, f32)> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&*self.ends).enumerate().flat_map(|(output, (start, &end))| {
            self.taps[start..end].iter().map(move |&(input, weight)| (output, input as usize, weight))
        })
    }
}

impl Rules for Resample {
    fn name(&self) -> &str {
        "resample"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        check_axis(self.axis, x)?;
        let len = x[self.axis].min(u32::MAX as usize);
        match self.terms().find(|&(_, input, _)| input >= len) {
            Some((_, input, _)) => Err(format!("cannot take place {input} of axis {} of {x:?}", self.axis)),
            None => Ok(vec![with_len(x, self.axis, self.ends.len())]),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [x] = exactly(inputs)?;
        let axis = Axis(self.axis);
        let mut y = Array::zeros(with_len(x.shape(), self.axis, self.ends.len()));
        for (output, input, weight) in self.terms() {
            y.index_axis_mut(axis, output).scaled_add(weight.into(), &x.index_axis(axis, input));
        }
        Ok(vec![y])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, inputs[0].layout.clone())
    }
}

impl Differentiable for Resample {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        back.give(x, |graph| {
            let mut transposed = vec![Vec::new(); graph[x].shape[self.axis]];
            self.terms().for_each(|(output, input, weight)| transposed[input].push((output, weight)));
            graph.add(Self::new(self.axis, transposed), &[dy])
        })
    }
}
