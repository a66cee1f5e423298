//! Checks that every message of a file lies inside the one around it.
//!
//! rten's parser believes the lengths that it reads and follows any depth of nesting, so that a damaged file could
//! abort the process. This pass skips over the weights.

use std::fs::File;
use std::io::BufReader;

use rten_onnx::protobuf::varint::read_varint;

use crate::error::{Error, ErrorKind};

/// Each graph inside an operator takes three levels.
const MAX_DEPTH: usize = 64;

/// The messages of `onnx.proto` that hold others.
#[derive(Clone, Copy)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    Type,
    TensorType,
    SequenceType,
    Shape,
    Leaf,
}

impl Message {
    /// The message in this field, if rten reads one there.
    fn field(self, number: u64) -> Option<Self> {
        use Message::*;
        Some(match (self, number) {
            (Model, 7) | (Attribute, 6) => Graph,
            (Graph, 1) => Node,
            (Graph, 5) | (Attribute, 5) => Tensor,
            (Graph, 11..=13) => ValueInfo,
            (Node, 5) => Attribute,
            (ValueInfo, 2) | (SequenceType, 1) => Type,
            (Type, 1) => TensorType,
            (Type, 4) => SequenceType,
            (TensorType, 2) => Shape,
            (Model, 8 | 14) | (Tensor, 13) | (Shape, 1) => Leaf,
            _ => return None,
        })
    }
}

pub(super) fn check(file: &File) -> Result<(), Error> {
    let len = file.metadata().map_err(Error::io)?.len();
    walk(&mut BufReader::new(file), Message::Model, len, 0)
        .map_err(|why| Error::new(ErrorKind::Malformed, format_args!("this is not a whole ONNX file: {why}")))
}

fn walk(
    file: &mut BufReader<&File>,
    message: Message,
    mut left: u64,
    depth: usize,
) -> Result<(), &'static str> {
    const CUT: &str = "it is cut off, damaged or of another format";
    if depth > MAX_DEPTH {
        return Err("its graphs or types are nested too deeply");
    }
    while left > 0 {
        let mut number = || {
            let mut field = std::io::Read::take(&mut *file, left);
            let number = read_varint(&mut field).map_err(|_| CUT);
            left = field.limit();
            number
        };
        let key = number()?;
        let (len, inner) = match key & 7 {
            0 => number().map(|_| (0, None))?,
            1 => (8, None),
            2 => (number()?, message.field(key >> 3)),
            5 => (4, None),
            _ => return Err(CUT),
        };
        left = left.checked_sub(len).ok_or(CUT)?;
        match inner {
            Some(inner) => walk(file, inner, len, depth + 1)?,
            None => file.seek_relative(len as i64).map_err(|_| CUT)?,
        }
    }
    Ok(())
}
