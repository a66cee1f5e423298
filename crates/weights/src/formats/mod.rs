//! From a path to named tensors: recognising the format, and handing the file to its reader.

mod json;
pub(crate) mod safetensors;
mod shards;
mod sniff;
mod torch;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::limits::Budget;
use crate::source::{Access, Source};
use crate::stored::Stored;
use crate::{Error, Result};

/// A format that [`Weights::open`](crate::Weights::open) reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// One safetensors file.
    Safetensors,
    /// The zip archive that `torch.save` has written since PyTorch 1.6.
    TorchZip,
    /// The sequence of pickles that `torch.save` wrote before that.
    TorchLegacy,
    /// The tar archive of PyTorch's first releases.
    TorchTar,
    /// A JSON index of files in the other formats.
    Sharded,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Safetensors => "safetensors",
            Self::TorchZip => "PyTorch zip",
            Self::TorchLegacy => "PyTorch legacy",
            Self::TorchTar => "PyTorch tar",
            Self::Sharded => "sharded",
        })
    }
}

/// What every reader returns.
pub(crate) struct Contents {
    pub(crate) format: Format,
    pub(crate) tensors: IndexMap<String, Stored>,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) values: BTreeMap<String, serde_json::Value>,
}

impl Contents {
    fn new(format: Format) -> Self {
        Self { format, tensors: IndexMap::new(), metadata: BTreeMap::new(), values: BTreeMap::new() }
    }

    pub(crate) fn insert(&mut self, name: String, tensor: Stored) -> Result<()> {
        match self.tensors.entry(name) {
            Entry::Occupied(entry) => Err(Error::duplicate(entry.key())),
            Entry::Vacant(entry) => {
                entry.insert(tensor);
                Ok(())
            }
        }
    }
}

/// How a file was reached. Each role can only lead to a later one, so no file can lead back to itself.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Opened,
    Shard,
    Unzipped,
}

pub(crate) fn open(path: &Path, access: Access) -> Result<Contents> {
    open_as(path, access, Role::Opened)
}

fn open_as(path: &Path, access: Access, role: Role) -> Result<Contents> {
    let attempt = || {
        let source = Source::open(path, access)?;
        let file_len = source.len();
        let contents = read(&source, file_len, role);
        source.check_unchanged()?;
        let contents = contents?;
        // Shards have each been measured against their own length.
        if contents.format != Format::Sharded {
            let mut budget = Budget::data("the file's tensors expand to", file_len);
            for (name, tensor) in &contents.tensors {
                budget.spend(tensor.layout.byte_len()).map_err(|error| error.in_tensor(name))?;
            }
        }
        Ok(contents)
    };
    attempt().map_err(|error: Error| error.in_file(path))
}

/// `file_len` is the length on disk, which is less than `source`'s if that was unpacked.
fn read(source: &Arc<Source>, file_len: usize, role: Role) -> Result<Contents> {
    match sniff::format(&source.copy(0..source.len().min(sniff::HEAD_BYTES))?)? {
        Format::Safetensors => safetensors::read(source),
        Format::TorchZip => torch::zip::read(source, file_len, role),
        Format::TorchLegacy => torch::legacy::read(source),
        Format::TorchTar => torch::tar::read(source),
        Format::Sharded if role == Role::Opened => shards::read(source),
        Format::Sharded => Err(Error::not_weights("it holds JSON where tensors are due")),
    }
}
