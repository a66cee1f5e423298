//! The CPU engine. A [`Plan`] turns layers and a sample's shape into fused steps over numbered values, once; an
//! [`Engine`] then runs it on batches of any size, in buffers that only ever grow.

mod backward;
mod dense;
mod forward;
mod lower;
mod lower_tokens;
mod pack;
mod plan;
mod profile;
mod token_steps;

use fatwood_kernels::{Buffer, PackedConv, PackedLinear};
use fatwood_trainer::{Cpu, Memory};
pub(crate) use plan::Plan;

use crate::error::Cause;
use crate::params::Running;

/// What a network owns and an engine borrows.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub cpu: Cpu,
    pub memory: Memory,
    pub running: Vec<Running>,
    /// Goes up whenever the weights or the running statistics may have changed.
    pub version: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Engine {
    pub plan: Plan,
    /// One for each slot, and then one for each value that is saved.
    activations: Vec<Buffer>,
    /// One for each slot.
    gradients: Vec<Buffer>,
    /// Takes a gradient that is to be added to another, or is not wanted.
    spare: Buffer,
    /// One for each step.
    kept: Vec<Kept>,
    /// The context's version when the weights were packed.
    packed: Option<u64>,
    /// The batch size and seed of the last forward pass, if it ran to its end.
    last: Option<(usize, u64)>,
    /// How many samples have gone forward, and backward.
    samples: [u64; 2],
}

/// What a step keeps from one pass to the next.
#[derive(Clone, Debug, Default)]
struct Kept {
    packed: PackedConv,
    linear: PackedLinear,
    /// Of what was packed, if that is frozen while other layers train.
    fingerprint: Option<[u64; 3]>,
    winners: Vec<u16>,
    /// Two numbers for each channel of a batch normalization: a batch's mean and variance; zeros, if it is frozen;
    /// or, folded into a convolution, the scale and bias.
    channels: [Vec<f32>; 2],
    spent: profile::Spent,
}

impl Engine {
    pub(crate) fn new(plan: Plan) -> Self {
        let buffers = |count| vec![Buffer::default(); count];
        Self {
            activations: buffers(2 * plan.values.len()),
            gradients: buffers(plan.values.len()),
            spare: Buffer::default(),
            kept: vec![Kept::default(); plan.steps.len()],
            packed: None,
            last: None,
            samples: [0; 2],
            plan,
        }
    }

    /// The size of the last batch.
    pub(crate) fn batch(&self) -> Option<usize> {
        self.last.map(|(batch, _)| batch)
    }

    /// The buffer that holds a value's activations.
    fn home(&self, value: usize) -> usize {
        let values = &self.plan.values;
        if values[value].saved { values.len() + value } else { values[value].slot }
    }

    /// A value's activations; value 0 is the input itself.
    fn read<'a>(&'a self, value: usize, batch: usize, inputs: &'a [f32]) -> &'a [f32] {
        if value == 0 {
            inputs
        } else {
            &self.activations[self.home(value)][..batch * self.plan.values[value].size]
        }
    }

    /// Makes room for a batch's activations and gradients, which are most of what a pass needs.
    fn reserve(&mut self, batch: usize) -> Result<(), Cause> {
        let too_large = || Cause::TooLarge(format!("a batch of {batch} samples"));
        for index in 1..self.plan.values.len() {
            let (value, home) = (self.plan.values[index], self.home(index));
            let len = batch.checked_mul(value.size).ok_or_else(too_large)?;
            self.activations[home].try_grow(len).map_err(|_| too_large())?;
            if value.learned {
                self.gradients[value.slot].try_grow(len).map_err(|_| too_large())?;
            }
        }
        Ok(())
    }
}
