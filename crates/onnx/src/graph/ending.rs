//! Finds the operator that makes an output, which the runtime does not tell. This pass skips over the weights.

use std::collections::HashMap;
use std::path::Path;

use rten_onnx::onnx::NodeProto;
use rten_onnx::protobuf::{DecodeMessage, Fields, OwnedValues, ProtobufError, ReadValue, ValueReader};

use crate::error::{Error, ErrorKind};

/// The operators that leave the values of their first input as they are.
const RESHAPING: [&str; 7] = ["Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"];

/// For each value of the top graph, the last operator that changed its numbers.
#[derive(Default)]
pub(super) struct Makers(HashMap<String, String>);

struct Model(Makers);

impl Makers {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let reader = ValueReader::from_file(fatwood_files::open(path).map_err(Error::io)?);
        Ok(Model::decode(reader).map_err(|error| Error::new(ErrorKind::Malformed, error))?.0)
    }

    pub(super) fn gives_probabilities(&self, value: &str) -> bool {
        self.0.get(value).is_some_and(|op| op == "Softmax" || op == "Sigmoid")
    }

    pub(super) fn is_sigmoid(&self, value: &str) -> bool {
        self.0.get(value).is_some_and(|op| op == "Sigmoid")
    }

    /// ONNX lists each operator after those that make its inputs.
    fn add(&mut self, node: NodeProto) {
        let op = node.op_type.unwrap_or_default();
        let earlier = node.input.first().and_then(|input| self.0.get(input));
        let maker = earlier.filter(|_| RESHAPING.contains(&op.as_str())).cloned().unwrap_or(op);
        self.0.extend(node.output.into_iter().next().map(|output| (output, maker)));
    }
}

impl DecodeMessage for Model {
    type Types = OwnedValues;

    fn decode_fields<R: ReadValue<Types = OwnedValues>>(
        mut fields: Fields<R>,
    ) -> Result<Self, ProtobufError> {
        const GRAPH: u64 = 7;
        let mut makers = Makers::default();
        while let Some(mut field) = fields.next()? {
            match field.number() {
                GRAPH => makers = Makers::decode_field(&mut field)?,
                _ => field.skip()?,
            }
        }
        Ok(Self(makers))
    }
}

impl DecodeMessage for Makers {
    type Types = OwnedValues;

    fn decode_fields<R: ReadValue<Types = OwnedValues>>(
        mut fields: Fields<R>,
    ) -> Result<Self, ProtobufError> {
        const NODE: u64 = 1;
        let mut makers = Self::default();
        while let Some(mut field) = fields.next()? {
            match field.number() {
                NODE => makers.add(NodeProto::decode_field(&mut field)?),
                _ => field.skip()?,
            }
        }
        Ok(makers)
    }
}
