use std::fmt;
use std::ops::Range;

use fatwood_trainer::{BoxError, Cpu, Memory, Mode, Model};
use ndarray::{ArrayView, ArrayViewD, Dimension, IxDyn};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::engine::{Context, Engine, Plan};
use crate::error::{Cause, Error};
use crate::params::ParamSpec;
use crate::{Layer, Profile, Weights};

/// Layers with their weights, ready to train or run on the CPU.
///
/// Inputs and outputs have PyTorch's shapes: N,C,H,W for images (N,H,W is grey). The memory holds each parameter
/// under PyTorch's key, in PyTorch's shape. Inputs of another shape than the network was built for are fine as long
/// as they need the same parameters.
#[derive(Clone)]
pub struct Network {
    pub(crate) layers: Layer,
    pub(crate) context: Context,
    /// For evaluation and for training, each for the sample shape that it last saw.
    engines: [Engine; 2],
    input_shape: Vec<usize>,
    output_shape: Vec<usize>,
}

impl Network {
    /// Builds `layers` for samples of `input_shape`, with first weights drawn from `seed` as PyTorch draws them.
    pub fn new(layers: impl Into<Layer>, input_shape: &[usize], seed: u64) -> Result<Self, Error> {
        let mut network = Self::zeroed(layers.into(), input_shape, Cpu::new())?;
        network.draw(&mut ChaCha8Rng::seed_from_u64(seed), |_| true);
        Ok(network)
    }

    /// Gives first values to the parameters whose keys are `wanted`.
    pub(crate) fn draw(&mut self, rng: &mut ChaCha8Rng, wanted: impl Fn(&str) -> bool) {
        for spec in self.engines[0].plan.params.iter().filter(|spec| wanted(&spec.name)) {
            spec.fill.apply(&mut self.context.memory.weights_mut()[spec.range.clone()], rng);
        }
    }

    /// Builds `layers` for samples of `input_shape`, and [loads](Network::load) their weights.
    pub fn from_weights(
        layers: impl Into<Layer>,
        input_shape: &[usize],
        weights: &Weights,
    ) -> Result<Self, Error> {
        let mut network = Self::zeroed(layers.into(), input_shape, Cpu::new())?;
        network.load(weights)?;
        Ok(network)
    }

    pub(crate) fn zeroed(layers: Layer, input_shape: &[usize], cpu: Cpu) -> Result<Self, Cause> {
        let (evaluation, training) =
            (Plan::new(&layers, input_shape, None)?, Plan::new(&layers, input_shape, Some(&Memory::new()))?);
        let total = training.params.last().map_or(0, |spec| spec.range.end);
        let mut memory =
            Memory::with_capacity(total).map_err(|_| Cause::TooLarge(format!("{total} weights")))?;
        for ParamSpec { name, shape, .. } in &training.params {
            let fault =
                |error| Cause::Layer { name: name.clone(), fault: format!("cannot be added: {error}") };
            memory.add(name, shape.clone()).map_err(fault)?;
        }
        let context = Context { cpu, memory, running: training.running.clone(), version: 0 };
        let (input_shape, output_shape) = (input_shape.into(), training.output_shape.clone());
        Ok(Self {
            layers,
            context,
            engines: [evaluation, training].map(Engine::new),
            input_shape,
            output_shape,
        })
    }

    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(mut self, cpu: Cpu) -> Self {
        self.context.cpu = cpu;
        self
    }

    /// The shape of the samples that the network was built for.
    pub fn input_shape(&self) -> &[usize] {
        &self.input_shape
    }

