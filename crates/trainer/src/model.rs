use std::ops::Range;

use ndarray::ArrayViewD;

use crate::device::Accelerator;
use crate::{BoxError, Cpu, Memory, NamedArrays};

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

    /// [`Model::forward`] for a model with several inputs or outputs. It returns all outputs, and first the one that
    /// `forward` gives. By default there is one of each.
    fn forward_named(&mut self, inputs: &NamedArrays<'_>, mode: Mode) -> Result<NamedArrays<'_>, BoxError> {
        Ok([("", self.forward(only("input", inputs)?, mode)?)].into())
    }

    /// [`Model::backward_in_parts`] after [`Model::forward_named`]. An output that is left out has a gradient of zeros.
    fn backward_named(
        &mut self,
        inputs: &NamedArrays<'_>,
        output_gradients: &NamedArrays<'_>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        self.backward_in_parts(only("input", inputs)?, only("output", output_gradients)?, done)
    }

    /// Shows `visit` each array that training changes but that is not in the memory, such as a running mean, always
    /// in the same order. They are copied along with the weights: between [ranks](crate::Ranks), and from the
    /// [best epoch](crate::EarlyStopping::restore_best).
    fn visit_buffers(&mut self, _visit: &mut dyn FnMut(&mut [f32])) {}

    /// The threads that the model computes on, for the loop to use as well. Without them it uses one.
    fn cpu(&self) -> Option<&Cpu> {
        None
    }

    /// Its way to do a whole step on a device, if it has one. The trainer then leaves the rows there, and calls none of
    /// the passes above for a built-in loss. So a model that wraps another, and changes its passes, must not hand this on.
    fn accelerator(&mut self) -> Option<&mut dyn Accelerator> {
        None
    }
}

/// The one array that a model without names takes.
fn only<'a>(what: &str, arrays: &'a NamedArrays<'_>) -> Result<ArrayViewD<'a, f32>, BoxError> {
    if let Some((name, _)) = arrays.iter().find(|(name, _)| !name.is_empty()) {
        return Err(format!("the model has no {what} `{name}`").into());
    }
    let array = arrays.first().filter(|_| arrays.len() == 1);
    Ok(array.ok_or_else(|| format!("the model has one {what}, not {}", arrays.len()))?.view())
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

    fn forward_named(&mut self, inputs: &NamedArrays<'_>, mode: Mode) -> Result<NamedArrays<'_>, BoxError> {
        (**self).forward_named(inputs, mode)
    }

    fn backward_named(
        &mut self,
        inputs: &NamedArrays<'_>,
        output_gradients: &NamedArrays<'_>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        (**self).backward_named(inputs, output_gradients, done)
    }

    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut [f32])) {
        (**self).visit_buffers(visit);
    }

    fn cpu(&self) -> Option<&Cpu> {
        (**self).cpu()
    }

    fn accelerator(&mut self) -> Option<&mut dyn Accelerator> {
        (**self).accelerator()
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
