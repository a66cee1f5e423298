//! What the passes make of a graph, beyond its numbers.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use fatwood_engine::{Bindings, ErrorKind, PackedWeights, Program, Session};
use fatwood_graph::ops::{self, Unary};
use fatwood_graph::{Graph, ValueId, Window};
use fatwood_kernels::Cpu;

use crate::Model;

const ONE: Window = Window::new([1, 1], [1, 1], [0, 0]);

fn conv(graph: &mut Graph, x: ValueId, key: &str, trains: bool) -> ValueId {
    graph.enter(key);
    let weight = graph.param(key, &[4, graph[x].shape[1], 1, 1], trains).unwrap();
    graph.add(ops::Conv::new(ONE), &[x, weight]).unwrap()
}

/// A frozen convolution and normalization, and a convolution that trains.
fn tuned(shape: &[usize]) -> Graph {
    let mut graph = Graph::new();
    let x = graph.input("x", shape).unwrap();
    let mut inputs = vec![conv(&mut graph, x, "frozen", false)];
    inputs.extend(["weight", "bias"].map(|key| graph.param(key, &[4], false).unwrap()));
    inputs.extend(["mean", "variance"].map(|key| graph.state(key, &[4]).unwrap()));
    let normal = graph.add(ops::RunningNorm { epsilon: 1e-5 }, &inputs).unwrap();
    let features = graph.add(Unary::Relu, &[normal]).unwrap();
    let y = conv(&mut graph, features, "trained", true);
    graph.output("y", y);
    graph
}

/// The steps that have work to do.
fn kinds(program: &Program) -> Vec<String> {
    program.times().nodes.iter().map(|time| program.graph().nodes()[time.node].kind()).collect()
}

#[test]
fn a_frozen_normalization_is_folded_and_the_backward_pass_stops_at_what_trains() {
    let program = Program::for_training(tuned(&[2, 3, 5, 5])).unwrap();
    let forward = ["transpose", "conv+relu", "conv", "transpose"];
    assert_eq!(kinds(&program), [&forward[..], &["transpose", "conv weight gradient"]].concat());
}

#[test]
fn permuting_channels_to_the_end_moves_nothing() {
    let mut graph = Graph::new();
    let x = graph.input("x", &[2, 1, 5, 5]).unwrap();
    let features = conv(&mut graph, x, "conv", true);
    let pixels = graph.add(ops::Permute { order: vec![0, 2, 3, 1] }, &[features]).unwrap();
    let weight = graph.param("linear", &[7, 4], true).unwrap();
    let y = graph.add(ops::Linear, &[pixels, weight]).unwrap();
    graph.output("y", y);
    let program = Program::for_training(graph).unwrap();
    assert_eq!(
        kinds(&program),
        ["conv", "linear", "linear weight gradient", "linear input gradient", "conv weight gradient"]
    );
}

#[test]
fn the_gradient_of_squeeze_and_excite_stores_no_product_and_no_expansion() {
    let mut graph = Graph::new();
    let x = graph.input("x", &[2, 1, 5, 5]).unwrap();
    let features = conv(&mut graph, x, "features", true);
    let whole = Window::new([5, 5], [1, 1], [0, 0]);
    let means = graph.add(ops::AveragePool { window: whole }, &[features]).unwrap();
    let gates = conv(&mut graph, means, "gates", true);
    let y = graph.add(ops::Binary::Mul, &[features, gates]).unwrap();
    graph.output("y", y);
    let kinds = kinds(&Program::for_training(graph).unwrap());
    let backward: Vec<_> = kinds.iter().skip_while(|kind| *kind != "sum of products").collect();
    let gates = ["sum of products", "multiply", "conv weight gradient", "conv input gradient"];
    assert_eq!(backward, [&gates[..], &["divide", "add", "transpose", "conv weight gradient"]].concat());
}

#[test]
fn frozen_weights_are_packed_again_only_when_they_change() {
    let shapes = [[2, 3, 5, 5], [1, 3, 9, 4]];
    let programs = shapes.map(|shape| Program::for_training(tuned(&shape)).unwrap());
    let mut model = Model::new(&tuned(&shapes[0]), Cpu::with_threads(1));
    model.memory.weights_mut().fill(1.0);
    let mut step = |which: usize, edit: &dyn Fn(&mut Model)| {
        edit(&mut model);
        model.version += 1;
        let outputs =
            model.forward(&programs[which], &[vec![1.0; shapes[which].iter().product()]], 0).unwrap();
        (outputs[0][0].round(), model.packed.packings())
    };
    assert_eq!(step(0, &|_| ()), (12.0, 1));
    assert_eq!(step(1, &|model| model.memory.get_mut("trained").unwrap().fill(2.0)), (24.0, 1));
    assert_eq!(step(0, &|model| model.state[..4].fill(0.0)), (32.0, 2));
    assert_eq!(step(1, &|model| model.memory.get_mut("frozen").unwrap().fill(2.0)), (56.0, 3));
}

