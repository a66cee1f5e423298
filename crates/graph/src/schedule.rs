//! The order of a pass, and the moments at which a part of the gradient is complete.

use crate::graph::Graph;
use crate::memory::{Place, Plan};
use crate::node::Node;
use crate::ops::Accumulate;
use crate::value::Origin;

/// One thing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Run the node with this index.
    Run(usize),
    /// From this parameter on, the gradient row is complete and the weights are not read again. An optimizer may step
    /// them while they are in cache, or send them to other ranks.
    Ready(usize),
}

/// The tasks of both passes. Views, and sums that a kernel has made in the gradient row itself, have none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Schedule {
    /// The indices of the forward pass's nodes.
    pub forward: Vec<usize>,
    /// If any parameter trains, its last mark is at or before the first that does.
    pub backward: Vec<Task>,
}

/// Schedules a graph whose memory is planned.
pub fn schedule(graph: &Graph, plan: &Plan) -> Schedule {
    let nodes = graph.nodes();
    let has_work = |node: &Node| match node.op == Accumulate.into() {
        true => !matches!(plan.places[node.inputs[1].0], Place::Gradient(_)),
        false => !node.op.is_view(),
    };
    let (backward, forward): (Vec<_>, Vec<_>) = (0..nodes.len())
        .filter(|&index| has_work(&nodes[index]))
        .partition(|&index| nodes[index].source.backward);

    // For each parameter, the last node of the backward pass that reads it or adds to its gradient.
    let mut last_uses = vec![None; graph.params().len()];
    for &index in &backward {
        for value in nodes[index].operands().chain(nodes[index].outputs.iter().copied()) {
            if let Place::Gradient(params) | Place::Given(Origin::Params(params)) = &plan.places[value.0] {
                last_uses[params.clone()].fill(Some(index));
            }
        }
    }

    let mut tasks = Vec::new();
    let mut reported = last_uses.len();
    for (position, &index) in backward.iter().enumerate() {
        tasks.push(Task::Run(index));
        // One mark for each layer is enough, and each costs the optimizer a round of the threads.
        let layer = nodes[index].source.number;
        if backward.get(position + 1).is_some_and(|&next| nodes[next].source.number == layer) {
            continue;
        }
        let complete =
            last_uses[..reported].iter().rposition(|&last| last > Some(index)).map_or(0, |at| at + 1);
        if graph.params()[complete..reported].iter().any(|param| param.trains) {
            tasks.push(Task::Ready(complete));
            reported = complete;
        }
    }
    Schedule { forward, backward: tasks }
}
