//! What a step's packed weights are made from, so that programs for other shapes know them again.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use fatwood_graph::{Graph, Node, Origin, ValueId, Variable};
use fatwood_kernels::{Cpu, fingerprint};

use crate::steps::weights;

#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    /// A hash of how the weight, scale and bias follow from the parameters, the state and constants.
    pub signature: u64,
    /// The parts of the weight row that they are made from.
    weights: Vec<Range<usize>>,
    /// The same for the state.
    state: Vec<Range<usize>>,
}

impl Recipe {
    /// A number that changes when anything that it reads does.
    pub(crate) fn fingerprint(&self, cpu: &Cpu, weights: &[f32], state: &[f32]) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (row, parts) in [(weights, &self.weights), (state, &self.state)] {
            parts.iter().for_each(|part| hasher.write_u64(fingerprint(cpu, &row[part.clone()])));
        }
        hasher.finish()
    }
}

/// The recipe of each node that is `chosen`, by its first output. Its weights must be stable.
pub(crate) fn recipes(graph: &Graph, chosen: impl Fn(&Node) -> bool) -> HashMap<ValueId, Recipe> {
    let producers = graph.producers();
    let params = Variable::offsets(graph.params());
    let state = Variable::offsets(graph.states());
    let recipe = |node: &Node| {
        let mut recipe = Recipe::default();
        let mut hasher = DefaultHasher::new();
        // Ids differ from graph to graph, so a value is known by when this walk first meets it.
        let mut met = HashMap::new();
        let mut waiting: Vec<_> = weights(node).collect();
        node.epilogue.scale.is_some().hash(&mut hasher);
        while let Some(value) = waiting.pop() {
            let count = met.len();
            let number = *met.entry(value).or_insert(count);
            (number, &graph[value].shape).hash(&mut hasher);
            if number < count {
                continue;
            }
            std::mem::discriminant(&graph[value].origin).hash(&mut hasher);
            match &graph[value].origin {
                Origin::Params(range) => {
                    range.hash(&mut hasher);
                    recipe.weights.push(params[range.start]..params[range.end]);
                }
                &Origin::State(index) => {
                    index.hash(&mut hasher);
                    recipe.state.push(state[index]..state[index + 1]);
                }
                Origin::Constant(numbers) => hasher.write(bytemuck::cast_slice(numbers)),
                Origin::Input(_) => unreachable!("nothing stable follows from an input"),
                Origin::Computed => {
                    let node = &graph.nodes()[producers[value.index()].expect("a node computes it")];
                    let epilogue = node.epilogue;
                    let has =
                        [epilogue.scale, epilogue.bias, epilogue.addend].map(|operand| operand.is_some());
                    let output = node.outputs.iter().position(|&output| output == value);
                    let levels = [epilogue.product_levels, epilogue.result_levels];
                    format!("{:?}", (&node.op, has, epilogue.pool, epilogue.activation, levels, output))
                        .hash(&mut hasher);
                    waiting.extend(node.operands());
                }
            }
        }
        (node.outputs[0], Recipe { signature: hasher.finish(), ..recipe })
    };
    graph.nodes().iter().filter(|node| chosen(node)).map(recipe).collect()
}
