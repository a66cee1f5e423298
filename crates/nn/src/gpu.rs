//! All that this crate asks of `fatwood-gpu`. Without that feature, `no_gpu.rs` stands in.

pub(crate) use fatwood_gpu::Outputs;
use fatwood_gpu::{Bindings, Request, Weights};
use fatwood_graph::Graph;
use fatwood_kernels::{Cpu, Precision};
use fatwood_trainer::Memory;
use fatwood_trainer::device::{Outcome, Work};

use crate::error::{Cause, Error, ErrorKind};

#[derive(Clone, Debug)]
pub(crate) struct Gpu(pub fatwood_gpu::Gpu);

#[derive(Clone, Debug)]
pub(crate) struct Program(fatwood_gpu::Program);

#[derive(Debug)]
pub(crate) struct Session(fatwood_gpu::Session);

impl From<fatwood_gpu::Error> for Error {
    fn from(error: fatwood_gpu::Error) -> Self {
        let kind = match error.kind() {
            fatwood_gpu::ErrorKind::Input => ErrorKind::Input,
            fatwood_gpu::ErrorKind::Layer => ErrorKind::Layer,
            fatwood_gpu::ErrorKind::TooLarge => ErrorKind::TooLarge,
            _ => ErrorKind::Device,
        };
        Cause::Device(kind, error.to_string()).into()
    }
}

impl Gpu {
    pub(crate) fn open(cpu: &Cpu, f16: bool, turn: usize) -> Result<Self, Error> {
        if cpu.precision() != Precision::F32 {
            let fault = format!(
                "{} is a precision of the CPU, and that of a GPU's matrix units is the device gpu-f16",
                cpu.precision()
            );
            return Err(Cause::Device(ErrorKind::Device, fault).into());
        }
        Ok(Self(Request::new().f16(f16).turn(turn).open()?))
    }

    pub(crate) fn is_f16(&self) -> bool {
        self.0.is_f16()
    }

    pub(crate) fn status(&self) -> Result<(), Error> {
        Ok(self.0.status()?)
    }

    pub(crate) fn compile(&self, graph: Graph, is_training: bool) -> Result<Program, Error> {
        let compile = if is_training {
            fatwood_gpu::Program::for_training
        } else {
            fatwood_gpu::Program::for_inference
        };
        Ok(Program(compile(&self.0, graph)?))
    }
}

impl Program {
    pub(crate) fn output<'a>(&self, outputs: &'a Outputs, index: usize) -> &'a [f32] {
        outputs.get(&self.0, index)
    }
}

impl Session {
    /// On the GPU of `program`.
    pub(crate) fn new(program: &Program) -> Self {
        Self(fatwood_gpu::Session::new(program.0.gpu()))
    }

    pub(crate) fn forward<'a>(
        &mut self,
        program: &Program,
        memory: &Memory,
        state: &[f32],
        inputs: impl Fn(usize) -> &'a [f32],
        seed: u64,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let model = Bindings { weights: Weights::Memory(memory), state };
        Ok(self.0.forward(&program.0, &model, inputs, seed, outputs)?)
    }

    /// For weights that never change.
    pub(crate) fn infer<'a>(
        &mut self,
        program: &Program,
        weights: &[f32],
        inputs: impl Fn(usize) -> &'a [f32],
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let model = Bindings { weights: Weights::Fixed(weights), state: &[] };
        Ok(self.0.forward(&program.0, &model, inputs, 0, outputs)?)
    }

    pub(crate) fn has_activations(&self, program: &Program) -> bool {
        self.0.has_activations(&program.0)
    }

    pub(crate) fn backward<'a>(
        &mut self,
        program: &Program,
        memory: &mut Memory,
        gradients: impl Fn(usize) -> &'a [f32],
    ) -> Result<(), Error> {
        Ok(self.0.backward(&program.0, memory, gradients)?)
    }

    pub(crate) fn step<'a>(
        &mut self,
        program: &Program,
        memory: &mut Memory,
        state: &[f32],
        inputs: impl Fn(usize) -> &'a [f32],
        work: Work<'_>,
        outputs: &mut Outputs,
    ) -> Result<Outcome, Error> {
        Ok(self.0.step(&program.0, memory, state, inputs, work, outputs)?)
    }
}
