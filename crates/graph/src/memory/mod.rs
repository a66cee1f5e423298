//! Where each value lies while a graph runs.
//!
//! All that nodes compute shares one arena, planned over the forward and the backward pass together. A value has its
//! place from its node to its last reader, a view shares its input's, and a gradient of weights goes straight to the
//! gradient row.

mod arena;

use std::ops::Range;

use self::arena::Arena;
use crate::graph::Graph;
use crate::node::Node;
use crate::ops::Accumulate;
use crate::value::{DType, Origin, Value, ValueId};

/// How a back end's kernel for one node writes its outputs.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// The operands, each with the first output's size and layout, whose memory that output may take if it has
    /// their type.
    pub over: Vec<ValueId>,
    /// The outputs that it adds to. In the arena, they must first be zeroed.
    pub adds: Range<usize>,
}

/// Where a value lies.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// In the arena, from this float on.
    Arena(usize),
    /// Added to the gradient of these parameters. Its [`Accumulate`] has nothing left to do.
    Gradient(Range<usize>),
    /// Where its origin says. That is [`Origin::Computed`] only for a value that no node has.
    Given(Origin),
}

/// A place for each value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// By the values' indices.
    pub places: Vec<Place>,
    /// The floats in the arena, or `usize::MAX` if they cannot be counted.
    pub arena: usize,
}

/// The floats that a value takes up.
pub fn floats(value: &Value) -> usize {
    match value.dtype {
        DType::F32 => value.size(),
        DType::Bf16 | DType::U16 => value.size().div_ceil(2),
        DType::U8(_) => value.size().div_ceil(4),
    }
}

/// Plans a graph whose layouts are chosen. `writes` has an entry for each node.
///
/// The graph's outputs keep their places until the backward pass begins.
pub fn plan(graph: &Graph, writes: &[Writes]) -> Plan {
    let owners = owners(graph);
    let mut places: Vec<_> = graph.values().iter().map(|value| Place::Given(value.origin.clone())).collect();
    send_gradients_to_the_row(graph, writes, &owners, &mut places);
    let mut last_uses = last_uses(graph, &owners);

    let mut arena = Arena::default();
    for (index, node) in running(graph) {
        let read = || node.operands().map(|operand| owners[operand.0]);
        let overwritten = writes[index].over.iter().map(|operand| owners[operand.0]).find(|&owner| {
            let is_read_once = read().filter(|&other| other == owner).count() == 1;
            let is_alike = graph[owner].dtype == graph[node.outputs[0]].dtype;
            matches!(places[owner.0], Place::Arena(_))
                && is_alike
                && last_uses[owner.0] == Some(index)
                && is_read_once
        });
        for (number, output) in node.outputs.iter().enumerate() {
            match overwritten {
                _ if matches!(places[output.0], Place::Gradient(_)) => {}
                Some(owner) if number == 0 => {
                    places[output.0] = places[owner.0].clone();
                    last_uses[owner.0] = None;
                }
                _ => places[output.0] = Place::Arena(arena.take(floats(&graph[*output]))),
            }
        }
        for owner in read().chain(node.outputs.iter().copied()) {
            if let Place::Arena(start) = places[owner.0]
                && last_uses[owner.0].take_if(|last| *last == index).is_some()
            {
                arena.give_back(start, floats(&graph[owner]));
            }
        }
    }
    let places = owners.iter().map(|owner| places[owner.0].clone()).collect();
    Plan { places, arena: arena.len() }
}

/// The nodes that are no views, with their indices.
fn running(graph: &Graph) -> impl Iterator<Item = (usize, &Node)> {
    graph.nodes().iter().enumerate().filter(|(_, node)| !node.op.is_view())
}

/// For each value, the one whose memory it is: itself, unless it is a view.
pub(crate) fn owners(graph: &Graph) -> Vec<ValueId> {
    let mut owners: Vec<_> = (0..graph.values().len()).map(ValueId).collect();
    for node in graph.nodes().iter().filter(|node| node.op.is_view()) {
        owners[node.outputs[0].0] = owners[node.inputs[0].0];
    }
    owners
}

/// For each value that owns memory, the index of the last node that needs it.
fn last_uses(graph: &Graph, owners: &[ValueId]) -> Vec<Option<usize>> {
    let mut last_uses = vec![None; owners.len()];
    for (index, node) in running(graph) {
        for value in node.operands().chain(node.outputs.iter().copied()) {
            last_uses[owners[value.0].0] = Some(index);
        }
    }
    let forward = graph.nodes().partition_point(|node| !node.source.backward);
    for port in graph.outputs() {
        let last = &mut last_uses[owners[port.value.0].0];
        *last = (*last).max(Some(forward));
    }
    last_uses
}

/// Lets a kernel that adds do so in the gradient row, if nothing else reads its result.
fn send_gradients_to_the_row(graph: &Graph, writes: &[Writes], owners: &[ValueId], places: &mut [Place]) {
    let producers = graph.producers();
    let mut readers = vec![0; owners.len()];
    for operand in running(graph).flat_map(|(_, node)| node.operands()) {
        readers[owners[operand.0].0] += 1;
    }
    for node in graph.nodes().iter().filter(|node| node.op == Accumulate.into()) {
        let gradient = owners[node.inputs[1].0];
        let (Origin::Params(params), Some(producer)) = (&graph[node.inputs[0]].origin, producers[gradient.0])
        else {
            continue;
        };
        let outputs = &graph.nodes()[producer].outputs;
        // One weight may be two inputs of a node, whose outputs must still lie apart.
        let overlaps = |output: &ValueId| matches!(&places[output.0], Place::Gradient(other) if other.start < params.end && params.start < other.end);
        if readers[gradient.0] == 1
            && outputs[writes[producer].adds.clone()].contains(&gradient)
            && !outputs.iter().any(overlaps)
        {
            places[gradient.0] = Place::Gradient(params.clone());
        }
    }
}
