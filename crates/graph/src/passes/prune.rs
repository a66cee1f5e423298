use crate::graph::Graph;

/// Removes the nodes that lead neither to an output nor to the gradient row.
pub fn prune(graph: &mut Graph) {
    let mut needed = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|port| needed[port.value.0] = true);
    graph.nodes.reverse();
    graph.nodes.retain(|node| {
        // A node with no outputs is there for what it adds to the gradient row.
        let is_needed = node.outputs.is_empty() || node.outputs.iter().any(|output| needed[output.0]);
        if is_needed {
            node.operands().for_each(|operand| needed[operand.0] = true);
        }
        is_needed
    });
    graph.nodes.reverse();
}
