//! Programs in bf16: which values take 16 bits, and how far the results move.

use fatwood_engine::Program;
use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_graph::{DType, Graph, ValueId, Window};
use fatwood_kernels::{Cpu, Precision};

use crate::case::{Backend, Case, EARLIER, OnCpu, Results};
use crate::generator::random_graph;

/// The twin of AMX's tiles, and whatever this CPU does when it is asked for bf16.
fn cpus(threads: usize) -> [Cpu; 2] {
    let cpu = Cpu::with_threads(threads);
    [cpu.clone().with_emulated_tiles(), cpu.with_precision(Precision::Bf16).unwrap()]
}

fn param(graph: &mut Graph, shape: &[usize]) -> ValueId {
    graph.param(&format!("param {}", graph.params().len()), shape, true).unwrap()
}

/// The operation with a weight and a bias of this width.
fn normalize(graph: &mut Graph, op: impl Into<Op>, x: ValueId, width: usize) -> ValueId {
    let inputs = [x, param(graph, &[width]), param(graph, &[width])];
    match op.into() {
        op @ Op::BatchNorm(_) => graph.add_with_outputs::<3>(op, &inputs).unwrap()[0],
        op => graph.add(op, &inputs).unwrap(),
    }
}

fn residual_network(channels: usize) -> Graph {
    let mut graph = Graph::new();
    let layer = |graph: &mut Graph, x: ValueId, side: usize, stride: usize| {
        let weight = param(graph, &[channels, graph[x].shape[1], side, side]);
        let window = Window::new([side; 2], [stride; 2], [side / 2; 2]);
        let features = graph.add(ops::Conv::new(window), &[x, weight]).unwrap();
        normalize(graph, ops::BatchNorm { epsilon: 1e-5 }, features, channels)
    };
    let mut x = graph.input("x", &[2, 4, 6, 7]).unwrap();
    x = layer(&mut graph, x, 3, 1);
    for stride in [1, 2] {
        x = graph.add(Unary::Relu, &[x]).unwrap();
        let inner = layer(&mut graph, x, 3, stride);
        let inner = graph.add(Unary::Silu, &[inner]).unwrap();
        let branch = layer(&mut graph, inner, 1, 1);
        let shortcut = if stride == 1 { x } else { layer(&mut graph, x, 1, stride) };
        x = graph.add(Binary::Add, &[branch, shortcut]).unwrap();
    }
    graph.output("y", x);
    graph
}

/// The last image is too small for Winograd's method, so the weight is packed in two ways.
fn one_weight_on_two_sizes() -> Graph {
    let mut graph = Graph::new();
    let conv = |padding| ops::Conv::new(Window::new([3, 3], [1, 1], [padding; 2]));
    let weight = param(&mut graph, &[32, 32, 3, 3]);
    let mut x = graph.input("x", &[2, 32, 7, 7]).unwrap();
    for padding in [1, 0, 0] {
        x = graph.add(conv(padding), &[x, weight]).unwrap();
    }
    graph.output("y", x);
    graph
}

fn transformer() -> Graph {
    let mut graph = Graph::new();
    let linear = |graph: &mut Graph, x: ValueId, outputs: usize| {
        let weight = param(graph, &[outputs, graph[x].shape[2]]);
        let bias = param(graph, &[outputs]);
        graph.add_biased(ops::Linear, &[x, weight], Some(bias)).unwrap()
    };
    let norm = ops::LayerNorm { epsilon: 1e-6 };
    let patches = graph.input("x", &[2, 9, 33]).unwrap();
    let tokens = linear(&mut graph, patches, 32);
    let normal = normalize(&mut graph, norm, tokens, 32);
    let qkv = linear(&mut graph, normal, 96);
    let attended = graph.add(ops::Attention { heads: 2 }, &[qkv]).unwrap();
    let branch = linear(&mut graph, attended, 32);
    let tokens = graph.add(Binary::Add, &[tokens, branch]).unwrap();
    let normal = normalize(&mut graph, norm, tokens, 32);
    let hidden = linear(&mut graph, normal, 70);
    let hidden = graph.add(Unary::Gelu, &[hidden]).unwrap();
    let branch = linear(&mut graph, hidden, 32);
    let tokens = graph.add(Binary::Add, &[tokens, branch]).unwrap();
    graph.output("y", tokens);
    graph
}

/// The outputs and the gradient of a training step.
fn step(graph: &Graph, case: &Case, cpu: Cpu) -> Vec<Vec<f32>> {
    let ran = OnCpu::new(cpu).run(graph, case, true);
    ran.outputs.into_iter().chain([ran.gradient.iter().map(|sum| sum - EARLIER).collect()]).collect()
}

/// The length of the worst result's error, as a share of that result's or of 1.
fn error(got: &[Vec<f32>], want: &Results) -> f64 {
    let error = |(got, want): (&Vec<f32>, &Vec<f64>)| {
        let squares: f64 = got.iter().zip(want).map(|(&got, want)| (f64::from(got) - want).powi(2)).sum();
        (squares / want.iter().map(|want| want * want).sum::<f64>().max(1.0)).sqrt()
    };
    got.iter().zip(want).map(error).max_by(f64::total_cmp).unwrap()
}

