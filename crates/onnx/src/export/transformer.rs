//! The layers of transformers as ONNX's operators. A sample is T,D: tokens by features.

use std::f32::consts::SQRT_2;

use super::builder::Attribute::{Int, Ints};
use super::builder::{Batch, Builder};
use super::layers::linear;
use crate::error::Error;

/// In the order that PyTorch writes it, which runtimes know how to fuse.
pub(super) fn gelu(graph: &mut Builder, input: &str) -> String {
    let [root, one, half] = [SQRT_2, 1.0, 0.5].map(|value| graph.floats(&[], &[value]));
    let scaled = graph.op("Div", &[input, &root], &[]);
    let erf = graph.op("Erf", &[&scaled], &[]);
    let gate = graph.op("Add", &[&erf, &one], &[]);
    let twice = graph.op("Mul", &[input, &gate], &[]);
    graph.op("Mul", &[&twice, &half], &[])
}

pub(super) fn attention(
    graph: &mut Builder,
    input: &Batch,
    heads: usize,
    bias: bool,
    projections: &[String],
) -> Result<String, Error> {
    let (tokens, width) = (input.shape[0], input.shape[1]);
    let mut parts = Vec::new();
    for name in projections {
        let projected = linear(graph, input, name, bias)?;
        match projections.len() {
            1 => {
                parts.extend((0..3).map(|part| graph.slice(&projected, 2, part * width..(part + 1) * width)))
            }
            _ => parts.push(projected),
        }
    }
    let mut by_head = |part: usize, order: [usize; 4]| {
        let part = Batch { name: parts[part].clone(), shape: input.shape.clone() };
        let split = graph.reshape(part, &[tokens, heads, width / heads]);
        graph.transpose(&split.name, &order)
    };
    let (queries, keys, values) =
        (by_head(0, [0, 2, 1, 3]), by_head(1, [0, 2, 3, 1]), by_head(2, [0, 2, 1, 3]));
    let scores = graph.op("MatMul", &[&queries, &keys], &[]);
    let scale = graph.floats(&[], &[((width / heads) as f32).sqrt().recip()]);
    let scores = graph.op("Mul", &[&scores, &scale], &[]);
    let shares = graph.op("Softmax", &[&scores], &[("axis", Int(-1))]);
    let mixed = graph.op("MatMul", &[&shares, &values], &[]);
    let joined =
        Batch { name: graph.transpose(&mixed, &[0, 2, 1, 3]), shape: vec![tokens, heads, width / heads] };
    Ok(graph.reshape(joined, &input.shape).name)
}

/// `table`, of the output's `shape`, holds the class token and the positions.
pub(super) fn tokens(graph: &mut Builder, image: Batch, table: &[f32], shape: &[usize]) -> String {
    let flat = graph.reshape(image, &[shape[1], shape[0] - 1]);
    let (patches, one_row_before) =
        (graph.transpose(&flat.name, &[0, 2, 1]), graph.integers([0, 1, 0, 0, 0, 0]));
    let (padded, table) = (graph.op("Pad", &[&patches, &one_row_before], &[]), graph.floats(shape, table));
    graph.op("Add", &[&padded, &table], &[])
}

/// The first token and, if asked, the mean of the others as a second.
pub(super) fn pool(graph: &mut Builder, input: &Batch, with_mean: bool) -> Batch {
    let mut name = graph.slice(&input.name, 1, 0..1);
    if with_mean {
        let patches = graph.slice(&input.name, 1, 1..input.shape[0]);
        let mean = graph.op("ReduceMean", &[&patches], &[("axes", Ints(vec![1]))]);
        name = graph.op("Concat", &[&name, &mean], &[("axis", Int(1))]);
    }
    Batch { name, shape: vec![1 + usize::from(with_mean), input.shape[1]] }
}
