//! The operator that gives an output its numbers.

use std::collections::HashMap;

use super::{Body, Node};

/// The operators that leave the numbers of their first input as they are, or only round them.
const PASSING: [&str; 12] = [
    "Cast",
    "DequantizeLinear",
    "Dropout",
    "Flatten",
    "Identity",
    "QuantizeLinear",
    "Reshape",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
    "com.microsoft.DequantizeLinear",
    "com.microsoft.QuantizeLinear",
];

/// The node that makes each value of a graph.
pub(crate) struct Producers<'a>(HashMap<&'a str, (usize, &'a Node)>);

impl<'a> Producers<'a> {
    pub(crate) fn new(body: &'a Body) -> Self {
        let nodes = body.nodes.iter().enumerate();
        Self(
            nodes.filter_map(|(place, node)| Some((node.outputs.first()?.as_str(), (place, node)))).collect(),
        )
    }

    /// The last node that changed the numbers of `value`, or else the name of the input or the weight that they are from.
    pub(crate) fn source(&self, mut value: &'a str) -> Result<&'a Node, &'a str> {
        // Each step must lead to an earlier node, or a file with a circle in it would keep this going.
        let mut before = usize::MAX;
        loop {
            let &(place, node) = self.0.get(value).filter(|(place, _)| *place < before).ok_or(value)?;
            match node.inputs.first().filter(|_| PASSING.contains(&node.operator.as_str())) {
                Some(input) => value = input,
                None => return Ok(node),
            }
            before = place;
        }
    }

    /// The name of the operator that gives `value` its numbers, without the prefix of its quantized form.
    pub(crate) fn operator(&self, value: &'a str) -> &'a str {
        self.source(value).map_or("", |node| node.operator.trim_start_matches("com.microsoft.QLinear"))
    }
}
