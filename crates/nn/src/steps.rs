//! Whole steps of training on a network's GPU.

use std::sync::Arc;

use fatwood_trainer::device::{Accelerator, Outcome, Work};
use fatwood_trainer::{BoxError, NamedArrays};
use ndarray::IxDyn;

use crate::arrays::{Bound, batch_shape};
use crate::error::{Cause, Error, ErrorKind};
use crate::network::Network;
use crate::programs::Compiled;
use crate::sessions::Pass;

impl Network {
    fn run_step(
        &mut self,
        compiled: &Compiled,
        inputs: Option<&Bound<'_>>,
        work: Work<'_>,
    ) -> Result<Outcome, Error> {
        let no_gpu = || Cause::Device(ErrorKind::Device, "the network is not on a GPU".into());
        let program = compiled.offloaded.as_ref().ok_or_else(no_gpu)?;
        let Self { memory, statistics, tape, resident, version, .. } = self;
        *version += 1;
        let lookup = |index| inputs.and_then(|inputs| inputs.get(index)).unwrap_or_default();
        let outputs = &mut tape.session.outputs;
        resident.lend(program, |gpu| gpu.step(program, memory, &statistics.row, lookup, work, outputs))
    }

    /// The program that trains on one input of this shape.
    fn for_bytes(&self, shape: &[usize]) -> Result<Arc<Compiled>, Error> {
        if let Some(port) = self.blueprint.inputs.get(1) {
            return Err(port.missing().into());
        }
        self.training.get(&self.blueprint, &self.memory, [shape].into_iter())
    }

    /// Any program for training can step the weights, so the last will do.
    fn for_stepping(&self) -> Result<Arc<Compiled>, Error> {
        let last = self.tape.last.as_ref().map(|pass| Arc::clone(&pass.compiled));
        let shapes = || self.blueprint.shapes(2);
        last.map_or_else(
            || self.training.get(&self.blueprint, &self.memory, shapes().iter().map(Vec::as_slice)),
            Ok,
        )
    }
}

/// What [`Model::accelerator`](fatwood_trainer::Model::accelerator) gives on a GPU.
impl Accelerator for Network {
    fn training_shape(&mut self, inputs: &NamedArrays<'_>) -> Result<IxDyn, BoxError> {
        let inputs = Bound::inputs(&self.blueprint, inputs)?;
        Ok(batch_shape(inputs.batch, &self.compiled(&self.training, &inputs)?.outputs[0].shape))
    }

    fn training_shape_for_bytes(&mut self, shape: &[usize]) -> Result<IxDyn, BoxError> {
        Ok(batch_shape(shape[0], &self.for_bytes(shape)?.outputs[0].shape))
    }

    fn work(
        &mut self,
        inputs: &NamedArrays<'_>,
        work: Work<'_>,
    ) -> Result<(Outcome, NamedArrays<'_>), BoxError> {
        let Some(lesson) = work.lesson else {
            let compiled = self.for_stepping()?;
            return Ok((self.run_step(&compiled, None, work)?, NamedArrays::new()));
        };
        self.tape.last = None;
        let (compiled, inputs) = match &work.bytes {
            Some(bytes) => (self.for_bytes(bytes.parcel.pixels.shape())?, None),
            None => {
                let inputs = Bound::inputs(&self.blueprint, inputs)?;
                (self.compiled(&self.training, &inputs)?, Some(inputs))
            }
        };
        let outcome = self.run_step(&compiled, inputs.as_ref(), work)?;
        let pass = Pass { batch: compiled.shapes[0][0], compiled, seed: lesson.seed, is_kept: false };
        Ok((outcome, self.finish_forward(pass)))
    }
}
