use crate::graph::Graph;
use crate::node::Node;
use crate::ops::{Levels, Op, Quantize};
use crate::value::{DType, ValueId};

/// Stores a value as bytes if it is rounded to [`Levels`], and only integer products read it. Layouts must be chosen.
pub fn narrow(graph: &mut Graph) {
    let mut levels = vec![None; graph.values.len()];
    for node in &graph.nodes {
        for operand in node.operands() {
            levels[operand.0].take_if(|levels| !reads_bytes(node, operand, *levels));
        }
        if let Some(output) = node.outputs.first() {
            levels[output.0] = match node.op {
                Op::Quantize(Quantize(levels)) => Some(levels),
                _ => node.epilogue.result_levels,
            };
        }
    }
    graph.outputs.iter().for_each(|port| levels[port.value.0] = None);
    for (value, levels) in graph.values.iter_mut().zip(levels) {
        value.dtype = levels.map_or(value.dtype, DType::U8);
    }
}

/// Whether each place that `value` has among the node's operands can take it as bytes on these `levels`.
fn reads_bytes(node: &Node, value: ValueId, levels: Levels) -> bool {
    let Op::IntegerProduct(product) = node.op else { return false };
    let is_weight = [Some(node.inputs[1]), node.epilogue.scale, node.epilogue.bias].contains(&Some(value));
    !is_weight && (node.inputs[0] != value || product.levels == levels)
}
