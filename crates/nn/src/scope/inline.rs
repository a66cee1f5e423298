//! A whole graph as a part of a network.

use std::collections::HashMap;

use fatwood_graph::{Epilogue, Graph, Origin, ValueId};

use super::Scope;
use crate::error::Error;

impl Scope {
    /// Records all nodes of a `graph` that was made elsewhere, as by an importer, and returns its outputs.
    ///
    /// `param` gives the value of its parameter with this number, the first time that a node reads it. The graph must
    /// have no state, and no pass but `prune` may have rewritten it.
    pub fn inline(
        &mut self,
        graph: &Graph,
        inputs: &[ValueId],
        mut param: impl FnMut(&mut Self, usize) -> Result<ValueId, Error>,
    ) -> Result<Vec<ValueId>, Error> {
        let shapes = graph.inputs().iter().map(|port| Some(&graph[port.value].shape));
        if !shapes.eq(inputs.iter().map(|&input| Some(&self.graph.get(input)?.shape))) {
            return Err(self.error("gives a graph other inputs than it was made for"));
        }
        let mut values: HashMap<_, _> =
            graph.inputs().iter().map(|port| port.value).zip(inputs.iter().copied()).collect();
        let mut own = |scope: &mut Self, values: &mut HashMap<_, _>, value: ValueId| {
            let own = match (values.get(&value), &graph[value].origin) {
                (Some(&own), _) => own,
                (_, Origin::Params(params)) if params.len() == 1 => param(scope, params.start)?,
                (_, Origin::Constant(numbers)) => {
                    scope.graph.constant(&graph[value].shape, numbers.clone())?
                }
                _ => return Err(scope.error("gives a graph that has state, or was rewritten")),
            };
            values.insert(value, own);
            Ok(own)
        };
        for node in graph.nodes() {
            let Epilogue { scale, bias, .. } = node.epilogue;
            let mut unfused = Epilogue::default();
            unfused.scale = scale;
            unfused.bias = bias;
            if node.epilogue != unfused {
                return Err(self.error("gives a graph that was fused"));
            }
            let mut own = |value| own(self, &mut values, value);
            let inputs = node.inputs.iter().copied().map(&mut own).collect::<Result<Vec<_>, _>>()?;
            let scale = scale.map(&mut own).transpose()?;
            let bias = bias.map(&mut own).transpose()?;
            self.graph.enter(&node.source.name);
            let output = self.graph.add_scaled(node.op.clone(), &inputs, scale, bias)?;
            values.insert(node.outputs[0], output);
        }
        graph.outputs().iter().map(|port| own(self, &mut values, port.value)).collect()
    }
}
