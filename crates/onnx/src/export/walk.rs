//! From a network's graph to ONNX's.

use std::collections::HashMap;

use fatwood_graph::{Origin, ValueId};
use fatwood_nn::Network;
use rten_onnx::onnx::GraphProto;

use super::builder::Builder;
use super::operators::{self, Site};
use super::shapes::Shapes;
use crate::error::{Error, ErrorKind};

pub(super) fn translate(network: &Network, other_shape: Option<&[usize]>) -> Result<GraphProto, Error> {
    let shapes =
        Shapes::new(network, other_shape).map_err(|error| Error::new(ErrorKind::Unsupported, error))?;
    let graph = shapes.graph();
    let mut walk = Walk { file: Builder::new(network)?, shapes: &shapes, names: HashMap::new() };
    for port in graph.inputs() {
        walk.file.input(&port.name, &shapes.example(port.value)[1..], shapes.free_axes(port.value))?;
    }
    for (index, node) in graph.nodes().iter().enumerate() {
        let refuse = |fault| unsupported(&node.source.name, fault);
        shapes.check(index).map_err(refuse)?;
        let operands = node.operands().map(|operand| walk.name(operand)).collect::<Result<Vec<_>, _>>()?;
        let operands: Vec<_> = operands.iter().map(String::as_str).collect();
        let output = operators::add(&mut walk.file, &Site { node, shapes: &shapes, operands: &operands });
        walk.names.insert(node.outputs[0], output.map_err(refuse)?);
    }
    for (index, port) in graph.outputs().iter().enumerate() {
        shapes.check_output(index).map_err(|fault| unsupported(&port.name, fault))?;
        let value = walk.name(port.value)?;
        walk.file.output(&port.name, &value, &shapes.example(port.value)[1..])?;
    }
    Ok(walk.file.finish())
}

fn unsupported(layer: &str, fault: String) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("the layer `{layer}` cannot be exported: it {fault}"))
}

struct Walk<'a> {
    file: Builder,
    shapes: &'a Shapes,
    /// What the values so far are called in the file.
    names: HashMap<ValueId, String>,
}

impl Walk<'_> {
    /// The name of a value. A weight or a constant is stored when it is first asked for.
    fn name(&mut self, value: ValueId) -> Result<String, Error> {
        if let Some(name) = self.names.get(&value) {
            return Ok(name.clone());
        }
        let graph = self.shapes.graph();
        let name = match &graph[value].origin {
            &Origin::Input(index) => graph.inputs()[index].name.clone(),
            Origin::Params(params) => self.file.weight(&graph.params()[params.start].key)?,
            &Origin::State(index) => self.file.weight(&graph.states()[index].key)?,
            Origin::Constant(numbers) => self.file.floats(&graph[value].shape, numbers),
            Origin::Computed => unreachable!("nodes come in running order"),
        };
        self.names.insert(value, name.clone());
        Ok(name)
    }
}
