use std::fs;

use fatwood_onnx::{Error, ErrorKind, Graph};
use rten_onnx::onnx::{
    AttributeProto, AttributeType, DataLocation, DataType, GraphProto, ModelProto, NodeProto,
    OperatorSetIdProto, StringStringEntryProto, TensorProto, TypeProto, TypeProtoTensor, ValueInfoProto,
};

/// The file is deleted before the graph first runs.
pub(crate) fn open(bytes: &[u8]) -> Result<Graph, Error> {
    let file = tempfile::Builder::new().suffix(".onnx").tempfile().unwrap();
    fs::write(file.path(), bytes).unwrap();
    Graph::open(file.path())
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, says: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(says), "{error:?}");
}

/// A graph on the floats `x` and the integers `i`.
pub(crate) struct File(ModelProto);

impl File {
    /// Of operators written as `Op input… output name=text…`. Two spaces leave an input out.
    pub(crate) fn new(nodes: &[&str], outputs: &[&str]) -> Self {
        let attribute = |(name, text): (&str, &str)| AttributeProto {
            name: Some(name.into()),
            s: Some(text.into()),
            r#type: Some(AttributeType::STRING),
            ..Default::default()
        };
        let node = |line: &&str| {
            let attribute = line.split(' ').filter_map(|word| word.split_once('=')).map(attribute).collect();
            let mut words: Vec<_> =
                line.split(' ').filter(|word| !word.contains('=')).map(String::from).collect();
            let op_type = Some(words.remove(0));
            let output = words.pop().into_iter().collect();
            NodeProto { op_type, input: words, output, attribute, ..Default::default() }
        };
        let port = |name: &str, elem_type| {
            let tensor_type = Some(TypeProtoTensor { elem_type, shape: None });
            ValueInfoProto {
                name: Some(name.into()),
                r#type: Some(TypeProto { tensor_type, sequence: None }),
            }
        };
        let graph = GraphProto {
            node: nodes.iter().map(node).collect(),
            input: vec![port("x", Some(DataType::FLOAT)), port("i", Some(DataType::INT64))],
            output: outputs.iter().map(|name| port(name, None)).collect(),
            ..Default::default()
        };
        Self(ModelProto { ir_version: Some(8), graph: Some(graph), ..Default::default() }).opset(17)
    }

    pub(crate) fn opset(mut self, version: i64) -> Self {
        self.0.opset_import = vec![OperatorSetIdProto { domain: None, version: Some(version) }];
        self
    }

    /// Adds so many floats, which lie where the `entries` say.
    pub(crate) fn external(mut self, name: &str, len: i64, entries: &[(&str, &str)]) -> Self {
        let entry = |&(key, value): &(&str, &str)| StringStringEntryProto {
            key: Some(key.into()),
            value: Some(value.into()),
        };
        self.0.graph.as_mut().unwrap().initializer.push(TensorProto {
            name: Some(name.into()),
            dims: vec![len],
            data_type: Some(DataType::FLOAT),
            data_location: Some(DataLocation::EXTERNAL),
            external_data: entries.iter().map(entry).collect(),
            ..Default::default()
        });
        self
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.0.write_buf().unwrap()
    }

    pub(crate) fn open(&self) -> Result<Graph, Error> {
        open(&self.bytes())
    }
}
