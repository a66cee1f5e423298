use std::mem::swap;

use crate::graph::Graph;
use crate::node::Node;
use crate::ops::{Levels, Op, Quantize};
use crate::value::{DType, ValueId};

/// Stores a value as bytes if it is rounded to [`Levels`], and only integer products read it, or a max-pooling whose result is
/// stored so too. Layouts must be chosen.
pub fn narrow(graph: &mut Graph) {
    round_after_reordering(graph);
    let mut levels = rounded_to(graph);
    remove_repeated_roundings(graph, &levels);

    graph.outputs.iter().for_each(|port| levels[port.value.0] = None);
    let uses = graph.uses();
    // From the end, so that a pooling's readers have had their say before it has its own.
    for node in graph.nodes.iter().rev() {
        let pools_bytes = matches!(node.op, Op::MaxPool(_))
            && levels[node.outputs[0].0].is_some()
            && uses[node.outputs[1].0] == 0;
        for operand in node.operands().filter(|_| !pools_bytes) {
            levels[operand.0].take_if(|levels| !multiplies_bytes(node, operand, *levels));
        }
    }
    for pooling in graph.nodes.iter().filter(|node| matches!(node.op, Op::MaxPool(_))) {
        if levels[pooling.inputs[0].0].is_none() {
            levels[pooling.outputs[0].0] = None;
        }
    }
    for (value, levels) in graph.values.iter_mut().zip(levels) {
        value.dtype = levels.map_or(value.dtype, DType::U8);
    }
}

/// Swaps a rounding with a reordering that alone reads it, as a file's input has them, so that its result can be bytes.
fn round_after_reordering(graph: &mut Graph) {
    let uses = graph.uses();
    let producers = graph.producers();
    for second in 0..graph.nodes.len() {
        let Op::Reorder(_) = graph.nodes[second].op else { continue };
        let between = graph.nodes[second].inputs[0];
        let Some(first) = producers[between.0].filter(|_| uses[between.0] == 1) else { continue };
        let [first, second] = graph.nodes.get_disjoint_mut([first, second]).expect("no node reads itself");
        if let Op::Quantize(_) = first.op {
            swap(&mut first.op, &mut second.op);
            swap(&mut first.source, &mut second.source);
            graph.values[between.0].layout = graph.values[second.outputs[0].0].layout.clone();
        }
    }
}

/// For each value, the levels that all its numbers are known to lie on.
fn rounded_to(graph: &Graph) -> Vec<Option<Levels>> {
    let mut levels = vec![None; graph.values.len()];
    for node in &graph.nodes {
        let Some(output) = node.outputs.first() else { continue };
        levels[output.0] = match node.op {
            Op::Quantize(Quantize(levels)) => Some(levels),
            Op::MaxPool(_) => levels[node.inputs[0].0],
            _ => node.epilogue.result_levels,
        };
    }
    levels
}

/// Removes each rounding of a value to the `levels` that it has. ONNX files have one after each max-pooling.
fn remove_repeated_roundings(graph: &mut Graph, levels: &[Option<Levels>]) {
    let mut replacements: Vec<_> = (0..graph.values.len()).map(ValueId).collect();
    let Graph { nodes, outputs, .. } = graph;
    nodes.retain_mut(|node| {
        node.operands_mut().for_each(|operand| *operand = replacements[operand.0]);
        let Op::Quantize(Quantize(wanted)) = node.op else { return true };
        let x = node.inputs[0];
        let y = node.outputs[0];
        let is_repeated = levels[x.0] == Some(wanted) && outputs.iter().all(|port| port.value != y);
        if is_repeated {
            replacements[y.0] = x;
        }
        !is_repeated
    });
}

/// Whether `node` is a product that can take `value` as bytes on these `levels`, in each place that it has among the operands.
fn multiplies_bytes(node: &Node, value: ValueId, levels: Levels) -> bool {
    let Op::IntegerProduct(product) = node.op else { return false };
    let is_weight = [Some(node.inputs[1]), node.epilogue.scale, node.epilogue.bias].contains(&Some(value));
    !is_weight && (node.inputs[0] != value || product.levels == levels)
}
