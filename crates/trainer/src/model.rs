use std::ops::Range;

use ndarray::ArrayViewD;

use crate::{BoxError, Cpu, Memory};

/// What the loop needs from anything that it trains. The first axis of every array is the batch.
pub trait Model {
    /// The weights and their gradient.
    fn memory(&self) -> &Memory;

    /// The weights and their gradient, to change.
    fn memory_mut(&mut self) -> &mut Memory;

    /// Computes the outputs, and keeps whatever [`Model::backward`] will need.
    fn forward(&mut self, inputs: ArrayViewD<'_, f32>, mode: Mode) -> Result<ArrayViewD<'_, f32>, BoxError>;

    /// *Adds* to the memory's gradient, given that of the outputs. The last forward pass was in training mode,
    /// on the same `inputs`.
    fn backward(
        &mut self,
        inputs: ArrayViewD<'_, f32>,
        output_gradient: ArrayViewD<'_, f32>,
    ) -> Result<(), BoxError>;

    /// [`Model::backward`], calling `done` with a part of the rows once the gradient is complete from there to the end,
    /// and those weights will not be read again.
    ///
    /// This lets a trainer step or send a layer's gradient while earlier layers are still to come. By default there
    /// is one part.
    fn backward_in_parts(
        &mut self,
        inputs: ArrayViewD<'_, f32>,
        output_gradient: ArrayViewD<'_, f32>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        self.backward(inputs, output_gradient)?;
        let all = 0..self.memory().len();
        done(self.memory_mut(), all);
        Ok(())
    }

    /// Shows `visit` each array that training changes but that is not in the memory, such as a running mean, always
    /// in the same order. They are copied along with the weights: between [ranks](crate::Ranks), and from the
    /// [best epoch](crate::EarlyStopping::restore_best).
    fn visit_buffers(&mut self, _visit: &mut dyn FnMut(&mut [f32])) {}

    /// The threads that the model computes on, for the loop to use as well. Without them it uses one.
    fn cpu(&self) -> Option<&Cpu> {
        None
    }
}

/// A trainer can borrow its model.
impl<M: Model + ?Sized> Model for &mut M {
    fn memory(&self) -> &Memory {
        (**self).memory()
    }

    fn memory_mut(&mut self) -> &mut Memory {
        (**self).memory_mut()
    }

    fn forward(&mut self, inputs: ArrayViewD<'_, f32>, mode: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        (**self).forward(inputs, mode)
    }

    fn backward(
        &mut self,
        inputs: ArrayViewD<'_, f32>,
        output_gradient: ArrayViewD<'_, f32>,
    ) -> Result<(), BoxError> {
        (**self).backward(inputs, output_gradient)
    }

    fn backward_in_parts(
        &mut self,
        inputs: ArrayViewD<'_, f32>,
        output_gradient: ArrayViewD<'_, f32>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        (**self).backward_in_parts(inputs, output_gradient, done)
    }

    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut [f32])) {
        (**self).visit_buffers(visit);
    }

    fn cpu(&self) -> Option<&Cpu> {
        (**self).cpu()
    }
}

/// Whether a forward pass is part of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A backward pass may follow.
    Train {
        /// The source of any randomness, such as dropout's. It depends only on the trainer's seed and on the
        /// pass's place in the run.
        seed: u64,
    },
    /// The outputs must depend on the weights and the inputs alone.
    Eval,
}
