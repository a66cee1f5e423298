//! The graph itself, and what can be asked of it.

use std::ops::Index;

use crate::node::{Node, Source};
use crate::value::{Origin, Port, Value, ValueId, Variable};

/// Values, and the nodes that compute them. Shapes are concrete, so a graph serves one size of batch.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) values: Vec<Value>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) params: Vec<Variable>,
    pub(crate) states: Vec<Variable>,
    /// Of the nodes that are added next.
    pub(crate) source: Source,
}

impl Graph {
    /// A graph with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// All values, by their [index](ValueId::index). Passes leave unused ones behind.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// The value, unless it is of another graph and beyond this one's.
    pub fn get(&self, value: ValueId) -> Option<&Value> {
        self.values.get(value.0)
    }

    /// In running order: the forward pass, and then any backward pass.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The inputs, in the order that they were added.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, in the order that they were added.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The parameters, in the order that they were declared, which is that of the weight row.
    pub fn params(&self) -> &[Variable] {
        &self.params
    }

    /// The state, in the order that it was declared.
    pub fn states(&self) -> &[Variable] {
        &self.states
    }

    /// The multiplications and additions in a node's products. Convolutions count as direct ones.
    pub fn operations(&self, node: &Node) -> f64 {
        let inputs: Vec<_> = node.inputs.iter().map(|&input| &self[input].shape[..]).collect();
        let output = node.outputs.first().map_or(0, |&output| self[output].size());
        let pooled = node.epilogue.pool.map_or(1, |pool| pool.size[0] * pool.size[1]);
        node.op.rules().operations(&inputs, output as f64 * pooled as f64)
    }

    /// For each value, whether a parameter that trains feeds into it, so that it needs a gradient.
    pub fn learned(&self) -> Vec<bool> {
        let mut learned: Vec<_> = self.values.iter().map(|value| self.trains(&value.origin)).collect();
        for node in &self.nodes {
            if let Some(output) = node.outputs.first() {
                learned[output.0] = node.operands().any(|operand| learned[operand.0]);
            }
        }
        learned
    }

    /// For each value, whether it follows from constants, state and frozen parameters alone, and so is the same in
    /// each pass.
    pub fn stable(&self) -> Vec<bool> {
        let is_stable = |value: &Value| match &value.origin {
            Origin::Input(_) | Origin::Computed => false,
            origin @ (Origin::Params(_) | Origin::State(_) | Origin::Constant(_)) => !self.trains(origin),
        };
        let mut stable: Vec<_> = self.values.iter().map(is_stable).collect();
        for node in &self.nodes {
            let is_stable = node.op.rules().is_pure() && node.operands().all(|operand| stable[operand.0]);
            node.outputs.iter().for_each(|output| stable[output.0] = is_stable);
        }
        stable
    }

    /// For each value, the index of the node that computes it.
    pub fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.values.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.outputs.iter().for_each(|output| producers[output.0] = Some(index));
        }
        producers
    }

    /// For each value, how often a node reads it or it is an output.
    pub(crate) fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.values.len()];
        let read = self.nodes.iter().flat_map(Node::operands);
        read.chain(self.outputs.iter().map(|port| port.value)).for_each(|value| uses[value.0] += 1);
        uses
    }

    fn trains(&self, origin: &Origin) -> bool {
        matches!(origin, Origin::Params(params) if self.params[params.start].trains)
    }
}

impl Index<ValueId> for Graph {
    type Output = Value;

    fn index(&self, value: ValueId) -> &Value {
        &self.values[value.0]
    }
}
