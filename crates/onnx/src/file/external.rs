//! Weights that lie in other files, beside the graph's.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path};

use rten_onnx::onnx::{DataLocation, GraphProto, TensorProto};

use super::malformed;
use crate::error::Error;

/// Reads the data of each tensor that names a file in `folder`.
pub(super) fn load(graph: &mut GraphProto, folder: &Path) -> Result<(), Error> {
    for tensor in &mut graph.initializer {
        load_tensor(tensor, folder)?;
    }
    for attribute in graph.node.iter_mut().flat_map(|node| &mut node.attribute) {
        attribute.t.iter_mut().try_for_each(|tensor| load_tensor(tensor, folder))?;
        attribute.g.iter_mut().try_for_each(|graph| load(graph, folder))?;
    }
    Ok(())
}

fn load_tensor(tensor: &mut TensorProto, folder: &Path) -> Result<(), Error> {
    if tensor.data_location.take() != Some(DataLocation::EXTERNAL) {
        return Ok(());
    }
    let entries = std::mem::take(&mut tensor.external_data);
    let entry = |key: &str| entries.iter().find(|entry| entry.key.as_deref() == Some(key))?.value.as_deref();
    let number = |key: &str| {
        let parse =
            |text: &str| text.parse().map_err(|_| malformed(format_args!("`{text}` is no {key} of weights")));
        entry(key).map(parse).transpose()
    };
    let name = entry("location").ok_or_else(|| malformed("a tensor lies in another file, but names none"))?;
    // A link may lead anywhere, as in Hugging Face's cache: the user made that. A name comes from a stranger.
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(malformed(format_args!("the weights in `{name}` lie outside the file's folder")));
    }
    let bytes = read_part(&folder.join(name), number("offset")?.unwrap_or(0), number("length")?);
    let bytes = bytes.map_err(|error| Error::io(format_args!("the weights in `{name}`: {error}")))?;
    tensor.raw_data = Some(bytes.into());
    Ok(())
}

fn read_part(path: &Path, offset: u64, length: Option<u64>) -> io::Result<Vec<u8>> {
    let mut file = fatwood_files::open(path)?;
    let rest = file.metadata()?.len().checked_sub(offset);
    let length = rest.and_then(|rest| length.or(Some(rest)).filter(|&length| length <= rest));
    let length = length.ok_or_else(|| io::Error::other("the file is cut off"))?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length.try_into().unwrap_or(usize::MAX))?;
    file.seek(SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
