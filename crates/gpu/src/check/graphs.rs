//! The graphs on which a device is checked.

use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_graph::{Error, Graph, Layout, ValueId, Window};

/// The targets of [`classifier`], and the number of its outputs.
pub(super) const CLASSES: [u32; 3] = [4, 0, 2];
pub(super) const LOGITS: usize = 5;

type Made = Result<ValueId, Error>;

fn conv(graph: &mut Graph, x: ValueId, outputs: usize, [size, stride]: [usize; 2], groups: usize) -> Made {
    let weight = graph.param("weight", &[outputs, graph[x].shape[1] / groups, size, size], true)?;
    graph.add(ops::Conv { window: Window::new([size; 2], [stride; 2], [size / 2; 2]), groups }, &[x, weight])
}

fn linear(graph: &mut Graph, x: ValueId, outputs: usize) -> Made {
    let inputs = graph[x].shape[graph[x].shape.len() - 1];
    let weight = graph.param("weight", &[outputs, inputs], true)?;
    let bias = graph.param("bias", &[outputs], true)?;
    graph.add_biased(ops::Linear, &[x, weight], Some(bias))
}

fn norm(graph: &mut Graph, op: impl Into<Op>, x: ValueId, axis: usize) -> Made {
    let shape = [graph[x].shape[axis]];
    let inputs = [x, graph.param("weight", &shape, true)?, graph.param("bias", &shape, true)?];
    graph.add(op, &inputs)
}

/// A convolution, a normalization, a pooling and a linear layer: each pattern of kernel, and few to compile.
pub(super) fn classifier() -> Result<Graph, Error> {
    let mut graph = Graph::new();
    let x = graph.input("x", &[CLASSES.len(), 4, 6, 6])?;
    let x = conv(&mut graph, x, 8, [3, 1], 1)?;
    let x = norm(&mut graph, ops::BatchNorm { epsilon: 1e-5 }, x, 1)?;
    let x = graph.add(Unary::Silu, &[x])?;
    let x = graph.add(ops::AveragePool { window: Window::new([6, 6], [1, 1], [0, 0]) }, &[x])?;
    let x = graph.reshape(x, &[CLASSES.len(), 8])?;
    let y = linear(&mut graph, x, LOGITS)?;
    graph.output("y", y);
    Ok(graph)
}

/// Some layers as real networks have them.
pub(super) struct Layers {
    pub name: &'static str,
    /// Of one sample, with any channels last.
    pub sample: &'static [usize],
    /// Whether they are one product, which is tried with each tile.
    pub is_tiled: bool,
    pub record: fn(&mut Graph, ValueId) -> Made,
}

const fn tiled(
    name: &'static str,
    sample: &'static [usize],
    record: fn(&mut Graph, ValueId) -> Made,
) -> Layers {
    Layers { name, sample, is_tiled: true, record }
}

const fn plain(
    name: &'static str,
    sample: &'static [usize],
    record: fn(&mut Graph, ValueId) -> Made,
) -> Layers {
    Layers { name, sample, is_tiled: false, record }
}

pub(super) const LAYERS: [Layers; 16] = [
    tiled("linear 384 to 384", &[197, 384], |graph, x| linear(graph, x, 384)),
    tiled("conv 3x3, 128 channels", &[14, 14, 128], |graph, x| conv(graph, x, 128, [3, 1], 1)),
    plain("conv 3x3/2, 64 to 128", &[28, 28, 64], |graph, x| conv(graph, x, 128, [3, 2], 1)),
    plain("conv 7x7/2, 3 to 64", &[64, 64, 3], |graph, x| conv(graph, x, 64, [7, 2], 1)),
    plain("conv 1x1, 256 to 64", &[28, 28, 256], |graph, x| conv(graph, x, 64, [1, 1], 1)),
    plain("conv 3x3, 8 groups", &[14, 14, 256], |graph, x| conv(graph, x, 256, [3, 1], 8)),
    plain("conv 7x7, depthwise", &[28, 28, 96], |graph, x| conv(graph, x, 96, [7, 1], 96)),
    plain("attention, 6 heads of 64", &[197, 1152], |graph, x| graph.add(ops::Attention { heads: 6 }, &[x])),
    plain("matmul and softmax", &[6, 49, 32], |graph, x| {
        let keys = graph.add(ops::Permute { order: vec![0, 1, 3, 2] }, &[x])?;
        let scores = graph.add(ops::MatMul, &[x, keys])?;
        graph.add(ops::Softmax { axis: 3 }, &[scores])
    }),
    plain("batch norm", &[56, 56, 64], |graph, x| {
        let x = norm(graph, ops::BatchNorm { epsilon: 1e-5 }, x, 1)?;
        graph.add(Unary::Silu, &[x])
    }),
    plain("layer norm", &[197, 384], |graph, x| norm(graph, ops::LayerNorm { epsilon: 1e-6 }, x, 2)),
    plain("pooling", &[56, 56, 64], |graph, x| {
        let x = graph.add(ops::MaxPool { window: Window::new([3, 3], [2, 2], [1, 1]) }, &[x])?;
        graph.add(ops::AveragePool { window: Window::new([2, 2], [2, 2], [0, 0]) }, &[x])
    }),
    plain("gate", &[28, 28, 96], |graph, x| {
        let largest = graph.add(ops::Reduce { axes: vec![2, 3], combine: Binary::Max }, &[x])?;
        let gate = graph.add(Unary::Sigmoid, &[largest])?;
        graph.add(Binary::Mul, &[x, gate])
    }),
    plain("gelu and dropout", &[197, 1536], |graph, x| {
        let x = graph.add(Unary::Gelu, &[x])?;
        graph.add(ops::Dropout { probability: 0.1, stream: 1, order: Layout::plain(3) }, &[x])
    }),
    plain("join and resample", &[197, 384], |graph, x| {
        let x = graph.add(ops::Concat { axis: 1 }, &[x, x])?;
        graph.add(ops::Resample::new(1, (0..300).map(|place| [(place, 0.25), (place + 1, 0.75)])), &[x])
    }),
    plain("rank and take", &[100, 80], |graph, x| {
        let indices = graph.add(ops::TopIndices { axis: 2, count: 5 }, &[x])?;
        let best = graph.add(ops::Take { axis: 2 }, &[x, indices])?;
        let first = graph.constant(&[2], [0.0; 2])?;
        graph.add(ops::Gather, &[best, first])
    }),
];

impl Layers {
    pub(super) fn graph(&self, batch: usize) -> Result<Graph, Error> {
        let mut graph = Graph::new();
        let mut x = graph.param("x", &[&[batch], self.sample].concat(), true)?;
        if self.sample.len() == 3 {
            x = graph.add(ops::Permute { order: vec![0, 3, 1, 2] }, &[x])?;
        }
        let y = (self.record)(&mut graph, x)?;
        graph.output("y", y);
        Ok(graph)
    }
}
