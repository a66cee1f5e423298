//! An ONNX graph under construction. It knows nothing of layers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use fatwood_nn::{Network, OnnxAttribute};
use rten_onnx::onnx::{
    AttributeProto, AttributeType, DataType, Dimension, GraphProto, NodeProto, TensorProto, TensorShapeProto,
    TypeProto, TypeProtoTensor, ValueInfoProto,
};

use crate::error::{Error, ErrorKind};

pub(super) struct Builder {
    graph: GraphProto,
    /// The network's tensors that no operator has asked for yet.
    unused: HashMap<String, TensorProto>,
}

impl Builder {
    pub(super) fn new(network: &Network) -> Result<Self, Error> {
        let unsupported = |error| Error::new(ErrorKind::Unsupported, error);
        let mut unused = HashMap::new();
        for (key, stored) in network.tensors().map_err(|error| unsupported(error.to_string()))? {
            // The others are counters, which evaluation does not read.
            if let Some(values) = stored.view::<f32>() {
                let bytes = stored.to_bytes().map_err(|error| unsupported(error.to_string()))?;
                unused.insert(key.clone(), tensor(key, values.shape(), DataType::FLOAT, bytes));
            }
        }
        Ok(Self { graph: GraphProto::default(), unused })
    }

    /// The `free` axes count from the batch, and have any length.
    pub(super) fn input(&mut self, name: &str, sample: &[usize], free: Vec<usize>) -> Result<(), Error> {
        let mut port = self.port(name, sample)?;
        if let Some(shape) = port.r#type.as_mut().and_then(|it| it.tensor_type.as_mut()?.shape.as_mut()) {
            for axis in free {
                shape.dim[axis] = Dimension { dim_param: Some(format!("{name}_{axis}")), dim_value: None };
            }
        }
        self.graph.input.push(port);
        Ok(())
    }

    pub(super) fn output(&mut self, name: &str, value: &str, sample: &[usize]) -> Result<(), Error> {
        self.op("Identity", &[value], &[]);
        self.graph.node.last_mut().expect("it was just added").output = vec![name.into()];
        self.graph.output.push(self.port(name, sample)?);
        Ok(())
    }

    /// Inputs, outputs, weights and the values in between, which start with a slash, share one set of names.
    fn port(&self, name: &str, sample: &[usize]) -> Result<ValueInfoProto, Error> {
        let is_stored = self.graph.initializer.iter().any(|tensor| tensor.name.as_deref() == Some(name));
        if is_stored || self.unused.contains_key(name) || name.starts_with('/') {
            let fault = format!(
                "an input or output cannot be called `{name}`: that is a weight's key, or starts with /"
            );
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        Ok(port(name, sample))
    }

    pub(super) fn finish(self) -> GraphProto {
        self.graph
    }

    /// Stores the network's tensor `key` in the graph, under that name.
    pub(super) fn weight(&mut self, key: &str) -> Result<String, Error> {
        let missing = || Error::new(ErrorKind::Unsupported, format_args!("the network has no tensor {key}"));
        self.graph.initializer.push(self.unused.remove(key).ok_or_else(missing)?);
        Ok(key.into())
    }

    pub(super) fn integers(&mut self, values: &[i64]) -> String {
        self.constant(
            &[values.len()],
            DataType::INT64,
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    pub(super) fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        self.constant(shape, DataType::FLOAT, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    fn constant(&mut self, shape: &[usize], kind: DataType, bytes: Vec<u8>) -> String {
        let name = format!("/constant_{}", self.graph.initializer.len());
        self.graph.initializer.push(tensor(name.clone(), shape, kind, bytes));
        name
    }

    /// Adds an operator, and returns the name of its output.
    pub(super) fn op(&mut self, op: &str, inputs: &[&str], attributes: &[(&str, OnnxAttribute)]) -> String {
        let name = format!("/{op}_{}", self.graph.node.len());
        self.graph.node.push(NodeProto {
            name: Some(name.clone()),
            op_type: Some(op.into()),
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            attribute: attributes.iter().map(|(name, value)| attribute(name, value)).collect(),
            domain: None,
        });
        name
    }

    /// Gives the last operator a second output, and returns its name.
    pub(super) fn second_output(&mut self) -> String {
        let outputs = &mut self.graph.node.last_mut().expect("an operator was added").output;
        outputs.push(format!("{}_1", outputs[0]));
        outputs[1].clone()
    }

    pub(super) fn cast(&mut self, input: &str, to: DataType) -> String {
        self.op("Cast", &[input], &[("to", OnnxAttribute::Int(to.0.into()))])
    }

    pub(super) fn transpose(&mut self, input: &str, order: &[usize]) -> String {
        self.op("Transpose", &[input], &[("perm", ints(order))])
    }

    pub(super) fn slice(&mut self, input: &str, axis: usize, range: Range<usize>) -> String {
        let [start, end, axis] = [range.start, range.end, axis].map(|value| self.integers(&[value as i64]));
        self.op("Slice", &[input, &start, &end, &axis], &[])
    }
}

pub(super) fn int(value: usize) -> OnnxAttribute {
    OnnxAttribute::Int(value as i64)
}

pub(super) fn ints(values: &[usize]) -> OnnxAttribute {
    OnnxAttribute::Ints(signed(values))
}

pub(crate) fn attribute(name: &str, value: &OnnxAttribute) -> AttributeProto {
    let of = |kind| AttributeProto { name: Some(name.into()), r#type: Some(kind), ..Default::default() };
    match value.clone() {
        OnnxAttribute::Float(value) => AttributeProto { f: Some(value), ..of(AttributeType::FLOAT) },
        OnnxAttribute::Int(value) => AttributeProto { i: Some(value), ..of(AttributeType::INT) },
        OnnxAttribute::Ints(ints) => AttributeProto { ints, ..of(AttributeType::INTS) },
        OnnxAttribute::Text(text) => AttributeProto { s: Some(text), ..of(AttributeType::STRING) },
    }
}

fn signed(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

pub(crate) fn tensor(name: String, shape: &[usize], kind: DataType, bytes: Vec<u8>) -> TensorProto {
    let name = Some(name);
    let raw_data = Some(RefCell::new(bytes));
    TensorProto { name, dims: signed(shape), data_type: Some(kind), raw_data, ..Default::default() }
}

pub(crate) fn port(name: &str, sample: &[usize]) -> ValueInfoProto {
    let batch = Dimension { dim_param: Some("batch".into()), dim_value: None };
    let fixed = signed(sample).into_iter().map(|len| Dimension { dim_value: Some(len), dim_param: None });
    let shape = Some(TensorShapeProto { dim: [batch].into_iter().chain(fixed).collect() });
    let tensor_type = Some(TypeProtoTensor { elem_type: Some(DataType::FLOAT), shape });
    ValueInfoProto { name: Some(name.into()), r#type: Some(TypeProto { tensor_type, sequence: None }) }
}
