//! The engine against the graph's interpreter, and the interpreter's gradients against finite differences.

mod bf16;
mod case;
mod compiled;
mod generator;
mod integers;
mod random_graphs;

use fatwood_engine::{Bindings, PackedWeights, Program, Session};
use fatwood_graph::{Graph, Variable};
use fatwood_kernels::Cpu;
use fatwood_param_memory::Memory;

/// The numbers of a graph's parameters and state, and the memory to run it in.
struct Model {
    cpu: Cpu,
    memory: Memory,
    state: Vec<f32>,
    packed: PackedWeights,
    session: Session,
    version: u64,
}

impl Model {
    fn new(graph: &Graph, cpu: Cpu) -> Self {
        let mut memory = Memory::new();
        for param in graph.params() {
            memory.add(&param.key, param.shape.clone()).unwrap();
        }
        let state = vec![1.0; Variable::offsets(graph.states())[graph.states().len()]];
        Self { cpu, memory, state, packed: PackedWeights::new(), session: Session::new(), version: 0 }
    }

    fn forward(
        &mut self,
        program: &Program,
        inputs: &[Vec<f32>],
        seed: u64,
    ) -> Result<Vec<Vec<f32>>, fatwood_engine::Error> {
        let Self { cpu, memory, state, packed, session, version } = self;
        let model = Bindings { cpu, weights: memory.weights(), state, version: *version, packed };
        program.forward(&model, session, |index| &inputs[index], seed)?;
        Ok((0..program.graph().outputs().len())
            .map(|index| program.output(session, index).to_vec())
            .collect())
    }
}