    /// The shape of the output for one such sample.
    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    /// The outputs for a batch, with dropout off and batch normalization using its running statistics.
    pub fn predict<D: Dimension>(
        &mut self,
        inputs: ArrayView<'_, f32, D>,
    ) -> Result<ArrayViewD<'_, f32>, Error> {
        Ok(self.run(inputs.into_dyn(), Mode::Eval)?)
    }

    /// Where the time of training went, since the shape of its samples last changed.
    pub fn training_profile(&self) -> Profile {
        self.engines[1].profile()
    }

    /// Where the time of [`Network::predict`] went, since the shape of its samples last changed.
    pub fn prediction_profile(&self) -> Profile {
        self.engines[0].profile()
    }

    fn run(&mut self, inputs: ArrayViewD<'_, f32>, mode: Mode) -> Result<ArrayViewD<'_, f32>, Cause> {
        let (training, seed) = if let Mode::Train { seed } = mode { (true, seed) } else { (false, 0) };
        let (&batch, sample) = inputs.shape().split_first().unwrap_or((&0, &[]));
        let plan = &self.engines[usize::from(training)].plan;
        if plan.input_shape != sample || plan.is_outdated(&self.context.memory) {
            self.engines[usize::from(training)] = Engine::new(self.replan(sample, training)?);
        }
        let engine = &mut self.engines[usize::from(training)];
        let shape = batch_shape(batch, &engine.plan.output_shape);
        let outputs = engine.forward(&mut self.context, flat(&inputs.as_standard_layout().view()), seed)?;
        Ok(ArrayView::from_shape(shape, outputs).expect("the plan knows the output's size"))
    }

    /// A plan for another shape of sample, or other frozen parameters. It must need the parameters that there are.
    fn replan(&self, sample: &[usize], training: bool) -> Result<Plan, Cause> {
        let misfit = |reason: String| {
            Cause::Input(format!(
                "the network was built for samples of {:?}, not {sample:?}: {reason}",
                self.input_shape
            ))
        };
        let plan = Plan::new(&self.layers, sample, training.then_some(&self.context.memory))
            .map_err(|cause| misfit(cause.to_string()))?;
        match plan.params.iter().zip(&self.engines[0].plan.params).find(|(new, old)| new.shape != old.shape) {
            Some((new, old)) => {
                Err(misfit(format!("{} is {:?}, and would have to be {:?}", old.name, old.shape, new.shape)))
            }
            None => Ok(plan),
        }
    }
}

fn batch_shape(batch: usize, sample: &[usize]) -> IxDyn {
    let mut shape = IxDyn::zeros(1 + sample.len());
    shape[0] = batch;
    shape.slice_mut()[1..].copy_from_slice(sample);
    shape
}

fn flat<'a>(standard: &ArrayViewD<'a, f32>) -> &'a [f32] {
    standard.to_slice().expect("the array is in standard layout")
}

impl Model for Network {
    fn memory(&self) -> &Memory {
        &self.context.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        self.context.version += 1;
        &mut self.context.memory
    }

    fn forward(&mut self, inputs: ArrayViewD<'_, f32>, mode: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        Ok(self.run(inputs, mode).map_err(Error::from)?)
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
        // `done` may change the weights.
        self.context.version += 1;
        let [_, engine] = &mut self.engines;
        let (given, plan) = ([inputs.raw_dim(), output_gradient.raw_dim()], &engine.plan);
        let expected = engine
            .batch()
            .map(|batch| [&plan.input_shape, &plan.output_shape].map(|s| batch_shape(batch, s)));
        if expected.as_ref() != Some(&given) {
            let [x, dy] = given.each_ref().map(Dimension::slice);
            let fault = format!(
                "no training pass went from inputs of {x:?} to outputs of {dy:?} before this backward pass"
            );
            return Err(Error::from(Cause::Input(fault)).into());
        }
        let (inputs, output_gradient) = (inputs.as_standard_layout(), output_gradient.as_standard_layout());
        engine.backward(&mut self.context, flat(&inputs.view()), flat(&output_gradient.view()), done);
        Ok(())
    }

    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut [f32])) {
        self.context.version += 1;
        for running in &mut self.context.running {
            visit(&mut running.mean);
            visit(&mut running.variance);
        }
    }

    fn cpu(&self) -> Option<&Cpu> {
        Some(&self.context.cpu)
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("input_shape", &self.input_shape)
            .field("memory", &self.context.memory)
            .finish_non_exhaustive()
    }
}
