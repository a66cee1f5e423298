use crate::error::Error;
use crate::graph::Graph;
use crate::node::Node;
use crate::passes::prune;
use crate::value::Origin;

/// Splits off the work that prepares frozen weights, so that it can be done once and not in each pass.
///
/// For each node that is `chosen`, the weight (input 1), scale and bias must be [stable](Graph::stable). Each of
/// them that is computed becomes a new input of `graph`, and an output of the graph that is returned, in one order.
pub fn hoist(graph: &mut Graph, chosen: impl Fn(&Node) -> bool) -> Result<Graph, Error> {
    let mut preparation = graph.clone();
    preparation.outputs.clear();
    preparation.nodes.retain(|node| !node.source.backward);
    for mut node in std::mem::take(&mut graph.nodes) {
        if chosen(&node) {
            let operands =
                [node.inputs.get_mut(1), node.epilogue.scale.as_mut(), node.epilogue.bias.as_mut()];
            for operand in operands.into_iter().flatten() {
                let value = &preparation.values[operand.0];
                if value.origin == Origin::Computed {
                    let input = graph.input(&node.source.name, &value.shape)?;
                    preparation.output(&node.source.name, *operand);
                    *operand = input;
                }
            }
        }
        graph.nodes.push(node);
    }
    prune(graph);
    prune(&mut preparation);
    Ok(preparation)
}
