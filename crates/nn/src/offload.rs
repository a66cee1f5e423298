//! Inference on a GPU for graphs that are no network's.

use fatwood_graph::Graph;

use crate::device::Device;
use crate::error::Error;
use crate::gpu;
use crate::sessions::Resident;

/// One row of weights that never change, on a GPU, for graphs such as those of an ONNX file. Threads take turns with it.
#[derive(Debug)]
pub struct Offload {
    gpu: gpu::Gpu,
    resident: Resident,
}

/// A graph that an [`Offload`] has compiled.
#[derive(Clone, Debug)]
pub struct OffloadProgram {
    program: gpu::Program,
    outputs: usize,
}

impl Offload {
    /// `None` if `device` is no GPU.
    pub fn new(device: &Device) -> Option<Self> {
        device.gpu.clone().map(|gpu| Self { gpu, resident: Resident::default() })
    }

    /// Makes a graph with no state ready to run.
    pub fn compile(&self, graph: Graph) -> Result<OffloadProgram, Error> {
        let outputs = graph.outputs().len();
        Ok(OffloadProgram { program: self.gpu.compile(graph, false)?, outputs })
    }

    /// The graph's outputs. `inputs` gives each of its inputs by number, and `weights` must be the same in each call.
    pub fn run<'a>(
        &self,
        OffloadProgram { program, outputs: count }: &OffloadProgram,
        weights: &[f32],
        inputs: impl Fn(usize) -> &'a [f32],
    ) -> Result<Vec<Vec<f32>>, Error> {
        let mut outputs = gpu::Outputs::default();
        self.resident.lend(program, |gpu| gpu.infer(program, weights, inputs, &mut outputs))?;
        Ok((0..*count).map(|index| program.output(&outputs, index).to_vec()).collect())
    }
}
