use std::ops::Range;

use ndarray::Dimension;

use crate::error::not_negative;
use crate::{Error, Memory, Pace, Param};

/// Something that keeps the weights small. It acts once for each update, and should leave alone what is not
/// [trainable](Memory::trainable). Each method does nothing by default.
pub trait Regularizer: Send {
    /// Checks the settings before each epoch.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// A penalty for the present weights, which is minimised together with the loss.
    fn penalty(&self, _memory: &Memory) -> f64 {
        0.0
    }

    /// Adds the penalty's gradient to the memory's.
    fn add_gradient(&self, _memory: &mut Memory) {}

    /// Changes the weights directly, just before the optimizer steps them.
    fn shrink(&self, _memory: &mut Memory, _pace: Pace) {}
}

/// All parameters, or one.
#[derive(Clone, Debug, Default)]
struct Reach(Option<Param>);

impl Reach {
    /// Where it overlaps `part`, counted from the part's start.
    fn within(&self, part: &Range<usize>) -> Range<usize> {
        let own = self.0.as_ref().map_or(part.clone(), Param::range);
        let [start, end] = [own.start, own.end].map(|edge| edge.clamp(part.start, part.end) - part.start);
        start..end
    }

    /// Calls `change(weight, gradient)` for each weight in reach that is not frozen.
    fn each(&self, memory: &mut Memory, change: impl Fn(&mut f32, &mut f32)) {
        // This refuses a parameter of another model.
        self.0.iter().for_each(|param| drop(memory.view(param.clone())));
        for (part, weights, gradient) in memory.trainable_mut() {
            let pairs = weights[self.within(&part)].iter_mut().zip(&mut gradient[self.within(&part)]);
            pairs.for_each(|(weight, gradient)| change(weight, gradient));
        }
    }
}

/// The penalty `l1 * sum(abs(w)) + l2 * sum(w * w)`.
#[derive(Clone, Debug)]
pub struct L1L2 {
    l1: f64,
    l2: f64,
    reach: Reach,
}

impl L1L2 {
    /// The penalty over all weights that are not frozen, biases included.
    pub fn new(l1: f64, l2: f64) -> Self {
        Self { l1, l2, reach: Reach::default() }
    }

    /// The penalty over one parameter alone, which must belong to the model that is trained.
    #[must_use]
    pub fn on<D: Dimension>(self, param: &Param<D>) -> Self {
        Self { reach: Reach(Some(param.clone().into_dyn())), ..self }
    }
}

impl Regularizer for L1L2 {
    fn check(&self) -> Result<(), Error> {
        not_negative("the strength of L1", self.l1).and(not_negative("the strength of L2", self.l2))
    }

    fn penalty(&self, memory: &Memory) -> f64 {
        let parts = memory.trainable().map(|part| &memory.weights()[part.clone()][self.reach.within(&part)]);
        let mut lanes = [0.0; 8];
        for block in parts.flat_map(|weights| weights.chunks(8)) {
            for (sum, w) in lanes.iter_mut().zip(block.iter().map(|&w| f64::from(w))) {
                *sum += self.l1 * w.abs() + self.l2 * w * w;
            }
        }
        lanes.iter().sum()
    }

    fn add_gradient(&self, memory: &mut Memory) {
        let l1 = self.l1 as f32;
        let l2 = self.l2 as f32;
        self.reach.each(memory, |w, g| *g += if *w == 0.0 { 0.0 } else { l1 * w.signum() + 2.0 * l2 * *w });
    }
}

/// Decay applied straight to the weights, as in AdamW but with any optimizer. It has no penalty.
#[derive(Clone, Debug)]
pub struct Decay {
    strength: f64,
    reach: Reach,
}

impl Decay {
    /// Before each update, multiplies the weights by `1 - strength * rate`, with the schedule's rate.
    pub fn new(strength: f64) -> Self {
        Self { strength, reach: Reach::default() }
    }

    /// Decays one parameter alone, which must belong to the model that is trained.
    #[must_use]
    pub fn on<D: Dimension>(self, param: &Param<D>) -> Self {
        Self { reach: Reach(Some(param.clone().into_dyn())), ..self }
    }
}

impl Regularizer for Decay {
    fn check(&self) -> Result<(), Error> {
        not_negative("the strength of decay", self.strength)
    }

    fn shrink(&self, memory: &mut Memory, pace: Pace) {
        let factor = (1.0 - self.strength * pace.rate) as f32;
        self.reach.each(memory, |weight, _| *weight *= factor);
    }
}
