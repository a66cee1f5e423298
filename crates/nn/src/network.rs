use std::fmt;
use std::sync::Arc;

use fatwood_engine::PackedWeights;
use fatwood_graph::Graph;
use fatwood_kernels::{Cpu, Precision};
use fatwood_trainer::Memory;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::blueprint::{Blueprint, INPUT, Port};
use crate::compose::Layer;
use crate::device::Device;
use crate::error::{Cause, Error, ErrorKind};
use crate::gpu::Gpu;
use crate::profile::Profile;
use crate::programs::Programs;
use crate::scope::Purpose;
use crate::sessions::{Callers, Resident, Tape};
use crate::statistics::Statistics;

/// Layers with their weights, ready to train or run on the CPU or a [GPU](Network::with_device).
///
/// Inputs and outputs have PyTorch's shapes: N,C,H,W for images (N,H,W is grey). The memory holds each parameter
/// under PyTorch's key, in PyTorch's shape. Inputs of another shape than the network was built for are fine as long
/// as they need the same parameters.
#[derive(Clone)]
pub struct Network {
    pub(crate) blueprint: Arc<Blueprint>,
    /// The name of the head, if it was declared.
    pub(crate) head: Option<String>,
    pub(crate) device: Device,
    pub(crate) memory: Memory,
    pub(crate) statistics: Statistics,
    /// Goes up whenever the weights or the running statistics may have changed.
    pub(crate) version: u64,
    pub(crate) packed: PackedWeights,
    pub(crate) inference: Programs,
    pub(crate) training: Programs,
    pub(crate) callers: Callers,
    pub(crate) tape: Tape,
    pub(crate) resident: Resident,
}

impl Network {
    /// Builds `layers` for samples of `input_shape`, with first weights drawn from `seed`. They have PyTorch's
    /// distributions, but not its random numbers.
    pub fn new(layers: impl Into<Layer>, input_shape: &[usize], seed: u64) -> Result<Self, Error> {
        Self::with_inputs(layers, &[(INPUT, input_shape)], seed)
    }

    /// [`Network::new`] for several inputs, each with a name and the shape of a sample. The layers start from the
    /// first, and a [`Module`](crate::Module) [asks](crate::Scope::input) for the others.
    pub fn with_inputs(
        layers: impl Into<Layer>,
        inputs: &[(&str, &[usize])],
        seed: u64,
    ) -> Result<Self, Error> {
        let mut network =
            Self::zeroed(Blueprint::new(layers.into(), Port::list(inputs))?, Device::default())?;
        network.draw(&mut ChaCha8Rng::seed_from_u64(seed), |_| true);
        Ok(network)
    }

    /// Gives first values to the parameters whose keys are `wanted`.
    pub(crate) fn draw(&mut self, rng: &mut ChaCha8Rng, wanted: impl Fn(&str) -> bool) {
        for (spec, range) in self.blueprint.declarations.ranges().filter(|(spec, _)| wanted(&spec.name)) {
            spec.fill.apply(&mut self.memory.weights_mut()[range], rng);
        }
    }

    pub(crate) fn zeroed(blueprint: Blueprint, device: Device) -> Result<Self, Error> {
        let total = blueprint.declarations.ranges().last().map_or(0, |(_, range)| range.end);
        let mut memory =
            Memory::with_capacity(total).map_err(|_| Cause::TooLarge(format!("{total} weights")))?;
        for spec in &blueprint.declarations.params {
            let fault =
                |error| Cause::Layer { name: spec.name.clone(), fault: format!("cannot be added: {error}") };
            memory.add(&spec.name, spec.shape.clone()).map_err(fault)?;
        }
        // What no kernel can do is an error now, and not at the first batch.
        let inference = Programs::new(Purpose::Inference, &device);
        inference.get(&blueprint, &memory, blueprint.shapes(1).iter().map(Vec::as_slice))?;
        Ok(Self {
            statistics: Statistics::new(&blueprint.declarations.norms)?,
            blueprint: blueprint.into(),
            head: None,
            memory,
            version: 0,
            packed: PackedWeights::new(),
            inference,
            training: Programs::new(Purpose::Training, &device),
            callers: Callers::default(),
            tape: Tape::default(),
            resident: Resident::default(),
            device,
        })
    }

    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        self.with_device(cpu.into())
    }

    /// Computes on `device`. A network can move at any time, also between two steps of training.
    ///
    /// On a GPU the weights stay there, and are fetched when something looks at the [memory](fatwood_trainer::Model::memory).
    /// A [`CustomOp`](crate::CustomOp) is then an error at the first batch.
    #[must_use]
    pub fn with_device(mut self, device: Device) -> Self {
        let is_special = |device: &Device| device.is_gpu() || device.cpu().precision() != Precision::F32;
        if is_special(&self.device) || is_special(&device) {
            self.inference = Programs::new(Purpose::Inference, &device);
            self.training = Programs::new(Purpose::Training, &device);
            self.tape = Tape::default();
            self.resident = Resident::default();
        }
        Self { device, callers: Callers::default(), ..self }
    }

    /// Where it computes.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Fetches the weights that a GPU has changed. Any look at them does that, but finds only NaN if the GPU is lost; this
    /// says so.
    pub fn fetch(&self) -> Result<(), Error> {
        // Weights that the host has stepped may have met such a gradient.
        self.device.gpu.iter().try_for_each(Gpu::status)?;
        let fetched = self.memory.weights_mirror().fetch();
        Ok(fetched.map_err(|error| Cause::Device(ErrorKind::Device, error.to_string()))?)
    }

    /// The shape of the samples that the network was built for: those of its first input.
    pub fn input_shape(&self) -> &[usize] {
        &self.blueprint.inputs[0].shape
    }

    /// The shape of the first output for one such sample.
    pub fn output_shape(&self) -> &[usize] {
        &self.blueprint.outputs[0].shape
    }

    /// The name of each input, with the shape of a sample. That of [`Network::new`] is called `input`.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = (&str, &[usize])> {
        self.blueprint.inputs.iter().map(|port| (&port.name[..], &port.shape[..]))
    }

    /// The name of each [output](crate::Scope::output) in evaluation, with the shape of a sample.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (&str, &[usize])> {
        self.blueprint.outputs.iter().map(|port| (&port.name[..], &port.shape[..]))
    }

    /// What the network computes in evaluation on a batch of so many samples, with nothing fused: for exporters and
    /// other engines. Its parameters and state have the keys of [`Network::tensors`].
    pub fn graph(&self, batch: usize) -> Result<Graph, Error> {
        Ok(self.blueprint.record(Purpose::Export, &self.blueprint.shapes(batch), |_| false)?.graph)
    }

    /// Where the time of training went, on samples of the shape that it saw last. A GPU keeps no such times.
    pub fn training_profile(&self) -> Profile {
        self.training.profile()
    }

    /// Where the time of [`Network::predict`] and [`Network::infer`] went, on samples of the shape that they saw last.
    pub fn prediction_profile(&self) -> Profile {
        self.inference.profile()
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("input_shape", &self.input_shape())
            .field("memory", &self.memory)
            .finish_non_exhaustive()
    }
}