#[test]
fn numbers_that_do_not_fit_are_errors() {
    let mut graph = Graph::new();
    graph.enter("embed");
    let inputs = [graph.param("table", &[3, 2], true).unwrap(), graph.input("ids", &[2]).unwrap()];
    let y = graph.add(ops::Gather, &inputs).unwrap();
    graph.output("y", y);
    let mut model = Model::new(&graph, Cpu::with_threads(1));
    let program = Program::for_inference(graph).unwrap();
    for ids in [vec![0.0], vec![0.0, 3.0], vec![-1.0, 0.0], vec![0.5, 0.0], vec![f32::NAN, 0.0]] {
        assert_eq!(model.forward(&program, &[ids], 0).unwrap_err().kind(), ErrorKind::Input);
    }
    let message = model.forward(&program, &[vec![1.0, 7.0]], 0).unwrap_err().to_string();
    assert_eq!(message, "layer `embed` needs indices that are whole numbers from 0 to 2, not 7");
}

#[test]
fn activations_that_cannot_be_had_are_an_error() {
    let mut graph = Graph::new();
    let x = graph.input("x", &[1, 1]).unwrap();
    let y = graph.expand(x, &[1 << 28, 1 << 28]).unwrap();
    graph.output("y", y);
    let mut model = Model::new(&graph, Cpu::with_threads(1));
    let error = model.forward(&Program::for_inference(graph).unwrap(), &[vec![0.0]], 0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
}

#[test]
fn a_large_batch_of_a_light_network_goes_through_in_parts() {
    let mut graph = Graph::new();
    let x = graph.input("x", &[6, 1 << 20]).unwrap();
    let y = graph.add(Unary::Relu, &[x]).unwrap();
    graph.output("y", y);
    let sums = graph.add(ops::Sum { axes: vec![1] }, &[x]).unwrap();
    graph.output("sums", sums);
    let program = Program::for_inference(graph.clone()).unwrap();
    assert_eq!(program.graph()[x].shape, [1, 1 << 20]);

    let samples = [-2.0, -1.0, 0.0, 1.0, 2.0, 3.0];
    let inputs = [samples.map(|number| vec![number; 1 << 20]).concat()];
    // One thread runs all parts, two share them out, and four have two parts left to run together.
    for threads in [1, 2, 4] {
        let outputs = Model::new(&graph, Cpu::with_threads(threads)).forward(&program, &inputs, 0).unwrap();
        assert_eq!(
            outputs[0].iter().step_by(1 << 20).collect::<Vec<_>>(),
            [&0.0, &0.0, &0.0, &1.0, &2.0, &3.0]
        );
        assert_eq!(outputs[1], samples.map(|number| number * (1 << 20) as f32));
    }
}

#[test]
fn a_batch_in_parts_does_not_wait_for_a_caller_that_packs() {
    const SHAPE: [usize; 3] = [4, 1 << 16, 16];
    let mut graph = Graph::new();
    let x = graph.input("x", &SHAPE).unwrap();
    let weight = graph.constant(&[16, 16], [1.0; 256]).unwrap();
    let y = graph.add(ops::Linear, &[x, weight]).unwrap();
    graph.output("y", y);
    let program = Program::for_inference(graph).unwrap();
    assert_eq!(program.graph()[x].shape[0], 1);

    let shared = Arc::new((program, Cpu::with_threads(2), PackedWeights::new()));
    let (sender, results) = mpsc::channel();
    // Each caller has its own version of the weights, so each makes the other pack again.
    for version in 0..2 {
        let shared = Arc::clone(&shared);
        let sender = sender.clone();
        std::thread::spawn(move || {
            let (program, cpu, packed) = &*shared;
            let model = Bindings { cpu, weights: &[], state: &[], version, packed };
            let input = vec![1.0; SHAPE.iter().product()];
            let mut session = Session::new();
            for _ in 0..20 {
                program.forward(&model, &mut session, |_| &input, 0).unwrap();
            }
            sender.send(program.output(&session, 0)[0]).unwrap();
        });
    }
    for _ in 0..2 {
        assert_eq!(results.recv_timeout(Duration::from_secs(300)), Ok(16.0));
    }
}
