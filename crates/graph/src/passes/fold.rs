use std::collections::HashMap;

use crate::builder::only_axis;
use crate::error::Error;
use crate::graph::Graph;
use crate::node::{Epilogue, Node};
use crate::ops::{Binary, Concat, Op};
use crate::passes::prune;
use crate::reference;
use crate::value::{Origin, ValueId};

/// The most arithmetic that the slow interpreter is given for one node.
const MAX_OPERATIONS: f64 = 1e6;

/// Takes work out of each pass:
///
/// - A node of constants becomes a constant, unless that would be larger.
/// - A concatenation of parameters that are neighbours in the row becomes that part of the row.
/// - A frozen normalization or scaling after a frozen convolution or linear layer becomes its scale and bias.
pub fn fold(graph: &mut Graph) -> Result<(), Error> {
    let mut folder = Folder { uses: graph.uses(), stable: graph.stable(), producers: HashMap::new() };
    for node in std::mem::take(&mut graph.nodes) {
        graph.source = node.source.clone();
        if let Some(origin) = constant(graph, &node).or_else(|| joined_params(graph, &node)) {
            graph.values[node.outputs[0].0].origin = origin;
            continue;
        }
        let node = folder.absorb(graph, &node)?.unwrap_or(node);
        folder.producers.extend(node.outputs.first().map(|&output| (output, graph.nodes.len())));
        graph.nodes.push(node);
    }
    // The nodes that were absorbed are still there, unread.
    prune(graph);
    Ok(())
}

fn constant(graph: &Graph, node: &Node) -> Option<Origin> {
    let &[output] = &node.outputs[..] else { return None };
    let is_constant = node.operands().all(|operand| matches!(graph[operand].origin, Origin::Constant(_)));
    let given: usize = node.operands().map(|operand| graph[operand].size()).sum();
    let is_dear = graph.operations(node) > MAX_OPERATIONS;
    if !is_constant || !node.op.rules().is_pure() || graph[output].size() > given || is_dear {
        return None;
    }
    let arrays: HashMap<_, _> = node
        .operands()
        .filter_map(|operand| Some((operand, reference::constant(&graph[operand])?)))
        .collect();
    let output = node.evaluate(|operand| &arrays[&operand]).ok()?;
    Some(Origin::Constant(output.iter().map(|&number| number as f32).collect()))
}

fn joined_params(graph: &Graph, node: &Node) -> Option<Origin> {
    let Op::Concat(Concat { axis: 0 }) = node.op else { return None };
    let Origin::Params(mut joined) = graph[node.inputs[0]].origin.clone() else { return None };
    for &input in &node.inputs[1..] {
        let Origin::Params(next) = &graph[input].origin else { return None };
        if next.start != joined.end || graph.params[next.start].trains != graph.params[joined.start].trains {
            return None;
        }
        joined.end = next.end;
    }
    Some(Origin::Params(joined))
}

/// What is known of the values that the graph had at the start.
struct Folder {
    uses: Vec<usize>,
    stable: Vec<bool>,
    /// The index of the node whose first output a value is.
    producers: HashMap<ValueId, usize>,
}

impl Folder {
    /// The node before `node`, rewritten to do the work of both.
    fn absorb(&mut self, graph: &mut Graph, node: &Node) -> Result<Option<Node>, Error> {
        let Some((&x, factors)) = node.inputs.split_first() else { return Ok(None) };
        let Some(&producer) = self.producers.get(&x) else { return Ok(None) };
        let product = graph.nodes[producer].clone();
        let Some(axis) = product.op.rules().channel_axis(graph[x].shape.len()) else { return Ok(None) };
        let bias = product.epilogue.bias;
        let mut frozen = factors.iter().chain(&product.inputs[1..]).chain(&bias);
        if self.uses[x.0] != 1
            || node.epilogue != Epilogue::default()
            || product.epilogue != (Epilogue { bias, ..Epilogue::default() })
            || !frozen.all(|value| self.stable.get(value.0) == Some(&true))
        {
            return Ok(None);
        }

        let epilogue = match (&node.op, factors) {
            (Op::RunningNorm(norm), &[weight, shift, mean, variance]) if axis == 1 => {
                let scale = norm.per_deviation(graph, weight, variance)?;
                let centred = match bias {
                    Some(bias) => graph.add(Binary::Sub, &[bias, mean])?,
                    None => graph.binary_scalar(Binary::Mul, mean, -1.0)?,
                };
                let scaled = graph.add(Binary::Mul, &[centred, scale])?;
                let bias = graph.add(Binary::Add, &[scaled, shift])?;
                Epilogue { scale: Some(scale), bias: Some(bias), ..product.epilogue }
            }
            (Op::Binary(Binary::Mul), &[factor])
                if graph[factor].shape == only_axis(&graph[x].shape, axis) =>
            {
                let scale = graph.reshape(factor, &[graph[x].shape[axis]])?;
                let bias = bias.map(|bias| graph.add(Binary::Mul, &[bias, scale])).transpose()?;
                Epilogue { scale: Some(scale), bias, ..product.epilogue }
            }
            _ => return Ok(None),
        };
        Ok(Some(Node { epilogue, outputs: node.outputs.clone(), ..product }))
    }
}
