use crate::graph::Graph;
use crate::node::Node;
use crate::ops::{Expand, Op, Reshape};
use crate::value::{Origin, ValueId};

/// The same graph for one of so many equal `parts` of its batch, if no node lets the parts see each other.
///
/// The batch lies along the first axis of each input and output. A value in between may have any multiple of it there.
/// No pass but [`prune`](super::prune) may have rewritten the graph.
pub fn rebatch(graph: &Graph, parts: usize) -> Option<Graph> {
    let mut part = graph.clone();
    let mut is_split: Vec<_> =
        graph.values.iter().map(|value| matches!(value.origin, Origin::Input(_))).collect();
    for node in &graph.nodes {
        let output = *node.outputs.first()?;
        // A class token is repeated for each sample, and follows from no input.
        let repeats = matches!(node.op, Op::Expand(_))
            && graph[node.inputs[0]].shape.first() == Some(&1)
            && graph[output].shape.first() > Some(&1);
        if repeats || node.operands().any(|operand| is_split[operand.0]) {
            if !keeps_apart(graph, node, |value| is_split[value.0]) {
                return None;
            }
            node.outputs.iter().for_each(|output| is_split[output.0] = true);
        }
    }
    for (value, _) in part.values.iter_mut().zip(&is_split).filter(|(_, is_split)| **is_split) {
        let first = value.shape.first_mut().filter(|first| first.is_multiple_of(parts))?;
        *first /= parts;
    }
    for node in part.nodes.iter_mut().filter(|node| is_split[node.outputs[0].0]) {
        if let Op::Expand(Expand { shape }) | Op::Reshape(Reshape { shape }) = &mut node.op {
            shape[0] /= parts;
        }
    }
    graph.outputs.iter().all(|port| is_split[port.value.0]).then_some(part)
}

/// Whether each place along the first axis of the node's output follows from that place of the operands that are split.
fn keeps_apart(graph: &Graph, node: &Node, is_split: impl Fn(ValueId) -> bool) -> bool {
    let first_alone = is_split(node.inputs[0]) && !node.operands().skip(1).any(&is_split);
    let all = node.inputs.iter().all(|&input| is_split(input));
    let has_rows = graph[node.inputs[0]].shape.len() > 1;
    match &node.op {
        Op::Attention(_)
        | Op::AveragePool(_)
        | Op::MaxPool(_)
        | Op::Quantize(_)
        | Op::Unary(_)
        | Op::Expand(_)
        | Op::Reshape(_) => true,
        Op::Conv(_) | Op::IntegerProduct(_) | Op::LayerNorm(_) | Op::Linear(_) | Op::RunningNorm(_) => {
            first_alone && has_rows
        }
        Op::Binary(_) => {
            node.inputs.iter().all(|&input| is_split(input) || graph[input].shape.first() == Some(&1))
        }
        Op::MatMul(_) => all && graph[node.inputs[0]].shape.len() > 2,
        Op::Concat(op) => all && op.axis > 0,
        Op::Pad(op) => op.axis > 0,
        Op::Permute(op) => op.order.first() == Some(&0),
        Op::Reduce(op) => !op.axes.contains(&0),
        Op::Resample(op) => op.axis() > 0,
        Op::Slice(op) => op.axis > 0,
        Op::Softmax(op) => op.axis > 0,
        Op::Sum(op) => !op.axes.contains(&0),
        // It is only ever slower to leave a graph whole.
        _ => false,
    }
}
