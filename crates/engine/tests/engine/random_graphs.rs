use std::collections::BTreeSet;

use fatwood_engine::Program;
use fatwood_graph::ndarray::ArrayD;
use fatwood_graph::ops::Op;
use fatwood_graph::reference::{Arguments, interpret};
use fatwood_graph::{Graph, Port, Variable, passes};
use fatwood_kernels::{Cpu, Isa};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::Model;
use crate::generator::random_graph;

/// `FATWOOD_GRAPHS` asks for more.
const GRAPHS: u64 = 800;
/// Of the largest value in a result. Winograd's method needs most of it.
const TOLERANCE: f64 = 2e-4;

/// A graph as it was recorded, with no pass but differentiation, and numbers for it.
struct Case {
    graph: Graph,
    seed: u64,
    /// The inputs, and then the outputs' gradients.
    inputs: Vec<Vec<f32>>,
    weights: Vec<f32>,
    state: Vec<f32>,
}

/// The outputs, and last the gradient.
type Results = Vec<Vec<f64>>;

impl Case {
    fn new(recorded: &Graph, seed: u64) -> Self {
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
    fn interpret(&self, nudge: impl Fn(usize) -> f64, step: impl Fn(usize) -> f64) -> Results {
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
    fn oracle(&self) -> Option<Results> {
        let want = self.interpret(|_| 0.0, |_| 0.0);
        let is_steady = [1e-5, -1e-5].into_iter().all(|size| {
            let moved =
                self.interpret(|index| size * direction(index), |index| 0.1 * size * direction(index));
            moved.iter().zip(&want).all(|(moved, want)| error(moved.iter().copied(), want) < TOLERANCE)
        });
        is_steady.then_some(want)
    }
}

fn direction(index: usize) -> f64 {
    (index as f64 * 1.7 + 0.4).sin()
}

/// The largest difference, as a share of the largest value or of 1. It is NaN if a value is.
fn error(got: impl ExactSizeIterator<Item = f64>, want: &[f64]) -> f64 {
    assert_eq!(got.len(), want.len());
    let scale = want.iter().fold(1.0_f64, |scale, value| scale.max(value.abs()));
    got.zip(want).map(|(got, want)| (got - want).abs() / scale).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn graphs() -> u64 {
    std::env::var("FATWOOD_GRAPHS").map_or(GRAPHS, |count| count.parse().unwrap())
}

#[test]
fn the_engine_agrees_with_the_interpreter_forward_and_backward() {
    let cpus: Vec<_> = Isa::available().into_iter().map(|isa| Cpu::with_threads(2).with_isa(isa)).collect();
    let mut compared = 0;
    let mut kinds = BTreeSet::new();
    // It is never cleared, so a step that reads what it should have written meets another graph's numbers.
    let mut session = fatwood_engine::Session::new();
    for seed in 0..graphs() {
        let graph = random_graph(seed);
        let case = Case::new(&graph, seed);
        let Some(want) = case.oracle() else { continue };
        compared += 1;

        let mut model = Model { session, ..Model::new(&graph, cpus[seed as usize % cpus.len()].clone()) };
        model.memory.set(&case.weights).unwrap();
        model.state.clone_from(&case.state);
        let training = Program::for_training(graph.clone()).unwrap();
        let check = |got: &[f32], want: &[f64], what: &str| {
            let error = error(got.iter().map(|&value| value.into()), want);
            assert!(error < TOLERANCE, "seed {seed}: the {what} is off by {error} in {training:?}");
        };
        for program in [&Program::for_inference(graph).unwrap(), &training] {
            let outputs = model.forward(program, &case.inputs, seed).unwrap();
            outputs.iter().zip(&want).for_each(|(got, want)| check(got, want, "output"));
            kinds.extend(program.graph().nodes().iter().map(|node| node.kind()));
        }

        // The gradient is added to, and a part that is done is neither read nor written again.
        model.memory.gradient_mut().fill(0.5);
        let mut gradient = vec![f32::NAN; case.weights.len()];
        let done = |memory: &mut fatwood_param_memory::Memory, part: std::ops::Range<usize>| {
            let (weights, sums) = memory.rows_mut();
            part.clone().for_each(|index| gradient[index] = sums[index] - 0.5);
            weights[part].fill(f32::NAN);
        };
        let inputs = |index: usize| &case.inputs[index][..];
        training
            .backward(&model.cpu, &mut model.memory, &model.state, &mut model.session, inputs, done)
            .unwrap();
        check(&gradient, &want[want.len() - 1], "gradient");
        session = model.session;
    }

    assert!(compared > graphs() * 8 / 10, "only {compared} graphs were steady enough to compare");
    let fused = [
        "conv+add+relu",
        "conv+pool+relu",
        "conv input gradient+add",
        "linear+add",
        "linear+gelu",
        "batch norm+add+relu",
        "add+relu",
        "conv+add+silu",
        "batch norm+hardswish",
    ];
    let rare = [
        "accumulate",
        "attention gradient",
        "dropout",
        "gather gradient",
        "matmul",
        "modulate",
        "softmax",
        "conv transpose",
        "resample",
        "scatter",
        "largest",
    ];
    for kind in fused.into_iter().chain(rare) {
        assert!(kinds.contains(kind), "no graph had `{kind}`, only {kinds:?}");
    }
}

#[test]
fn the_gradient_rules_agree_with_finite_differences() {
    const STEP: f64 = 1e-7;
    let count = graphs() / 2;
    let mut sloped = 0;
    for seed in 0..count {
        let graph = random_graph(seed);
        // Hand-written operations round to `f32`, which would drown such a step.
        if graph.nodes().iter().any(|node| matches!(node.op, Op::Custom(_))) {
            continue;
        }
        let case = Case::new(&graph, seed);
        let offsets = Variable::offsets(graph.params());
        let trains =
            |index: usize| graph.params()[offsets.partition_point(|&start| start <= index) - 1].trains;
        let along = |index| if trains(index) { direction(index) } else { 0.0 };
        let loss = |step: f64| -> f64 {
            let outputs = case.interpret(|_| 0.0, |index| step * along(index));
            let gradients = &case.inputs[graph.inputs().len()..];
            gradients.iter().flatten().zip(outputs.iter().flatten()).map(|(&dy, y)| f64::from(dy) * y).sum()
        };
        let gradient = case.interpret(|_| 0.0, |_| 0.0).pop().unwrap();
        assert!(
            gradient.iter().enumerate().all(|(index, &value)| trains(index) || value == 0.0),
            "seed {seed}"
        );
        let got: f64 = gradient.iter().enumerate().map(|(index, value)| value * along(index)).sum();
        let want = (loss(STEP) - loss(-STEP)) / (2.0 * STEP);
        let norm = gradient.iter().map(|value| value * value).sum::<f64>().sqrt();
        assert!(
            (got - want).abs() <= 1e-5 * norm.max(1.0),
            "seed {seed}: a slope of {got}, by differences {want}"
        );
        sloped += u64::from(want.abs() > 1e-3);
    }
    assert!(sloped > count / 2, "only {sloped} graphs had a slope");
}

#[test]
fn a_graph_that_can_be_rebatched_gives_the_same_outputs_in_parts() {
    let mut split = 0;
    for seed in 0..graphs() / 2 {
        let mut graph = random_graph(seed);
        passes::prune(&mut graph);
        let batch = graph[graph.inputs()[0].value].shape[0];
        let Some(part) = passes::rebatch(&graph, batch).filter(|_| batch > 1) else { continue };
        split += 1;
        let case = Case::new(&graph, seed);
        let run = |graph: &Graph, sample: usize| {
            let mut model = Model::new(graph, Cpu::with_threads(1));
            model.memory.set(&case.weights).unwrap();
            model.state.clone_from(&case.state);
            let share = |(port, input): (&Port, &Vec<f32>)| {
                input.chunks(graph[port.value].size()).nth(sample).unwrap().into()
            };
            let inputs: Vec<_> = graph.inputs().iter().zip(&case.inputs).map(share).collect();
            model.forward(&Program::for_inference(graph.clone()).unwrap(), &inputs, seed).unwrap()
        };
        for (output, whole) in run(&graph, 0).iter().enumerate() {
            let joined: Vec<_> =
                (0..batch).flat_map(|sample| run(&part, sample).remove(output)).map(f64::from).collect();
            assert!(error(whole.iter().map(|&value| value.into()), &joined) < TOLERANCE, "seed {seed}");
        }
    }
    assert!(split > graphs() / 20, "only {split} graphs could be split");
}
