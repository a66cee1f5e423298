//! An ONNX graph under construction. It knows nothing of layers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use fatwood_nn::Network;
use rten_onnx::onnx::{
    AttributeProto, AttributeType, DataType, Dimension, GraphProto, NodeProto, TensorProto, TensorShapeProto,
    TypeProto, TypeProtoTensor, ValueInfoProto,
};

use crate::error::{Error, ErrorKind};

/// A batch that flows through the graph.
#[derive(Clone)]
pub(super) struct Batch {
    pub name: String,
    /// The shape of one sample.
    pub shape: Vec<usize>,
}

#[derive(Clone)]
pub(super) enum Attribute {
    Float(f32),
    Int(i64),
    Ints(Vec<usize>),
}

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

    pub(super) fn input(&mut self, shape: &[usize]) -> Batch {
        self.graph.input.push(port("input", shape));
        Batch { name: "input".into(), shape: shape.into() }
    }

    pub(super) fn finish(mut self, output: &Batch, shape: &[usize]) -> GraphProto {
        let output = self.reshape(output.clone(), shape);
        self.op("Identity", &[&output.name], &[]);
        self.graph.node.last_mut().expect("it was just added").output = vec!["output".into()];
        self.graph.output.push(port("output", shape));
        self.graph
    }

    /// Stores the network's tensor `key` in the graph, under that name.
    pub(super) fn weight(&mut self, key: String) -> Result<String, Error> {
        let missing = || Error::new(ErrorKind::Unsupported, format_args!("the network has no tensor {key}"));
        self.graph.initializer.push(self.unused.remove(&key).ok_or_else(missing)?);
        Ok(key)
    }

    pub(super) fn integers(&mut self, values: impl IntoIterator<Item = usize>) -> String {
        let bytes: Vec<_> = values.into_iter().flat_map(|value| (value as i64).to_le_bytes()).collect();
        self.constant(&[bytes.len() / 8], DataType::INT64, bytes)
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
    pub(super) fn op(&mut self, op: &str, inputs: &[&str], attributes: &[(&str, Attribute)]) -> String {
        let name = format!("/{op}_{}", self.graph.node.len());
        self.graph.node.push(NodeProto {
            name: Some(name.clone()),
            op_type: Some(op.into()),
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            attribute: attributes.iter().map(|(name, value)| value.named(name)).collect(),
            domain: None,
        });
        name
    }

    pub(super) fn transpose(&mut self, input: &str, order: &[usize]) -> String {
        self.op("Transpose", &[input], &[("perm", Attribute::Ints(order.into()))])
    }

    pub(super) fn slice(&mut self, input: &str, axis: usize, range: Range<usize>) -> String {
        let [start, end, axis] = [range.start, range.end, axis].map(|value| self.integers([value]));
        self.op("Slice", &[input, &start, &end, &axis], &[])
    }

    /// The same values, with samples of this shape.
    pub(super) fn reshape(&mut self, batch: Batch, shape: &[usize]) -> Batch {
        if batch.shape == shape {
            return batch;
        }
        // A zero keeps the length that the axis has.
        let target = self.integers([0].iter().chain(shape).copied());
        Batch { name: self.op("Reshape", &[&batch.name, &target], &[]), shape: shape.into() }
    }
}

impl Attribute {
    fn named(&self, name: &str) -> AttributeProto {
        let of = |kind| AttributeProto { name: Some(name.into()), r#type: Some(kind), ..Default::default() };
        match self {
            &Self::Float(value) => AttributeProto { f: Some(value), ..of(AttributeType::FLOAT) },
            &Self::Int(value) => AttributeProto { i: Some(value), ..of(AttributeType::INT) },
            Self::Ints(values) => AttributeProto { ints: signed(values), ..of(AttributeType::INTS) },
        }
    }
}

fn signed(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

fn tensor(name: String, shape: &[usize], kind: DataType, bytes: Vec<u8>) -> TensorProto {
    let (name, raw_data) = (Some(name), Some(RefCell::new(bytes)));
    TensorProto { name, dims: signed(shape), data_type: Some(kind), raw_data, ..Default::default() }
}

fn port(name: &str, sample: &[usize]) -> ValueInfoProto {
    let batch = Dimension { dim_param: Some("batch".into()), dim_value: None };
    let fixed = signed(sample).into_iter().map(|len| Dimension { dim_value: Some(len), dim_param: None });
    let shape = Some(TensorShapeProto { dim: [batch].into_iter().chain(fixed).collect() });
    let tensor_type = Some(TypeProtoTensor { elem_type: Some(DataType::FLOAT), shape });
    ValueInfoProto { name: Some(name.into()), r#type: Some(TypeProto { tensor_type, sequence: None }) }
}
