//! The one test of every back end: a graph with random numbers, against the interpreter. `fatwood-gpu` uses it too.

use std::ops::Range;

use fatwood_engine::{Bindings, PackedWeights, Program, Session};
use fatwood_graph::ndarray::ArrayD;
use fatwood_graph::reference::{Arguments, interpret};
use fatwood_graph::{Graph, Variable, passes};
use fatwood_kernels::Cpu;
use fatwood_param_memory::Memory;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// What the gradient holds before a backward pass, which must add to it.
pub(crate) const EARLIER: f32 = 0.5;
/// Of the largest value in a result. Winograd's method needs most of it.
pub(crate) const TOLERANCE: f64 = 2e-4;

/// A graph as it was recorded, with no pass but differentiation, and numbers for it.
pub(crate) struct Case {
    graph: Graph,
    pub seed: u64,
    /// The inputs, and then the outputs' gradients.
    pub inputs: Vec<Vec<f32>>,
    pub weights: Vec<f32>,
    pub state: Vec<f32>,
}

/// The outputs, and last the gradient.
pub(crate) type Results = Vec<Vec<f64>>;

impl Case {
    pub(crate) fn new(recorded: &Graph, seed: u64) -> Self {
        let mut graph = recorded.clone();
        passes::differentiate(&mut graph).unwrap();
        let rng = &mut ChaCha8Rng::seed_from_u64(!seed);
        let mut draw =
            |len: usize, low: f32, high: f32| (0..len).map(|_| rng.random_range(low..high)).collect();
        let inputs = graph.inputs().iter().map(|port| draw(graph[port.value].size(), -1.0, 1.0)).collect();
        let mut weights = Vec::new();
        for param in graph.params() {
            let fan_in: usize = param.shape[1..].iter().product();
            let bound = 1.5 / (fan_in as f32).sqrt();
            weights.append(&mut draw(param.shape[0] * fan_in, -bound, bound));
        }
        let state = draw(Variable::offsets(graph.states())[graph.states().len()], 0.5, 1.5);
        Self { graph, seed, inputs, weights, state }
    }

    /// Runs the interpreter, with each input moved by `nudge` and each weight by `step`, both by their index.
    pub(crate) fn interpret(&self, nudge: impl Fn(usize) -> f64, step: impl Fn(usize) -> f64) -> Results {
        let wide = |values: &[f32], moved: &dyn Fn(usize) -> f64| -> Vec<f64> {
            values.iter().enumerate().map(|(index, &value)| f64::from(value) + moved(index)).collect()
        };
        let shapes = self.graph.inputs().iter().map(|port| &self.graph[port.value].shape[..]);
        let array =
            |(shape, input): (_, &Vec<f32>)| ArrayD::from_shape_vec(shape, wide(input, &nudge)).unwrap();
        let arguments = Arguments {
            inputs: &shapes.zip(&self.inputs).map(array).collect::<Vec<_>>(),
            weights: &wide(&self.weights, &step),
            state: &wide(&self.state, &|_| 0.0),
            seed: self.seed,
        };
        let results = interpret(&self.graph, &arguments).unwrap();
        results
            .outputs
            .iter()
            .map(|output| output.iter().copied().collect())
            .chain([results.gradient])
            .collect()
    }

    /// The true results, unless rounding alone could change them: a value may lie right at a ReLU's kink.
    pub(crate) fn oracle(&self) -> Option<Results> {
        let want = self.interpret(|_| 0.0, |_| 0.0);
        let is_steady = [1e-5, -1e-5].into_iter().all(|size| {
            let moved =
                self.interpret(|index| size * direction(index), |index| 0.1 * size * direction(index));
            moved.iter().zip(&want).all(|(moved, want)| error(moved.iter().copied(), want) < TOLERANCE)
        });
        is_steady.then_some(want)
    }

