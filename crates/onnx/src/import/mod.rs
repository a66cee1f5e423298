//! From an ONNX file to a graph of ours, for inputs of given shapes.
//!
//! Each operator becomes a few of the graph's operations. What follows from constants and shapes alone is computed at
//! once, so shape arithmetic leaves no trace. All values are floats: whole numbers are exact below 2²⁴, and are checked
//! against that.

mod absorb;
mod attention;
mod builder;
mod fault;
mod integers;
mod layer_norm;
mod operators;
mod patterns;
mod quantized;
mod reader;

use std::collections::{HashMap, HashSet};

use fatwood_graph::ops::Unary;
use fatwood_graph::{Graph, Origin, ValueId, passes};
use ndarray::ArrayD;
use rten_onnx::onnx::DataType;

use self::builder::{Builder, Tensor};
pub(crate) use self::fault::Fault;
use self::fault::{Result, unsupported};
use self::operators::Operator;
use self::reader::Reader;
use crate::file::{Attribute, Model, Node, is_float, range_of};

/// The newest set of operators whose meanings have been checked.
const MAX_OPSET: i64 = 29;
/// Floats hold every whole number below this.
pub(crate) const MAX_WHOLE: f64 = (1 << 24) as f64;

/// What the importer knows of an input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Given {
    pub shape: Vec<usize>,
    pub dtype: DataType,
    /// Its numbers, if they decide a shape or a setting.
    pub numbers: Option<ArrayD<f64>>,
}

/// What to import.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub inputs: &'a [Given],
    /// The names of the values that become the graph's outputs.
    pub outputs: &'a [&'a str],
    /// The batch that the file was written for, if the inputs have a larger one. Each `Reshape` then lets that through.
    pub fixed_batch: Option<usize>,
}

pub(crate) struct Imported {
    /// It has an input for each of the request's that is not empty and has no numbers, and declares all of the file's
    /// weights.
    pub graph: Graph,
    /// One for each of the request's. An empty one is not among the graph's.
    pub outputs: Vec<(Vec<usize>, DataType)>,
    /// The weights whose numbers were read as settings, and which so must not train.
    pub settings: HashSet<usize>,
}

/// Why no inputs at all would let the `outputs` of `model` be imported, if that is known from its operators.
pub(crate) fn obstacle(model: &Model, outputs: &[&str]) -> Option<String> {
    if model.opset > MAX_OPSET {
        return Some(format!("opset {}", model.opset));
    }
    let nodes = model.body.leading_to(outputs);
    let mut lacking: Vec<_> =
        nodes.iter().flat_map(|node| node.with_nested()).map(|node| &*node.operator).collect();
    lacking.retain(|&name| name != "If" && operators::find(name).is_none());
    lacking.sort_unstable();
    lacking.dedup();
    let plural = if lacking.len() > 1 { "s" } else { "" };
    (!lacking.is_empty()).then(|| format!("the operator{plural} {}", lacking.join(", ")))
}

/// The graph for a request, or [`Fault::Inputs`] if it must come again with the numbers of some inputs.
pub(crate) fn import(model: &Model, request: Request<'_>) -> Result<Imported> {
    let mut walk = Walk {
        builder: Builder::new(model),
        names: HashMap::new(),
        lacking: HashMap::new(),
        opset: model.opset,
        request,
    };
    for weight in &model.weights {
        let value = walk.builder.graph.param(&weight.name, &weight.shape, false)?;
        walk.names.insert(&weight.name, walk.builder.tensor(value, weight.dtype));
    }
    for (port, given) in model.inputs.iter().zip(request.inputs) {
        if !is_float(given.dtype) && range_of(given.dtype).is_none() {
            return Err(unsupported(format_args!("inputs of the type {}", given.dtype)));
        }
        let value = match &given.numbers {
            _ if given.shape.contains(&0) => None,
            Some(numbers) => Some(walk.builder.constant(numbers.clone())?),
            None => Some(walk.builder.graph.input(&port.name, &given.shape)?),
        };
        walk.names.insert(&port.name, Tensor { value, shape: given.shape.clone(), dtype: given.dtype });
    }
    model.body.leading_to(request.outputs).into_iter().try_for_each(|node| walk.node(node))?;

    let mut outputs = Vec::new();
    for &name in request.outputs {
        let tensor = walk.find(name)?;
        if walk.builder.is_too_large(&tensor) {
            return Err(unsupported(format_args!("whole numbers of 2²⁴ or more, as in `{name}`")));
        }
        tensor.value.into_iter().for_each(|value| walk.builder.graph.output(name, value));
        outputs.push((tensor.shape, tensor.dtype));
    }
    let Builder { mut graph, settings, .. } = walk.builder;
    passes::prune(&mut graph);
    Ok(Imported { graph, outputs, settings })
}

