//! Running a network: inference, and the forward and backward passes of training.

use std::ops::Range;
use std::sync::Arc;

use fatwood_engine::Bindings;
use fatwood_kernels::Cpu;
use fatwood_trainer::device::Accelerator;
use fatwood_trainer::{BoxError, Memory, Mode, Model, Named, NamedArrays};
use ndarray::{ArrayD, ArrayView, ArrayViewD, Dimension};

use crate::arrays::{Bound, batch_shape, owned};
use crate::blueprint::Port;
use crate::error::{Cause, Error};
use crate::network::Network;
use crate::programs::{Compiled, Programs};
use crate::sessions::{Caller, Pass, Session};
use crate::statistics::Measurement;

impl Network {
    /// The first output for a batch, with dropout off and batch normalization using its running statistics.
    ///
    /// The result is a view of the network's own memory, so that a call allocates nothing once the shape is known.
    pub fn predict<D: Dimension>(
        &mut self,
        inputs: ArrayView<'_, f32, D>,
    ) -> Result<ArrayViewD<'_, f32>, Error> {
        self.run(&[("", inputs.into_dyn())].into(), Mode::Eval).map(first)
    }

    /// [`Network::predict`] for any number of threads at once. They share the weights, packed ones too, and each has
    /// its own activations.
    ///
    /// Callers take turns on the threads of the network's [`Cpu`]. If that has just one, each computes on its own
    /// thread instead, which gives a busy service the most throughput.
    pub fn infer<D: Dimension>(&self, inputs: ArrayView<'_, f32, D>) -> Result<ArrayD<f32>, Error> {
        self.infer_named(&[("", inputs.into_dyn())].into()).map(first)
    }

    /// [`Network::infer`] with an array for each input, by name. It gives all outputs.
    pub fn infer_named(&self, inputs: &NamedArrays<'_>) -> Result<Named<'_, ArrayD<f32>>, Error> {
        self.infer_on(inputs, Caller::cpu)
    }

    /// [`Network::infer_named`] on the caller's thread alone, however many the network's [`Cpu`] has.
    pub fn infer_alone(&self, inputs: &NamedArrays<'_>) -> Result<Named<'_, ArrayD<f32>>, Error> {
        self.infer_on(inputs, Caller::alone)
    }

    fn infer_on(
        &self,
        inputs: &NamedArrays<'_>,
        choose: fn(&mut Caller, &Cpu) -> Cpu,
    ) -> Result<Named<'_, ArrayD<f32>>, Error> {
        let inputs = Bound::inputs(&self.blueprint, inputs)?;
        let compiled = self.compiled(&self.inference, &inputs)?;
        self.callers.lend(|caller| {
            let cpu = choose(caller, self.device.cpu());
            self.pass(&compiled, &cpu, &mut caller.session, &inputs, 0)?;
            let outputs = compiled.views(&self.blueprint.names, &caller.session, inputs.batch);
            outputs.into_iter().map(|(name, view)| Ok((name, owned(&view)?))).collect()
        })
    }

    /// A forward pass, on the network's GPU or else on `cpu`.
    fn pass(
        &self,
        compiled: &Compiled,
        cpu: &Cpu,
        session: &mut Session,
        inputs: &Bound<'_>,
        seed: u64,
    ) -> Result<(), Error> {
        if inputs.batch == 0 {
            return Ok(());
        }
        let Self { memory, statistics, version, packed, resident, .. } = self;
        let state = &statistics.row[..];
        let lookup = |index| inputs.get(index).unwrap_or_default();
        if let Some(program) = &compiled.offloaded {
            let outputs = &mut session.outputs;
            return resident.lend(program, |gpu| gpu.forward(program, memory, state, lookup, seed, outputs));
        }
        let model = Bindings { cpu, weights: memory.weights(), state, version: *version, packed };
        Ok(compiled.program.forward(&model, &mut session.engine, lookup, seed)?)
    }

    pub(crate) fn compiled(&self, programs: &Programs, inputs: &Bound<'_>) -> Result<Arc<Compiled>, Error> {
        if inputs.batch > 0 {
            return programs.get(&self.blueprint, &self.memory, inputs.shapes());
        }
        // An empty batch runs nothing, and needs a program only for the shapes of its outputs.
        let shapes: Vec<_> = inputs.shapes().map(|shape| [&[2], &shape[1..]].concat()).collect();
        programs.get(&self.blueprint, &self.memory, shapes.iter().map(Vec::as_slice))
    }

    fn run(&mut self, inputs: &NamedArrays<'_>, mode: Mode) -> Result<NamedArrays<'_>, Error> {
        let inputs = Bound::inputs(&self.blueprint, inputs)?;
        match mode {
            Mode::Train { seed } => self.train_forward(&inputs, seed),
            Mode::Eval => {
                let compiled = self.compiled(&self.inference, &inputs)?;
                let mut caller = std::mem::take(self.callers.only());
                let cpu = caller.cpu(self.device.cpu());
                let ran = self.pass(&compiled, &cpu, &mut caller.session, &inputs, 0);
                let own = self.callers.only();
                *own = caller;
                ran.map(|()| compiled.views(&self.blueprint.names, &own.session, inputs.batch))
            }
        }
    }

    fn train_forward(&mut self, inputs: &Bound<'_>, seed: u64) -> Result<NamedArrays<'_>, Error> {
        self.tape.last = None;
        let compiled = self.compiled(&self.training, inputs)?;
        self.record_tape(&compiled, inputs, seed)?;
        Ok(self.finish_forward(Pass { compiled, batch: inputs.batch, seed, is_kept: true }))
    }

    /// Takes in the statistics that a forward pass of training has measured, and returns its outputs.
    pub(crate) fn finish_forward(&mut self, pass: Pass) -> NamedArrays<'_> {
        let compiled = &pass.compiled;
        for (index, measured) in compiled.measured.iter().enumerate().filter(|_| pass.batch > 0) {
            let output =
                |offset| compiled.output(&self.tape.session, compiled.outputs.len() + 2 * index + offset);
            let batch = Measurement { mean: output(0), variance: output(1), count: measured.count };
            self.statistics.update(measured.values.norm, &batch, measured.momentum);
            self.version += 1;
        }
        let outputs = compiled.views(&self.blueprint.names, &self.tape.session, pass.batch);
        self.tape.last = Some(pass);
        outputs
    }

    /// Runs a forward pass of training, and leaves its activations for the backward pass.
    fn record_tape(&mut self, compiled: &Compiled, inputs: &Bound<'_>, seed: u64) -> Result<(), Error> {
        let mut session = std::mem::take(&mut self.tape.session);
        let ran = self.pass(compiled, self.device.cpu(), &mut session, inputs, seed);
        self.tape.session = session;
        ran
    }

    fn train_backward(
        &mut self,
        inputs: &NamedArrays<'_>,
        gradients: &NamedArrays<'_>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), Error> {
        let no_pass = || {
            let [x, dy] =
                [inputs, gradients].map(|arrays| arrays.first().map_or(&[][..], |array| array.shape()));
            Cause::Input(format!(
                "no training pass went from inputs of {x:?} to outputs of {dy:?} before this backward pass"
            ))
        };
        let Pass { compiled, batch, seed, is_kept } = self.tape.last.clone().ok_or_else(no_pass)?;
        let inputs = Bound::inputs(&self.blueprint, inputs)?;
        let gradients = Bound::gradients(&compiled.outputs, gradients, batch)?;
        let same_samples = inputs.shapes().zip(&compiled.shapes).all(|(given, own)| given[1..] == own[1..]);
        if inputs.batch != batch || !same_samples || !gradients.fit(&compiled.outputs) {
            return Err(no_pass().into());
        }
        if batch == 0 {
            let all = 0..self.memory.len();
            done(self.memory_mut(), all);
            return Ok(());
        }
        // On a GPU, inference works in the same memory.
        let is_there = |program| self.resident.lend(program, |gpu| gpu.has_activations(program));
        if !is_kept || !compiled.offloaded.as_ref().is_none_or(is_there) {
            self.record_tape(&compiled, &inputs, seed)?;
        }

        let size = |output: usize| batch * compiled.outputs[output].shape.iter().product::<usize>();
        let unused =
            (0..compiled.outputs.len()).filter(|&output| gradients.get(output).is_none()).map(size).max();
        let tape = &mut self.tape;
        tape.zeros
            .try_grow(unused.unwrap_or(0))
            .map_err(|_| Cause::TooLarge("a gradient of zeros".into()))?;
        tape.last.iter_mut().for_each(|pass| pass.is_kept = false);
        let lookup = |index: usize| match index.checked_sub(compiled.shapes.len()) {
            None => inputs.get(index).unwrap_or_default(),
            Some(output) => gradients.get(output).unwrap_or_else(|| &tape.zeros[..size(output)]),
        };
        // `done` may change the weights.
        self.version += 1;
        if let Some(program) = &compiled.offloaded {
            let gradients = |output: usize| lookup(compiled.shapes.len() + output);
            self.resident.lend(program, |gpu| gpu.backward(program, &mut self.memory, gradients))?;
            let all = 0..self.memory.len();
            done(&mut self.memory, all);
            return Ok(());
        }
        let state = &self.statistics.row;
        Ok(compiled.program.backward(
            self.device.cpu(),
            &mut self.memory,
            state,
            &mut tape.session.engine,
            lookup,
            done,
        )?)
    }
}

impl Compiled {
    /// The output of this number, of the forward pass that `session` has run.
    fn output<'s>(&self, session: &'s Session, index: usize) -> &'s [f32] {
        match &self.offloaded {
            Some(program) => program.output(&session.outputs, index),
            None => self.program.output(&session.engine, index),
        }
    }

    /// The outputs of the forward pass that `session` has run, under the network's own copies of their `names`.
    fn views<'n, 's>(
        &self,
        names: &'n [String],
        session: &'s Session,
        batch: usize,
    ) -> Named<'n, ArrayViewD<'s, f32>> {
        let view = |(index, port): (usize, &Port)| {
            let values = if batch > 0 { self.output(session, index) } else { &[] };
            let name =
                names.iter().find(|&name| *name == port.name).expect("the recording has checked its outputs");
            (
                &name[..],
                ArrayView::from_shape(batch_shape(batch, &port.shape), values).expect("it was planned so"),
            )
        };
        self.outputs.iter().enumerate().map(view).collect()
    }
}

