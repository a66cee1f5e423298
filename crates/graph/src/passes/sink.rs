use std::collections::{HashMap, HashSet};

use crate::error::Error;
use crate::graph::Graph;
use crate::layout::inverse;
use crate::node::{Epilogue, Node};
use crate::ops::{Op, Permute};
use crate::passes::prune;
use crate::value::ValueId;

/// Moves the permutation after a convolution or a linear layer behind the pointwise nodes that follow it, so that those
/// can be folded and fused. ConvNeXt scales and adds after it has gone back to channels first.
///
/// Permutations are views, so this moves no data.
pub fn sink_permutations(graph: &mut Graph) -> Result<(), Error> {
    let uses = graph.uses();
    // The results of products, and of the pointwise nodes that were moved in front of a permutation.
    let mut fusable = HashSet::new();
    // The permutations of those, by their outputs.
    let mut permuted: HashMap<ValueId, (ValueId, Permute)> = HashMap::new();
    for node in std::mem::take(&mut graph.nodes) {
        graph.source = node.source.clone();
        let Some(&output) = node.outputs.first() else {
            graph.nodes.push(node);
            continue;
        };
        let is_pointwise =
            matches!(node.op, Op::Unary(_) | Op::Binary(_)) && node.epilogue == Epilogue::default();
        let can_sink = |input: &&ValueId| {
            is_pointwise && uses[input.0] == 1 && graph[**input].shape == graph[output].shape
        };
        let found = node
            .inputs
            .iter()
            .filter(can_sink)
            .find_map(|input| Some((*input, permuted.get(input)?.clone())));
        let node = match found {
            Some((sunk, (source, permute))) => {
                let back = Permute { order: inverse(&permute.order) };
                let operand = |&input: &ValueId| {
                    if input == sunk { Ok(source) } else { graph.add(back.clone(), &[input]) }
                };
                let inputs = node.inputs.iter().map(operand).collect::<Result<Vec<_>, _>>()?;
                let moved = graph.add(node.op.clone(), &inputs)?;
                fusable.insert(moved);
                Node { op: permute.into(), inputs: vec![moved], ..node }
            }
            None => node,
        };
        match &node.op {
            Op::Conv(_) | Op::Linear(_) if uses[output.0] == 1 => _ = fusable.insert(output),
            Op::Permute(permute) if fusable.contains(&node.inputs[0]) => {
                permuted.insert(output, (node.inputs[0], permute.clone()));
            }
            _ => {}
        }
        graph.nodes.push(node);
    }
    prune(graph);
    Ok(())
}
