//! Writing a network as an ONNX file.

mod builder;
mod operators;
mod pointwise;
mod shapes;
mod walk;

use std::collections::BTreeMap;
use std::path::Path;

use fatwood_files::{NewFile, warn_of_extension};
use fatwood_nn::Network;
use rten_onnx::onnx::{GraphProto, ModelProto, OperatorSetIdProto, StringStringEntryProto};
use rten_onnx::protobuf::{EncodeMessage, MessageWriter, ProtobufError, ValueWriter, WriteValue};

#[cfg(feature = "runtime")]
pub(crate) use self::builder::{attribute, port, tensor};
use crate::error::{Error, ErrorKind};

/// The first set of operators that has `LayerNormalization`, and the version of the format that came with it.
const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;
/// Protocol Buffers' limit.
const MAX_BYTES: u64 = i32::MAX as u64;

/// Writes what a network computes in evaluation as an ONNX file.
///
/// The file has the network's [inputs](Network::inputs) and [outputs](Network::outputs), which by default are `input`
/// and `output`. Their first axis, `batch`, has any length. Weights keep their keys.
#[derive(Clone, Debug)]
#[must_use]
pub struct Export<'a> {
    network: &'a Network,
    metadata: BTreeMap<String, String>,
    other_shape: Option<Vec<usize>>,
}

impl<'a> Export<'a> {
    /// An export of `network`, with no metadata.
    pub fn new(network: &'a Network) -> Self {
        Self { network, metadata: BTreeMap::new(), other_shape: None }
    }

    /// Stores `value` under `key` in the file's `metadata_props`.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Lets the first input have any length along each axis where this `sample` differs from the network's own.
    ///
    /// The layers must record the same for both, but for the shapes that they ask for. They are compared at these two
    /// alone, so choose sizes that stay apart after every stride.
    pub fn also_for(self, sample: &[usize]) -> Self {
        Self { other_shape: Some(sample.into()), ..self }
    }

    /// Writes the file, which appears only when it is complete. It may hold up to 2 GiB.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        self.model().and_then(|model| write(model, path)).map_err(|error| error.at(path))
    }

    fn model(&self) -> Result<ModelProto, Error> {
        Ok(ModelProto {
            ir_version: Some(IR_VERSION),
            opset_import: vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(OPSET) }],
            metadata_props: entries(self.metadata.iter().map(|(key, value)| (&key[..], &value[..]))),
            producer_name: Some("fatwood".into()),
            producer_version: Some(env!("CARGO_PKG_VERSION").into()),
            graph: Some(walk::translate(self.network, self.other_shape.as_deref())?),
        })
    }
}

pub(crate) fn entries<'a>(
    metadata: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Vec<StringStringEntryProto> {
    let entry = |(key, value): (&str, &str)| StringStringEntryProto {
        key: Some(key.into()),
        value: Some(value.into()),
    };
    metadata.into_iter().map(entry).collect()
}

/// Writes a file, which appears only when it is complete.
pub(crate) fn write(mut header: ModelProto, path: &Path) -> Result<(), Error> {
    let graph = NamedGraph(header.graph.take().unwrap_or_default());
    Model { header, graph }.write(path)
}

struct Model {
    header: ModelProto,
    graph: NamedGraph,
}

/// ONNX requires that a graph have a name, for which `GraphProto` has no field.
struct NamedGraph(GraphProto);

impl Model {
    fn write(&self, path: &Path) -> Result<(), Error> {
        let len = self.encoded_len().map_err(Error::io)?;
        if len > MAX_BYTES {
            let fault = format!("the network needs {len} bytes, and one ONNX file holds at most 2 GiB");
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        warn_of_extension(path, &["onnx", "pb"]);
        let mut file = NewFile::create(path).map_err(Error::io)?;
        // The error's own text starts with an empty place in the message.
        self.encode(ValueWriter::new(&mut file)).map_err(|error| Error::io(error.kind()))?;
        file.commit().map_err(Error::io)
    }
}

impl EncodeMessage for Model {
    fn encode_fields<W: WriteValue>(&self, fields: &mut MessageWriter<W>) -> Result<(), ProtobufError> {
        const GRAPH: u64 = 7;
        self.header.encode_fields(fields)?;
        fields.write_message(GRAPH, &self.graph)
    }
}

impl EncodeMessage for NamedGraph {
    fn encode_fields<W: WriteValue>(&self, fields: &mut MessageWriter<W>) -> Result<(), ProtobufError> {
        const NAME: u64 = 2;
        fields.write_string(NAME, "network")?;
        self.0.encode_fields(fields)
    }
}
