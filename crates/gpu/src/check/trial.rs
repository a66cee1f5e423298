//! Checking and timing the kernels on layers of real sizes.

use std::fmt;
use std::time::Duration;

use fatwood_trainer::BoxError;

use super::graphs::{LAYERS, Layers};
use super::{SEED, Subject, distance, noise, own_error, worst};
use crate::device::Gpu;
use crate::error::Error;
use crate::program::Program;
use crate::session::{Bindings, Outputs, Session, Weights};
use crate::tile::Tile;

/// Some layers on which a device's kernels can be compared with the CPU's, forward and backward, and timed.
#[derive(Clone, Copy)]
pub struct Trial {
    layers: &'static Layers,
    tile: Option<Tile>,
}

/// How a [`Trial`] went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The largest distance of the output or a gradient from the CPU's, as a share of its length.
    pub error: f64,
    /// Whether that is no more than rounding explains.
    pub is_right: bool,
    /// For each node, in running order.
    pub timings: Vec<Timing>,
}

/// The time of one node's kernels, with no copy to or from the host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// What the node does, such as `conv+relu`.
    pub kind: String,
    /// The mean of several runs.
    pub time: Duration,
    /// The multiplications and additions in its products.
    pub operations: f64,
}

impl Trial {
    /// One for each kind of layer, and for products in `f32` one for each tile.
    pub fn all(gpu: &Gpu) -> Vec<Self> {
        let tiles = |layers: &Layers| {
            if layers.is_tiled && !gpu.is_f16() { Tile::ALL.map(Some).to_vec() } else { vec![None] }
        };
        LAYERS
            .iter()
            .flat_map(|layers| tiles(layers).into_iter().map(move |tile| Self { layers, tile }))
            .collect()
    }

    /// Runs it on a batch of so many samples.
    pub fn run(&self, gpu: &Gpu, batch: usize) -> Result<Verdict, Error> {
        let mut gpu = gpu.clone();
        if let Some(tile) = self.tile {
            gpu = gpu.with_tile(tile);
        }

        self.compare(&gpu, batch).map_err(own_error)
    }

    fn compare(&self, gpu: &Gpu, batch: usize) -> Result<Verdict, BoxError> {
        let mut subject = Subject::new(self.layers.graph(batch)?)?;
        let program = Program::for_training(gpu, subject.graph.clone())?;
        let size = subject.graph[subject.graph.outputs()[0].value].size();
        let slope: Vec<_> = noise(1 << 21).take(size).collect();
        let (output, learnt) = subject.on_cpu(|_| Ok(slope.clone()))?;

        let Subject { memory, state, .. } = &mut subject;
        let mut session = Session::new(gpu);
        let outputs = &mut Outputs::new();
        session.forward(
            &program,
            &Bindings { weights: Weights::Memory(memory), state },
            |_| &[],
            SEED,
            outputs,
        )?;
        session.backward(&program, memory, |_| &slope)?;
        let gradients = memory
            .params()
            .map(|(_, param)| distance(&memory.gradient()[param.range()], &learnt.gradient()[param.range()]));
        let error = worst(gradients.chain([distance(outputs.get(&program, 0), &output)]));

        let graph = program.graph();
        let timing = |(node, time): (usize, Duration)| {
            let node = &graph.nodes()[node];
            Timing { kind: node.kind(), time, operations: graph.operations(node) }
        };
        let timings = session.time_nodes()?.into_iter().map(timing).collect();
        Ok(Verdict { error, is_right: error <= gpu.tolerance(), timings })
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.layers.name)?;
        self.tile.map_or(Ok(()), |tile| write!(f, ", tile {tile}"))
    }
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Trial").field(&self.to_string()).finish()
    }
}
