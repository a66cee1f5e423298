//! Dropout, whose masks are part of the format: a stored run resumes with the masks that it would have had.

use super::rules::{Array, Backprop, Checked, Differentiable, Layouts, Rules, exactly};
use crate::error::Error;
use crate::layout::Layout;
use crate::value::{Value, ValueId};

/// `(x)`: zeroes elements at random, and scales the rest to keep the mean.
///
/// Element `i` is zeroed if draw `i` of SplitMix64 is below `probability · 2⁶⁴`. That generator starts from the first
/// draw of one that starts from [`Dropout::seed`].
#[derive(Clone, Debug, PartialEq)]
pub struct Dropout {
    /// From 0 to 1.
    pub probability: f32,
    /// Tells the masks of a pass apart.
    pub stream: u64,
    /// The order in which the elements are counted.
    pub order: Layout,
}

impl Dropout {
    /// The seed of its mask, from that of the pass.
    pub fn seed(&self, pass: u64) -> u64 {
        pass ^ self.stream.rotate_right(16)
    }
}

fn split_mix(seed: u64, index: u64) -> u64 {
    let mut z = seed.wrapping_add((index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    for (shift, factor) in [(30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB), (31, 1)] {
        z = (z ^ (z >> shift)).wrapping_mul(factor);
    }
    z
}

impl Rules for Dropout {
    fn name(&self) -> &str {
        "dropout"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [x] = exactly(inputs)?;
        if !(0.0..=1.0).contains(&self.probability) {
            return Err(format!("needs a probability from 0 to 1, not {}", self.probability));
        }
        if self.order.order().len() != x.len() {
            return Err(format!("cannot count the elements of {x:?} in the order {:?}", self.order.order()));
        }
        Ok(vec![x.into()])
    }

    fn evaluate(&self, inputs: &[&Array], seed: u64) -> Checked<Vec<Array>> {
        let probability = f64::from(self.probability);
        let threshold = (probability * 2_f64.powi(64)) as u64;
        let key = split_mix(self.seed(seed), 0);
        let mut y = inputs[0].clone();
        for (index, y) in y.view_mut().permuted_axes(self.order.order()).iter_mut().enumerate() {
            let is_kept = probability < 1.0 && split_mix(key, index as u64) >= threshold;
            *y *= if is_kept { 1.0 / (1.0 - probability) } else { 0.0 };
        }
        Ok(vec![y])
    }

    fn layouts(&self, inputs: &[&Value], _: &[usize]) -> Layouts {
        Layouts::all(inputs, self.order.clone())
    }

    fn is_pure(&self) -> bool {
        false
    }
}

impl Differentiable for Dropout {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [x] = back.inputs();
        back.give(x, |graph| graph.add(self.clone(), &[dy]))
    }
}
