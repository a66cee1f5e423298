//! A `*.index.json`, whose `weight_map` names the file that holds each tensor.

use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::json::Entries;
use super::{Contents, Format, Role, open_as};
use crate::error::Printable;
use crate::source::Source;
use crate::{Error, ErrorKind, Result, limits};

#[derive(serde::Deserialize)]
struct Index {
    weight_map: Option<Entries<String>>,
}

pub(super) fn read(source: &Source) -> Result<Contents> {
    let folder = source.path().parent().unwrap_or(Path::new(""));
    let mut shards = IndexMap::new();
    let mut contents = Contents::new(Format::Sharded);
    for (name, file) in weight_map(source)? {
        if contents.tensors.contains_key(&name) {
            return Err(Error::duplicate(&name));
        }
        let blame = |cause: &str| {
            Error::new(ErrorKind::Damaged, format_args!("its shard `{file}` {cause}")).in_tensor(&name)
        };
        let path = below(folder, &file).ok_or_else(|| blame("is not inside the index's folder"))?;
        let shard = match shards.entry(path) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let shard = open_as(entry.key(), source.access(), Role::Shard)?;
                entry.insert(shard)
            }
        };
        let tensor = shard.tensors.swap_remove(&name).ok_or_else(|| blame("does not hold it"))?;
        contents.insert(name, tensor)?;
    }
    // Backwards, so that the first shard's metadata wins.
    for (path, shard) in shards.into_iter().rev() {
        contents.metadata.extend(shard.metadata);
        if let Some((name, _)) = shard.tensors.first() {
            let path = path.display();
            let count = shard.tensors.len();
            let name = Printable(name);
            log::warn!(
                "{path}: left out {count} tensor(s) that the index does not list here, such as `{name}`"
            );
        }
    }
    Ok(contents)
}

fn weight_map(source: &Source) -> Result<Vec<(String, String)>> {
    if source.len() > limits::JSON_BYTES {
        return Err(Error::too_large(format_args!("an index is limited to {} bytes", limits::JSON_BYTES)));
    }
    let json = source.copy(0..source.len())?;
    match serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&json)) {
        Ok(Index { weight_map: Some(entries) }) => Ok(entries.0),
        Ok(_) => Err(Error::not_weights("it is JSON without the `weight_map` of an index of shards")),
        Err(error) => Err(Error::cut_off(format_args!("it is not a valid index of shards: {error}"))),
    }
}

/// Judges the name alone. Links are followed, since Hugging Face's cache is made of them.
fn below(folder: &Path, name: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for component in Path::new(name).components() {
        match component {
            Component::Normal(part) => path.push(part),
            Component::CurDir => {}
            _ => return None,
        }
    }
    (path != folder).then_some(path)
}