/// Each step's kind, and whether its first output is bf16.
fn steps(graph: Graph) -> Vec<(String, bool)> {
    let program = Program::for_training_on(graph, cpus(1)[0].isa()).unwrap();
    let graph = program.graph();
    let nodes = program.times().nodes.into_iter().map(|time| &graph.nodes()[time.node]);
    nodes.map(|node| (node.kind(), graph[node.outputs[0]].dtype == DType::Bf16)).collect()
}

#[test]
fn whole_networks_stay_close_and_have_the_same_bytes_on_any_threads() {
    // A rounding that moves a value across a ReLU's kink changes its gradient wholly.
    let networks = [
        (residual_network(40), 6e-2),
        // Whole blocks of channels may go by Winograd's method.
        (residual_network(48), 9e-2),
        (one_weight_on_two_sizes(), 1.5e-2),
        (transformer(), 1.5e-2),
    ];
    for (graph, tolerance) in networks {
        let case = Case::new(&graph, 1);
        let want = case.interpret(|_| 0.0, |_| 0.0);
        assert!(error(&step(&graph, &case, Cpu::new()), &want) < 1e-4);
        for (many, one) in cpus(3).into_iter().zip(cpus(1)) {
            let got = step(&graph, &case, many);
            assert!(error(&got, &want) < tolerance, "off by {}", error(&got, &want));
            assert!(got == step(&graph, &case, one));
        }
    }
}

#[test]
fn a_residual_network_is_in_16_bits_between_its_ends() {
    let steps = steps(residual_network(40));
    let wide: Vec<_> = steps.iter().filter(|(_, is_bf16)| !is_bf16).map(|(kind, _)| &kind[..]).collect();
    let is_at_an_end = |kind: &&str| ["transpose", "conv weight gradient"].contains(kind);
    assert_eq!(wide.into_iter().filter(|kind| !is_at_an_end(kind)).collect::<Vec<_>>(), ["batch norm+add"]);
    assert!(steps.contains(&("conv input gradient+add+slope".into(), true)), "{steps:?}");
}

#[test]
fn a_transformer_keeps_its_residuals_in_f32_and_fuses_them_and_gelu() {
    let steps = steps(transformer());
    let steps: Vec<_> = steps.iter().map(|(kind, is_bf16)| (&kind[..], *is_bf16)).collect();
    let forward = [
        ("linear", false),
        ("layer norm", true),
        ("linear", true),
        ("attention", true),
        ("linear+add", false),
        ("layer norm", true),
        ("linear+gelu", true),
        ("linear+add", false),
    ];
    assert_eq!(steps[..forward.len()], forward);
    for step in [("linear input gradient+slope", true), ("layer norm input gradient+add", false)] {
        assert!(steps.contains(&step), "{steps:?}");
    }
    assert!(!steps.iter().any(|(kind, _)| ["add", "activation gradient"].contains(kind)), "{steps:?}");
}

#[test]
fn numbers_that_no_product_touches_keep_their_digits() {
    let mut graph = Graph::new();
    let x = graph.input("x", &[1, 40]).unwrap();
    let twice = graph.add(Binary::Add, &[x, x]).unwrap();
    let positive = graph.add(Unary::Relu, &[twice]).unwrap();
    let y = graph.add(Binary::Add, &[positive, twice]).unwrap();
    graph.output("y", y);
    assert!(steps(graph).iter().all(|(_, is_bf16)| !is_bf16));
}

#[test]
fn a_clip_is_halved_only_if_bf16_holds_its_bounds() {
    for (max, is_halved) in [(6.0, true), (0.9999, false)] {
        let mut graph = Graph::new();
        let x = graph.input("x", &[64, 256]).unwrap();
        let weight = param(&mut graph, &[256, 256]);
        let hidden = graph.add(ops::Linear, &[x, weight]).unwrap();
        let clipped = graph.add(Unary::Clip(0.5, max), &[hidden]).unwrap();
        let y = graph.add(ops::Linear, &[clipped, weight]).unwrap();
        graph.output("y", y);
        let steps = steps(graph);
        assert_eq!(steps.iter().any(|(_, is_bf16)| *is_bf16), is_halved, "{steps:?}");
    }
}

#[test]
fn random_graphs_stay_close() {
    let mut halved = 0;
    let mut off = Vec::new();
    for seed in 0..1500 {
        let graph = random_graph(seed);
        let has_bf16 = |cpu: &Cpu| {
            let program = Program::for_training_on(graph.clone(), cpu.isa()).unwrap();
            program.graph().values().iter().any(|value| value.dtype == DType::Bf16)
        };
        assert!(!has_bf16(&Cpu::with_threads(1)), "seed {seed}");
        if !has_bf16(&cpus(1)[0]) {
            continue;
        }
        halved += 1;
        let case = Case::new(&graph, seed);
        let error = error(&step(&graph, &case, cpus(2)[0].clone()), &case.interpret(|_| 0.0, |_| 0.0));
        if error.is_nan() || error > 0.1 {
            off.push((seed, error));
        }
    }
    // Some graphs round or compare their values, and so jump at the least change.
    assert!(halved > 50 && off.len() * 20 < halved, "of {halved}: {off:?}");
}
