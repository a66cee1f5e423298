//! Safetensors: the header's length in 8 bytes, the header in JSON, then every tensor's bytes with no gaps.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::json::Entries;
use super::{Contents, Format};
use crate::layout::Layout;
use crate::pickle::Input;
use crate::source::{Sink, Source};
use crate::storage::Storage;
use crate::stored::Stored;
use crate::{DType, Error, Result, Tensor, limits};

const METADATA: &str = "__metadata__";
/// The header is padded to a multiple of this, which no element's size exceeds.
const ALIGNMENT: usize = 8;

/// What the header says of one tensor.
#[derive(Deserialize, Serialize)]
struct Record {
    dtype: String,
    shape: Vec<usize>,
    /// Start and end, counted from the end of the header.
    data_offsets: [usize; 2],
}

pub(super) fn read(source: &Arc<Source>) -> Result<Contents> {
    let (header, data_len) = split(source)?;
    let data = Arc::new(Storage::new(source, source.len() - data_len, data_len)?);
    let invalid = |error| Error::damaged(format_args!("its header is not valid: {error}"));
    let Entries::<&RawValue>(entries) = serde_json::from_slice(&header).map_err(invalid)?;

    let mut contents = Contents::new(Format::Safetensors);
    let mut spans = Vec::with_capacity(entries.len());
    for (name, json) in entries {
        if name == METADATA {
            let metadata: Option<_> = serde_json::from_str(json.get()).map_err(invalid)?;
            contents.metadata = metadata.unwrap_or_default();
            continue;
        }
        let record: Record =
            serde_json::from_str(json.get()).map_err(|error| invalid(error).in_tensor(&name))?;
        spans.push(record.data_offsets);
        let tensor = record.locate(&data).map_err(|error| error.in_tensor(&name))?;
        contents.insert(name, tensor)?;
    }

    spans.sort_unstable();
    match spans.iter().try_fold(0, |covered, &[start, end]| (start == covered).then_some(end)) {
        None => Err(Error::damaged("its tensors overlap or leave gaps")),
        Some(end) if end < data_len => {
            Err(Error::damaged(format_args!("{} bytes follow its last tensor", data_len - end)))
        }
        Some(_) => Ok(contents),
    }
}

/// The header, and the number of bytes after it.
fn split(source: &Source) -> Result<(Vec<u8>, usize)> {
    let cut_off = || Error::cut_off("it ends inside its header");
    let rest = source.len().checked_sub(8).ok_or_else(cut_off)?;
    let len = Input::new(&source.copy(0..8)?).size(8)?;
    let data_len = rest.checked_sub(len).ok_or_else(cut_off)?;
    check_header_len(len)?;
    Ok((source.copy(8..8 + len)?, data_len))
}

fn check_header_len(len: usize) -> Result<()> {
    if len > limits::JSON_BYTES {
        let limit = limits::JSON_BYTES;
        return Err(Error::too_large(format_args!("its header has {len} bytes, and the limit is {limit}")));
    }
    Ok(())
}

impl Record {
    fn locate(mut self, data: &Arc<Storage>) -> Result<Stored> {
        let dtype = DType::from_safetensors_name(&self.dtype)
            .ok_or_else(|| Error::unsupported(format_args!("the dtype {} is not supported", self.dtype)))?;
        if dtype == DType::F4E2M1x2 {
            // Safetensors counts 4-bit floats, where PyTorch counts their pairs.
            let last = self.shape.last_mut().filter(|size| size.is_multiple_of(2));
            *last.ok_or_else(|| Error::unsupported("rows of 4-bit floats must fill whole bytes"))? /= 2;
        }
        let layout = Layout::contiguous(dtype, &self.shape)?;
        let [start, end] = self.data_offsets;
        if end.checked_sub(start) != Some(layout.byte_len()) {
            let shape = self.shape;
            return Err(Error::damaged(format_args!(
                "bytes {start} to {end} do not match {dtype} {shape:?}"
            )));
        }
        if end > data.len() {
            let held = data.len();
            return Err(Error::cut_off(format_args!(
                "the tensor ends at byte {end} of the data, which has {held}"
            )));
        }
        Stored::new(layout, data.clone(), start..end, 0)
    }

    fn describe(tensor: &Tensor<'_>, start: usize) -> Result<Self> {
        let dtype = tensor.dtype();
        let name = dtype
            .safetensors_name()
            .ok_or_else(|| Error::unsupported(format_args!("safetensors has no dtype for {dtype}")))?;
        let mut shape = tensor.shape().to_vec();
        if dtype == DType::F4E2M1x2 {
            *shape
                .last_mut()
                .ok_or_else(|| Error::unsupported("safetensors has no scalar pair of floats"))? *= 2;
        }
        let end = start.checked_add(tensor.layout().byte_len());
        let end = end.ok_or_else(|| Error::too_large("the tensors are too large for one file"))?;
        Ok(Self { dtype: name.to_owned(), shape, data_offsets: [start, end] })
    }
}

/// A file that is checked and laid out, with only the copying left to do.
pub(crate) struct Plan<'a> {
    header: Vec<u8>,
    data: Vec<&'a Tensor<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum HeaderValue<'a> {
    Metadata(&'a BTreeMap<String, String>),
    Tensor(Record),
}

impl<'a> Plan<'a> {
    /// The header keeps the caller's order. The data puts wider elements first, which aligns every tensor.
    pub(crate) fn new(
        tensors: &'a [(String, Tensor<'a>)],
        metadata: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut by_width: Vec<_> = tensors.iter().enumerate().collect();
        by_width.sort_by_key(|(_, (_, tensor))| Reverse(tensor.dtype().size()));

        let mut names = HashSet::new();
        let mut records = BTreeMap::new();
        let mut end = 0;
        for &(position, (name, tensor)) in &by_width {
            if name == METADATA {
                return Err(Error::invalid("safetensors reserves this name").in_tensor(name));
            }
            if !names.insert(name) {
                return Err(Error::duplicate(name));
            }
            let record = Record::describe(tensor, end).map_err(|error| error.in_tensor(name))?;
            end = record.data_offsets[1];
            records.insert(position, (name.as_str(), HeaderValue::Tensor(record)));
        }

        let entries = [(METADATA, HeaderValue::Metadata(metadata))].into_iter().chain(records.into_values());
        let mut header = Vec::new();
        serde_json::Serializer::new(&mut header)
            .collect_map(entries)
            .expect("strings and integers serialize");
        header.resize(header.len().next_multiple_of(ALIGNMENT), b' ');
        check_header_len(header.len())?;
        Ok(Self { header, data: by_width.into_iter().map(|(_, (_, tensor))| tensor).collect() })
    }

    /// Feeds the whole file to `sink`.
    pub(crate) fn stream(&self, sink: Sink<'_>) -> Result<()> {
        sink(&(self.header.len() as u64).to_le_bytes())?;
        sink(&self.header)?;
        self.data.iter().try_for_each(|tensor| tensor.stream(sink))
    }
}