    /// The weights, with a gradient that is not zero.
    pub(crate) fn memory(&self) -> Memory {
        let mut memory = Memory::new();
        for param in self.graph.params() {
            memory.add(&param.key, param.shape.clone()).unwrap();
        }
        memory.set(&self.weights).unwrap();
        memory.gradient_mut().fill(EARLIER);
        memory
    }

    /// Asserts that a back end gets what the interpreter does from the `recorded` graph, in inference and in training.
    /// Returns the kinds of the nodes that it ran.
    #[track_caller]
    pub(crate) fn check(&self, recorded: &Graph, backend: &mut dyn Backend, want: &Results) -> Vec<String> {
        let mut all = Vec::new();
        for trains in [false, true] {
            let Ran { mut outputs, gradient, kinds } = backend.run(recorded, self, trains);
            outputs.extend(trains.then(|| gradient.iter().map(|sum| sum - EARLIER).collect()));
            for (index, (got, want)) in outputs.iter().zip(want).enumerate() {
                let what = if index < recorded.outputs().len() { "output" } else { "gradient" };
                let error = error(got.iter().map(|&value| value.into()), want);
                assert!(error < TOLERANCE, "seed {}: the {what} is off by {error} in {kinds:?}", self.seed);
            }
            all.extend(kinds);
        }
        all
    }
}

pub(crate) fn direction(index: usize) -> f64 {
    (index as f64 * 1.7 + 0.4).sin()
}

/// The largest difference, as a share of the largest value or of 1. It is NaN if a value is.
pub(crate) fn error(got: impl ExactSizeIterator<Item = f64>, want: &[f64]) -> f64 {
    assert_eq!(got.len(), want.len());
    let scale = want.iter().fold(1.0_f64, |scale, value| scale.max(value.abs()));
    got.zip(want).map(|(got, want)| (got - want).abs() / scale).max_by(f64::total_cmp).unwrap_or(0.0)
}

pub(crate) trait Backend {
    /// Compiles a graph, and runs it on a case's [memory](Case::memory): forward and, if it `trains`, backward.
    fn run(&mut self, graph: &Graph, case: &Case, trains: bool) -> Ran;
}

pub(crate) struct Ran {
    pub outputs: Vec<Vec<f32>>,
    /// The whole row.
    pub gradient: Vec<f32>,
    /// Of the compiled graph's nodes.
    pub kinds: Vec<String>,
}

pub(crate) struct OnCpu {
    cpu: Cpu,
    /// It is never cleared, so a step that reads what it should have written meets another graph's numbers.
    session: Session,
}

impl OnCpu {
    pub(crate) fn new(cpu: Cpu) -> Self {
        Self { cpu, session: Session::new() }
    }
}

impl Backend for OnCpu {
    fn run(&mut self, graph: &Graph, case: &Case, trains: bool) -> Ran {
        let Self { cpu, session } = self;
        let compile = if trains { Program::for_training_on } else { Program::for_inference_on };
        let program = compile(graph.clone(), cpu.isa()).unwrap();
        let mut memory = case.memory();
        let packed = &PackedWeights::new();
        let model = Bindings { cpu, weights: memory.weights(), state: &case.state, version: 0, packed };
        let inputs = |index: usize| &case.inputs[index][..];
        program.forward(&model, session, inputs, case.seed).unwrap();
        let outputs =
            (0..graph.outputs().len()).map(|index| program.output(session, index).to_vec()).collect();

        // A part that is done is neither read nor written again.
        let mut gradient = vec![f32::NAN; memory.len()];
        let done = |memory: &mut Memory, part: Range<usize>| {
            let (weights, sums) = memory.rows_mut();
            gradient[part.clone()].copy_from_slice(&sums[part.clone()]);
            weights[part].fill(f32::NAN);
        };
        if trains {
            program.backward(cpu, &mut memory, &case.state, session, inputs, done).unwrap();
        }
        Ran { outputs, gradient, kinds: program.graph().nodes().iter().map(|node| node.kind()).collect() }
    }
}
