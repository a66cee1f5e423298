//! What `torch.save` writes: a pickle of the saved value, and the tensors' bytes beside it in one of three
//! containers.

mod children;
mod flatten;
pub(super) mod legacy;
mod rebuild;
mod scanner;
pub(super) mod tar;
mod values;
pub(super) mod zip;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Contents, Format};
use crate::pickle::{Node, Pickle, Value};
use crate::source::Source;
use crate::storage::Storage;
use crate::stored::Stored;
use crate::{DType, Error, Result, limits};

/// What a container keeps outside its pickle.
#[derive(Default)]
struct Records {
    storages: HashMap<Vec<u8>, Arc<Storage>>,
    /// Whole tensors, which only the tar container has.
    tensors: HashMap<i64, Stored>,
    big_endian: bool,
}

fn assemble(source: &Source, format: Format, pickle: &Pickle<'_>, records: &Records) -> Result<Contents> {
    let mut contents = flatten::flatten(pickle, records, Contents::new(format))?;
    let unused = records.storages.values().filter(|storage| Arc::strong_count(storage) == 1).count();
    if unused > 0 {
        const HOLDERS: &str = "Python objects other than dicts, lists, tuples and modules";
        if contents.tensors.is_empty() {
            return Err(Error::unsupported(format_args!("all its tensors are inside {HOLDERS}")));
        }
        log::warn!("{}: left out {unused} tensor(s) that belong to {HOLDERS}", source.path().display());
    }
    let (values, is_whole) = values::values(pickle);
    if !is_whole {
        log::warn!("{}: has too many numbers and strings to list them all", source.path().display());
    }
    contents.values = values;
    Ok(contents)
}

/// How the pickle of a zip or legacy file refers to a storage.
struct StorageId<'a> {
    key: &'a [u8],
    dtype: DType,
    device: &'a [u8],
    /// The bytes of the whole storage.
    len: usize,
    /// The bytes that are meant. Before PyTorch 0.4 a storage could be a part of another.
    window: Range<usize>,
}

impl<'a> StorageId<'a> {
    /// `None` if the node is something else.
    fn parse(pickle: &Pickle<'a>, node: &Node<'a>) -> Option<Result<Self>> {
        let Node::Persistent(id) = *node else { return None };
        let [Value::Text(b"storage"), class, fields @ ..] = pickle.sequence(id)? else { return None };
        Some(storage_dtype(pickle, *class).and_then(|dtype| {
            Self::from_fields(pickle, dtype, fields)
                .ok_or_else(|| Error::damaged("a storage's id is malformed"))
        }))
    }

    fn from_fields(pickle: &Pickle<'a>, dtype: DType, fields: &[Value<'a>]) -> Option<Self> {
        let [key, device, count, view @ ..] = fields else { return None };
        let bytes = |count: &Value<'_>| count.size()?.checked_mul(dtype.size());
        let len = bytes(count)?;
        let window = match view {
            [] | [Value::None] => 0..len,
            [view] => {
                let [_key, start, count] = pickle.sequence(*view)? else { return None };
                bytes(start)?..bytes(start)?.checked_add(bytes(count)?)?
            }
            _ => return None,
        };
        Some(Self { key: label(*key)?, dtype, device: label(*device)?, len, window })
    }
}

fn label(value: Value<'_>) -> Option<&[u8]> {
    value.text().filter(|text| text.len() <= limits::LABEL_BYTES)
}

/// The dtype of a class such as `torch.FloatStorage`. Untyped and quantized ones count as their integers.
fn storage_dtype<'a>(pickle: &Pickle<'a>, class: Value<'a>) -> Result<DType> {
    let (_, name) = pickle.global(class).ok_or_else(|| Error::damaged("a storage has no class"))?;
    Ok(match name.strip_suffix(b"Storage").unwrap_or_default() {
        b"Float" => DType::F32,
        b"Double" => DType::F64,
        b"Half" => DType::F16,
        b"BFloat16" => DType::BF16,
        b"Long" => DType::I64,
        b"Int" | b"QInt32" => DType::I32,
        b"Short" => DType::I16,
        b"Char" | b"QInt8" => DType::I8,
        b"Byte" | b"Untyped" | b"_Untyped" | b"QUInt8" | b"QUInt4x2" | b"QUInt2x4" => DType::U8,
        b"Bool" => DType::Bool,
        b"ComplexFloat" => DType::C64,
        b"ComplexDouble" => DType::C128,
        _ => {
            return Err(Error::unsupported(format_args!(
                "the class {} is not supported",
                name.escape_ascii()
            )));
        }
    })
}
