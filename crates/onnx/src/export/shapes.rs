//! A graph's shapes are concrete, and a file's batch has any length. Recording the network for two batches shows which
//! lengths follow the batch.

use fatwood_graph::ops::Op;
use fatwood_graph::{Graph, Node, ValueId};
use fatwood_nn::Network;

use super::builder::{Builder, int};

/// Primes that a layer's own sizes are unlikely to equal, so that both recordings take the same turns.
const BATCHES: [usize; 2] = [1009, 1013];

/// The fault of a layer that no file with a free batch can hold.
const FOLLOWS_BATCH: &str = "depends on the size of the batch in more than its shapes";
const FOLLOWS_INPUT: &str = "depends on the size of the input in more than its shapes";

pub(super) struct Shapes {
    /// One for each of [`BATCHES`].
    graphs: [Graph; 2],
    /// Of a layer that they differ in.
    fault: &'static str,
}

impl Shapes {
    /// The second recording is for samples of `other_shape`, if there is one.
    pub(super) fn new(network: &Network, other_shape: Option<&[usize]>) -> Result<Self, fatwood_nn::Error> {
        let resized = other_shape.map(|shape| network.with_input_shape(shape)).transpose()?;
        let other = resized.as_ref().unwrap_or(network);
        let fault = if other_shape.is_some() { FOLLOWS_INPUT } else { FOLLOWS_BATCH };
        Ok(Self { graphs: [network.graph(BATCHES[0])?, other.graph(BATCHES[1])?], fault })
    }

    /// The axes after the batch whose lengths differ between the recordings.
    pub(super) fn free_axes(&self, value: ValueId) -> Vec<usize> {
        let lengths = self.lengths(value);
        (1..lengths.len()).filter(|&axis| !matches!(lengths[axis], Length::Fixed(_))).collect()
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.graphs[0]
    }

    /// A value's shape for one size of batch.
    pub(super) fn example(&self, value: ValueId) -> &[usize] {
        &self.graph()[value].shape
    }

    /// Fails unless the node with this index is the same for both batches, but for the shape that it asks for.
    pub(super) fn check(&self, index: usize) -> Result<(), String> {
        let [own, other] = &self.graphs;
        let node = &own.nodes()[index];
        let is_same = other.nodes().get(index).is_some_and(|twin| {
            let same_op = match (&node.op, &twin.op) {
                (Op::Reshape(_), Op::Reshape(_)) | (Op::Expand(_), Op::Expand(_)) => true,
                (Op::ConvTranspose(a), Op::ConvTranspose(b)) => {
                    a.conv == b.conv && a.shape[1..] == b.shape[1..]
                }
                (Op::Custom(a), Op::Custom(b)) => a.0.onnx() == b.0.onnx(),
                (a, b) => a == b,
            };
            let same_values = node.operands().eq(twin.operands()) && node.outputs == twin.outputs;
            same_op && same_values && node.operands().all(|value| own[value].origin == other[value].origin)
        });
        if is_same { Ok(()) } else { Err(self.fault.into()) }
    }

    /// Fails unless both recordings end in the same way.
    pub(super) fn check_output(&self, index: usize) -> Result<(), String> {
        let [own, other] = self.graphs.each_ref().map(|graph| {
            let value = graph.outputs().get(index)?.value;
            Some((value, &graph[value].origin, &graph[value].shape[1..]))
        });
        if own == other { Ok(()) } else { Err(self.fault.into()) }
    }

    /// The tensor that tells a `Reshape` its shape.
    pub(super) fn for_reshape(&self, file: &mut Builder, node: &Node) -> Result<String, String> {
        let from = self.lengths(node.inputs[0]);
        let to = self.lengths(node.outputs[0]);
        // A zero keeps the length that the axis has, and one -1 stands for what is left.
        let code = |(axis, &len): (usize, &Length)| match len {
            Length::Fixed(len) => len as i64,
            _ if from.get(axis) == Some(&len) => 0,
            _ => -1,
        };
        let codes: Vec<_> = to.iter().enumerate().map(code).collect();
        let is_clear = codes.iter().filter(|&&code| code == -1).count() <= 1;
        if is_clear { Ok(file.integers(&codes)) } else { self.computed(file, &to) }
    }

    /// The tensor that tells an `Expand` its shape.
    pub(super) fn for_expand(&self, file: &mut Builder, node: &Node) -> Result<String, String> {
        let from = self.lengths(node.inputs[0]);
        let to = self.lengths(node.outputs[0]);
        // A one keeps the length that the axis has.
        let needed: Vec<_> =
            to.iter().zip(from).map(|(&to, from)| if to == from { Length::Fixed(1) } else { to }).collect();
        self.computed(file, &needed)
    }

    fn lengths(&self, value: ValueId) -> Vec<Length> {
        let [own, other] = self.graphs.each_ref().map(|graph| &graph[value].shape);
        let length = |(&own, &other): (&usize, &usize)| match own / BATCHES[0] {
            _ if own == other => Length::Fixed(own),
            times if [own, other] == BATCHES.map(|batch| batch * times) => Length::Batches(times),
            _ => Length::Other([own, other]),
        };
        own.iter().zip(other).map(length).collect()
    }

    /// A shape that the file works out from its first input.
    fn computed(&self, file: &mut Builder, lengths: &[Length]) -> Result<String, String> {
        let input = &self.graph().inputs()[0].name;
        let part = |&length: &Length| match length {
            Length::Fixed(len) => Ok(file.integers(&[len as i64])),
            Length::Other(_) => Err(self.fault),
            Length::Batches(times) => {
                let shape = file.op("Shape", &[input], &[]);
                let batch = file.slice(&shape, 0, 0..1);
                if times == 1 {
                    return Ok(batch);
                }
                let times = file.integers(&[times as i64]);
                Ok(file.op("Mul", &[&batch, &times], &[]))
            }
        };
        let parts = lengths.iter().map(part).collect::<Result<Vec<_>, _>>()?;
        Ok(file.op("Concat", &parts.iter().map(String::as_str).collect::<Vec<_>>(), &[("axis", int(0))]))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Length {
    Fixed(usize),
    /// So many times the batch.
    Batches(usize),
    /// What it is in each recording.
    Other([usize; 2]),
}
