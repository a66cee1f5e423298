//! Choosing among the forms in which a model may have its weights.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::HfModel;
use crate::error::{Error, ErrorKind, Result};

const MAX_INDEX_BYTES: u64 = 64 << 20;

impl HfModel {
    /// The files that [`weights`](Self::weights) looks for, best first.
    pub const WEIGHT_FILES: &[&str] = &[
        "model.safetensors",
        "model.safetensors.index.json",
        "pytorch_model.bin",
        "pytorch_model.bin.index.json",
    ];
}

/// The file to open, if the cache has it and any shards.
pub(super) fn cached(model: &HfModel) -> Option<PathBuf> {
    let is_whole = |path: &PathBuf| {
        shards(path).is_ok_and(|shards| shards.iter().all(|shard| model.cached(shard).is_some()))
    };
    HfModel::WEIGHT_FILES.iter().filter_map(|form| model.cached(form)).find(is_whole)
}

/// The file to open. If it is an index, its shards are beside it.
pub(super) fn locate(model: &HfModel) -> Result<PathBuf> {
    if let Some(path) = cached(model) {
        return Ok(path);
    }
    if model.hub.settings.hf_offline {
        return Err(
            Error::offline(model.hub.force_reload).context(format_args!("cannot get the weights of {model}"))
        );
    }
    for form in HfModel::WEIGHT_FILES {
        if let Some(path) = model.find(form)? {
            for shard in shards(&path)? {
                model.file(shard)?;
            }
            return Ok(path);
        }
    }
    Err(model.lacks("model.safetensors or pytorch_model.bin, whole or in shards"))
}

/// The files that an index names, or none if `path` is no index.
fn shards(path: &Path) -> Result<BTreeSet<String>> {
    if path.extension().is_none_or(|extension| extension != "json") {
        return Ok(BTreeSet::new());
    }
    let mut text = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_INDEX_BYTES + 1).read_to_end(&mut text));
    if read.map_err(Error::io("read", path))? as u64 > MAX_INDEX_BYTES {
        let message = format!("{} is larger than {} MiB", path.display(), MAX_INDEX_BYTES >> 20);
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    let malformed = |why: &str| {
        Error::new(ErrorKind::Malformed, format!("{} is no index of shards: {why}", path.display()))
    };
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text);
    let index: Value = serde_json::from_slice(text).map_err(|error| malformed(&error.to_string()))?;
    let map = index.get("weight_map").and_then(Value::as_object);
    map.and_then(|map| map.values().map(|shard| shard.as_str().map(String::from)).collect())
        .ok_or_else(|| malformed("it needs a weight_map from tensors to file names"))
}
