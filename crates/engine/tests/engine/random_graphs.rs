use std::collections::BTreeSet;

use fatwood_engine::Program;
use fatwood_graph::ops::Op;
use fatwood_graph::{Graph, Port, Variable, passes};
use fatwood_kernels::{Cpu, Isa};

use crate::Model;
use crate::case::{Case, OnCpu, TOLERANCE, direction, error};
use crate::generator::random_graph;

/// `FATWOOD_GRAPHS` asks for more, or for fewer under an emulator.
const GRAPHS: u64 = 800;

fn graphs() -> u64 {
    std::env::var("FATWOOD_GRAPHS").map_or(GRAPHS, |count| count.parse().unwrap())
}

#[test]
fn the_engine_agrees_with_the_interpreter_forward_and_backward() {
    let on_cpu = |isa| OnCpu::new(Cpu::with_threads(2).with_isa(isa));
    let mut backends: Vec<_> = Isa::available().into_iter().map(on_cpu).collect();
    let mut compared = 0;
    let mut kinds = BTreeSet::new();
    for seed in 0..graphs() {
        let graph = random_graph(seed);
        let case = Case::new(&graph, seed);
        let Some(want) = case.oracle() else { continue };
        compared += 1;
        let turn = seed as usize % backends.len();
        kinds.extend(case.check(&graph, &mut backends[turn], &want));
    }

    assert!(compared > graphs() * 8 / 10, "only {compared} graphs were steady enough to compare");
    if graphs() < GRAPHS {
        return eprintln!("skipped: the check that each kind of step came up, which takes {GRAPHS} graphs");
    }
    let fused = [
        "conv+add+relu",
        "conv+pool+relu",
        "conv input gradient+add",
        "linear+add",
        "linear+gelu",
        "linear input gradient+slope",
        "linear input gradient+add",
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
    // Few graphs can be split, and no interpreter runs here, so an emulator has time for all.
    let count = graphs().max(GRAPHS) / 2;
    let mut split = 0;
    for seed in 0..count {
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
    assert!(split > count / 10, "only {split} graphs could be split");
}
