//! Quantized graphs. Their scales are powers of two, so the engine and the interpreter must agree exactly.

use fatwood_engine::Program;
use fatwood_graph::ndarray::ArrayD;
use fatwood_graph::ops::{Binary, IntegerProduct, Levels, MaxPool, Op, Quantize, Unary};
use fatwood_graph::reference::{Arguments, interpret};
use fatwood_graph::{DType, Graph, Value, ValueId, Window};
use fatwood_kernels::Cpu;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::Model;

const SHAPE: [usize; 4] = [2, 5, 3, 5];

fn whole_numbers(rng: &mut ChaCha8Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| f32::from(rng.random::<i8>())).collect()
}

/// Each node reads the one before it, and an addition any earlier one too.
fn chain(rng: &mut ChaCha8Rng) -> Graph {
    let mut graph = Graph::new();
    let mut values = vec![graph.input("x", &SHAPE).unwrap()];
    for _ in 0..10 {
        let x = values[values.len() - 1];
        let levels =
            [Levels { scale: 0.5, zero: 128 }, Levels { scale: 2.0, zero: 9 }][rng.random_range(0..2)];
        let value = match rng.random_range(0..10) {
            0..3 => product(&mut graph, rng, x, levels),
            3..6 => graph.add(Quantize(levels), &[x]).unwrap(),
            6 => graph.add(Unary::Relu, &[x]).unwrap(),
            7..9 => graph.add(MaxPool { window: Window::new([3, 3], [1, 1], [1, 1]) }, &[x]).unwrap(),
            _ => graph.add(Binary::Add, &[x, values[rng.random_range(0..values.len())]]).unwrap(),
        };
        values.push(value);
    }
    graph.output("y", values[values.len() - 1]);
    graph.output("inner", values[rng.random_range(0..values.len())]);
    graph
}

fn product(graph: &mut Graph, rng: &mut ChaCha8Rng, x: ValueId, levels: Levels) -> ValueId {
    let window = rng.random_bool(0.7).then_some(Window::new([3, 3], [1, 1], [1, 1]));
    let shape: &[usize] = if window.is_some() { &[5, 5, 3, 3] } else { &[5, 5] };
    let weight = graph.constant(shape, whole_numbers(rng, shape.iter().product())).unwrap();
    let scale = graph.constant(&[5], [1.0 / 512.0; 5]).unwrap();
    let bias = graph.constant(&[5], whole_numbers(rng, 5)).unwrap();
    graph.add_scaled(IntegerProduct { window, levels }, &[x, weight], Some(scale), Some(bias)).unwrap()
}

#[test]
fn fusing_roundings_and_keeping_bytes_changes_no_number() {
    let rng = &mut ChaCha8Rng::seed_from_u64(8);
    let mut narrowed = 0;
    let mut rounded_twice = 0;
    let mut pooled_as_bytes = 0;
    for _ in 0..400 {
        let graph = chain(rng);
        let x = whole_numbers(rng, SHAPE.iter().product());
        let inputs = [ArrayD::from_shape_vec(&SHAPE[..], x.clone()).unwrap().mapv(f64::from)];
        let wanted =
            interpret(&graph, &Arguments { inputs: &inputs, weights: &[], state: &[], seed: 0 }).unwrap();
        let program = Program::for_inference(graph.clone()).unwrap();
        let got = Model::new(&graph, Cpu::with_threads(1)).forward(&program, &[x], 0).unwrap();
        for (got, wanted) in got.iter().zip(&wanted.outputs) {
            assert!(got.iter().map(|&number| f64::from(number)).eq(wanted.iter().copied()), "{program:?}");
        }
        let compiled = program.graph();
        let is_bytes = |value: &Value| matches!(value.dtype, DType::U8(_));
        narrowed += compiled.values().iter().filter(|value| is_bytes(value)).count();
        let poolings = compiled.nodes().iter().filter(|node| matches!(node.op, Op::MaxPool(_)));
        pooled_as_bytes += poolings.filter(|node| is_bytes(&compiled[node.outputs[0]])).count();
        rounded_twice +=
            compiled.nodes().iter().filter(|node| node.epilogue.product_levels.is_some()).count();
    }
    assert!(narrowed > 20 && rounded_twice > 20, "{narrowed} and {rounded_twice}");
    assert!(pooled_as_bytes > 10, "{pooled_as_bytes}");
}