fn first<T>(outputs: Named<'_, T>) -> T {
    outputs.into_iter().next().expect("a network has an output").1
}

impl Model for Network {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        self.version += 1;
        &mut self.memory
    }

    fn forward(&mut self, inputs: ArrayViewD<'_, f32>, mode: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        self.forward_named(&[("", inputs)].into(), mode).map(first)
    }

    fn backward(
        &mut self,
        inputs: ArrayViewD<'_, f32>,
        output_gradient: ArrayViewD<'_, f32>,
    ) -> Result<(), BoxError> {
        self.backward_in_parts(inputs, output_gradient, &mut |_, _| {})
    }

    fn backward_in_parts(
        &mut self,
        inputs: ArrayViewD<'_, f32>,
        output_gradient: ArrayViewD<'_, f32>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        self.backward_named(&[("", inputs)].into(), &[("", output_gradient)].into(), done)
    }

    fn forward_named(&mut self, inputs: &NamedArrays<'_>, mode: Mode) -> Result<NamedArrays<'_>, BoxError> {
        Ok(self.run(inputs, mode)?)
    }

    fn backward_named(
        &mut self,
        inputs: &NamedArrays<'_>,
        output_gradients: &NamedArrays<'_>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        Ok(self.train_backward(inputs, output_gradients, done)?)
    }

    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut [f32])) {
        self.version += 1;
        for running in &self.statistics.norms {
            visit(&mut self.statistics.row[running.mean.clone()]);
            visit(&mut self.statistics.row[running.variance.clone()]);
        }
    }

    fn cpu(&self) -> Option<&Cpu> {
        Some(self.device.cpu())
    }

    fn accelerator(&mut self) -> Option<&mut dyn Accelerator> {
        // Parameters that a user has added to the memory are not on the device.
        let is_whole = self.memory.params().len() == self.blueprint.declarations.params.len();
        (self.device.is_gpu() && is_whole).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array4;

    use crate::*;

    #[test]
    fn sizes_batches_and_threads_share_one_packing() {
        let conv = || Sequential::new().push(Conv2d::new(16, 3).padding(1)).push(BatchNorm::new()).push(Relu);
        let layers = Sequential::new()
            .push(conv())
            .push(conv())
            .push(GlobalAvgPool)
            .push(Flatten)
            .push(Linear::new(2));
        let mut network = Network::new(layers, &[3, 8, 8], 0).unwrap();
        std::thread::scope(|threads| {
            for shape in [(1, 3, 8, 8), (5, 3, 8, 8), (2, 3, 23, 12)] {
                let network = &network;
                threads.spawn(move || network.infer(Array4::ones(shape).view()).unwrap());
            }
        });
        let ones = Array4::ones((1, 3, 8, 8)).into_dyn();
        let alone = network.infer_alone(&[("", ones.view())].into()).map(super::first).unwrap();
        assert_eq!(alone, network.infer(ones.view()).unwrap());
        assert_eq!(network.packed.packings(), 3);
        assert!(!network.memory.has_gradient());

        fatwood_trainer::Model::memory_mut(&mut network).weights_mut()[0] += 1.0;
        network.predict(Array4::ones((1, 3, 8, 8)).view()).unwrap();
        assert_eq!(network.packed.packings(), 6);
    }
}
