//! Passes over the part of the gradient that is not frozen.

use crate::device::Clipping;
use crate::error::positive;
use crate::report::finite;
use crate::{Cpu, Error, Memory};

/// A limit on the gradient, applied before each update and after the regularizers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Clip {
    /// Scales the whole gradient down to this Euclidean norm, as `torch.nn.utils.clip_grad_norm_`.
    Norm(f64),
    /// Keeps each element within plus and minus this, as `torch.nn.utils.clip_grad_value_`.
    Value(f64),
}

impl Clip {
    pub(crate) fn check(self) -> Result<(), Error> {
        let (Self::Norm(limit) | Self::Value(limit)) = self;
        positive("the limit for clipping", limit)
    }

    pub(crate) fn describe(self) -> Clipping {
        match self {
            Self::Norm(limit) => Clipping::Norm(limit),
            Self::Value(limit) => Clipping::Value(limit),
        }
    }

    /// Returns the norm that the gradient had.
    pub(crate) fn apply(self, memory: &mut Memory, cpu: &Cpu) -> Result<f64, Error> {
        let squares =
            memory.trainable().map(|part| fatwood_kernels::sum_of_squares(cpu, &memory.gradient()[part]));
        let norm = finite("gradient's norm", squares.fold(0.0, |sum, part| sum + part).sqrt())?;
        match self {
            Self::Norm(limit) => scale(memory, (limit / (norm + 1e-6)).min(1.0), cpu),
            Self::Value(limit) => {
                let limit = limit as f32;
                let clamp = |_, chunk: &mut [f32]| chunk.iter_mut().for_each(|g| *g = g.clamp(-limit, limit));
                memory.trainable_mut().for_each(|(_, _, gradient)| cpu.for_chunks(gradient, 8192, clamp));
            }
        }
        Ok(norm)
    }
}

pub(crate) fn scale(memory: &mut Memory, factor: f64, cpu: &Cpu) {
    if factor != 1.0 {
        memory
            .trainable_mut()
            .for_each(|(_, _, gradient)| fatwood_kernels::scale(cpu, gradient, factor as f32));
    }
}

pub(crate) fn clear(memory: &mut Memory, cpu: &Cpu) {
    memory.trainable_mut().for_each(|(_, _, gradient)| fatwood_kernels::fill(cpu, gradient, 0.0));
}
