//! Removing what a changed graph no longer needs.

use std::collections::HashSet;

use rten_onnx::onnx::{GraphProto, NodeProto};

/// From this version of the format on, an initializer need not be an input too.
pub(crate) const MIN_IR_VERSION: i64 = 4;

/// Removes all that does not lead to the `needed` values, and returns the names that are left.
pub(crate) fn cut_at(graph: &mut GraphProto, mut needed: HashSet<String>) -> HashSet<String> {
    graph.node.reverse();
    graph.node.retain(|node| {
        let is_needed = node.output.iter().any(|output| !output.is_empty() && needed.contains(output));
        if is_needed {
            note_names(node, &mut needed);
        }
        is_needed
    });
    graph.node.reverse();
    let stored: HashSet<_> = graph.initializer.iter().map(|tensor| tensor.name.clone()).collect();
    graph.input.retain(|input| !stored.contains(&input.name));
    graph.initializer.retain(|tensor| tensor.name.as_ref().is_some_and(|name| needed.contains(name)));
    needed
}

/// Adds the names that a node, or any graph in it, reads or gives.
pub(crate) fn note_names(node: &NodeProto, names: &mut HashSet<String>) {
    names.extend(node.input.iter().chain(&node.output).cloned());
    for graph in node.attribute.iter().flat_map(|attribute| &attribute.g) {
        names.extend(graph.output.iter().filter_map(|output| output.name.clone()));
        graph.node.iter().for_each(|node| note_names(node, names));
    }
}
