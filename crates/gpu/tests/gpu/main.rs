//! The GPU against the graph's interpreter. The tests run on the adapter that `FATWOOD_GPU` names, and by default on Mesa's
//! software Vulkan.

#[path = "../../../engine/tests/engine/case.rs"]
mod case;
mod edges;
mod faults;
#[path = "../../../engine/tests/engine/generator.rs"]
mod generator;
mod half;
mod random_graphs;

use std::sync::LazyLock;

use fatwood_gpu::{Bindings, Gpu, Outputs, Program, Request, Session, Weights};
use fatwood_graph::Graph;

use crate::case::{Backend, Case, Ran};

fn request() -> Request {
    Request::new().named(&std::env::var("FATWOOD_GPU").unwrap_or_else(|_| "llvmpipe".into()))
}

/// Shared, so that each kernel is compiled once.
static GPU: LazyLock<Gpu> = LazyLock::new(|| request().open().unwrap());

struct OnGpu {
    gpu: Gpu,
    /// It is never cleared, so a kernel that reads what it should have written meets another graph's numbers.
    session: Session,
}

impl OnGpu {
    fn new(gpu: Gpu) -> Self {
        Self { session: Session::new(&gpu), gpu }
    }
}

impl Backend for OnGpu {
    fn run(&mut self, graph: &Graph, case: &Case, trains: bool) -> Ran {
        let compile = if trains { Program::for_training } else { Program::for_inference };
        let program = compile(&self.gpu, graph.clone()).unwrap();
        let mut memory = case.memory();
        let mut results = Outputs::new();
        let model = Bindings { weights: Weights::Memory(&memory), state: &case.state };
        self.session.forward(&program, &model, |index| &case.inputs[index], case.seed, &mut results).unwrap();
        if trains {
            let gradients = &case.inputs[graph.inputs().len()..];
            self.session.backward(&program, &mut memory, |index| &gradients[index]).unwrap();
        }
        Ran {
            outputs: (0..graph.outputs().len()).map(|index| results.get(&program, index).to_vec()).collect(),
            gradient: memory.gradient().to_vec(),
            kinds: program.graph().nodes().iter().map(|node| node.kind()).collect(),
        }
    }
}