struct Walk<'a> {
    builder: Builder<'a>,
    names: HashMap<&'a str, Tensor>,
    /// The outputs that their operators do not give, which is no fault until one is read.
    lacking: HashMap<&'a str, (&'a Node, usize)>,
    opset: i64,
    request: Request<'a>,
}

impl<'a> Walk<'a> {
    fn find(&self, name: &str) -> Result<Tensor> {
        let missing = || match self.lacking.get(name) {
            Some((node, number)) => unsupported(format_args!("output {}", number + 1)).within(node),
            None => Fault::Malformed(format!("`{name}` is read before anything gives it")),
        };
        self.names.get(name).cloned().ok_or_else(missing)
    }

    fn node(&mut self, node: &'a Node) -> Result<()> {
        let label = format!("{} {}", node.operator, node.name);
        self.builder.graph.enter(label.trim_end());
        let find = |name: &String| (!name.is_empty()).then(|| self.find(name)).transpose();
        let inputs = node.inputs.iter().map(find).collect::<Result<_>>()?;
        let reader = Reader::new(node, inputs, self.opset, self.request.fixed_batch);
        let outputs = match &node.operator[..] {
            "If" => self.branch(node, &reader)?,
            _ => self.operator(node, &reader).map_err(|fault| fault.within(node))?,
        };
        for (number, name) in node.outputs.iter().enumerate().skip(outputs.len()) {
            self.lacking.insert(name, (node, number));
        }
        self.names.extend(node.outputs.iter().map(String::as_str).zip(outputs));
        Ok(())
    }

    fn operator(&mut self, node: &Node, reader: &Reader) -> Result<Vec<Tensor>> {
        let builder = &mut self.builder;
        let mut outputs = match operators::find(&node.operator).ok_or_else(|| unsupported("any form"))? {
            Operator::Single(record) => {
                let value = record(builder, reader)?;
                vec![builder.tensor(value, reader.output_type()?)]
            }
            Operator::General(record) => record(builder, reader)?,
        };
        if let Some(name) = reader.unread_attribute() {
            return Err(unsupported(format_args!("the attribute {name}")));
        }
        let has_large = reader.operands().any(|tensor| builder.is_too_large(tensor));
        for Tensor { value, dtype, .. } in &mut outputs {
            let Some(value) = value else { continue };
            if builder.folded(*value).is_some() {
                builder.round_to(*value, *dtype);
            } else if reader.may_round() {
                continue;
            } else if has_large {
                return Err(unsupported("whole numbers of 2²⁴ or more"));
            } else if matches!(*dtype, DataType::INT32 | DataType::INT64) && is_computed(builder, *value) {
                *value = builder.add(Unary::Exact, &[*value])?;
            }
        }
        Ok(outputs)
    }

    /// Shapes are concrete, so an `If` must know its condition now, and takes one branch.
    fn branch(&mut self, node: &'a Node, reader: &Reader) -> Result<Vec<Tensor>> {
        let condition = reader.number(&mut self.builder, 0).map_err(|fault| fault.within(node))?;
        let name = if condition == Some(0.0) { "else_branch" } else { "then_branch" };
        let Some(Attribute::Graph(body)) = node.attribute(name) else {
            return Err(Fault::Malformed(format!("an If has no {name}")));
        };
        body.nodes.iter().try_for_each(|node| self.node(node))?;
        body.outputs.iter().map(|name| self.find(name)).collect()
    }
}

fn is_computed(builder: &Builder, value: ValueId) -> bool {
    builder.graph[value].origin == Origin::Computed
}
