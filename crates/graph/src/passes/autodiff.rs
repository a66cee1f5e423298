use crate::error::Error;
use crate::graph::Graph;
use crate::node::{Epilogue, Source};
use crate::ops::rules::{Backprop, add_gradient};
use crate::ops::{Binary, UnaryGradient};
use crate::passes::prune;
use crate::value::ValueId;

/// Appends the backward pass, which adds to the gradient of each parameter that trains.
///
/// The graph gains an input for each of its outputs, in their order: that output's gradient.
pub fn differentiate(graph: &mut Graph) -> Result<(), Error> {
    let learned = graph.learned();
    let mut gradients = vec![None; learned.len()];
    let forward = graph.nodes.clone();
    graph.source.backward = true;
    for port in graph.outputs.clone() {
        let shape = graph[port.value].shape.clone();
        let dy = graph.input(&format!("gradient of {}", port.name), &shape)?;
        if learned[port.value.0] {
            add_gradient(graph, &mut gradients, port.value, dy)?;
        }
    }
    for node in forward.iter().rev() {
        let Some(dy) = node.outputs.first().and_then(|output| gradients[output.0]) else { continue };
        graph.source = Source { backward: true, ..node.source.clone() };
        let op = node.op.differentiable().ok_or_else(|| graph.fault("has no gradient"))?;
        let back = &mut Backprop { graph, node, learned: &learned, gradients: &mut gradients };
        let dy = through_epilogue(back, dy)?;
        op.gradient(back, dy)?;
    }
    prune(graph);
    Ok(())
}

/// Gives the epilogue's operands their gradients, and returns that of the operation's own result. It stays pooled,
/// which changes nothing for a scale or a bias.
fn through_epilogue(back: &mut Backprop<'_>, mut dy: ValueId) -> Result<ValueId, Error> {
    // Only an integer product has levels, and its own rule refuses. Only a backward pass has a slope.
    let Epilogue { scale, bias, addend, keeps_input, activation, .. } = back.node.epilogue;
    if let Some(activation) = activation.filter(|_| !back.node.undoes_its_activation()) {
        let kept = back.node.outputs[usize::from(keeps_input)];
        dy = back.graph.add(UnaryGradient(activation), &[kept, dy])?;
    }
    if let Some(addend) = addend {
        back.give(addend, |_| Ok(dy))?;
    }
    let Some(axis) = back.node.op.rules().channel_axis(back.graph[dy].shape.len()) else { return Ok(dy) };
    if let Some(bias) = bias {
        back.give(bias, |graph| graph.channel_sums(dy, axis))?;
    }
    if let Some(scale) = scale {
        let scale = back.graph.along(scale, axis, dy)?;
        dy = back.graph.add(Binary::Mul, &[dy, scale])?;
    }
    Ok(dy)
}
