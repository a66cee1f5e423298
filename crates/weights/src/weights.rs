//! An open file of named tensors.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::formats::{self, Contents};
use crate::source::Access;
use crate::{Format, Result, Tensor};

/// The named tensors of a PyTorch checkpoint, a safetensors file, or a set of shards.
///
/// The keys and positions of nested dicts, lists and tuples are joined with dots, for tensors and for
/// [numbers and strings](Weights::values). It can be shared between threads.
pub struct Weights {
    path: PathBuf,
    contents: Contents,
}

impl Weights {
    /// Opens a file, telling its format by its content. A `*.index.json` opens all its shards as one.
    ///
    /// Every name, shape and offset is checked, but no tensor is read and nothing in the file is run.
    ///
    /// The file stays open. It may be deleted or replaced by a rename; if it is cut or rewritten in place, copying a
    /// tensor fails. A [view](Tensor::view) lies in a memory map, so while one is held the file must not be rewritten
    /// in place: its values would change, and a shorter file ends the process. [`Weights::read`] has no such condition.
    ///
    /// # Errors
    /// If the file is missing, damaged, no weights file or past a limit, or holds an unsupported tensor.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { path: path.to_owned(), contents: formats::open(path, Access::Map)? })
    }

    /// [`Weights::open`], but the whole file is read into memory, so that nothing done to it later matters. That takes
    /// as much memory as the file is long.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { path: path.to_owned(), contents: formats::open(path, Access::Read)? })
    }

    /// The tensor with exactly this name.
    pub fn get(&self, name: &str) -> Option<Tensor<'_>> {
        self.contents.tensors.get_key_value(name).map(|(name, stored)| Tensor::stored(name, stored))
    }

    /// Every tensor with its name, in the order that the file lists them.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Tensor<'_>)> + Clone {
        self.contents.tensors.iter().map(|(name, stored)| (name.as_str(), Tensor::stored(name, stored)))
    }

    /// Gives each tensor the name that `rename` makes of its own, or drops it for `None`. The file is not changed.
    ///
    /// # Errors
    /// If two tensors get one name.
    pub fn rename(mut self, mut rename: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        for (name, stored) in std::mem::take(&mut self.contents.tensors) {
            if let Some(name) = rename(&name) {
                self.contents.insert(name, stored).map_err(|error| error.in_file(&self.path))?;
            }
        }
        Ok(self)
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.contents.tensors.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that was opened, and its shards. A file may come more than once.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.contents.tensors.values().map(|stored| stored.storage.path()).chain([self.path()])
    }

    /// The format that the file turned out to have.
    pub fn format(&self) -> Format {
        self.contents.format
    }

    /// The string map of a safetensors header. Empty for PyTorch's formats.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.contents.metadata
    }

    /// The numbers, strings and booleans of a PyTorch checkpoint, and its lists of those, named as tensors are:
    /// `epoch`, `classes`, `args.lr`. A float that is not finite is the string `inf`, `-inf` or `nan`.
    pub fn values(&self) -> &BTreeMap<String, serde_json::Value> {
        &self.contents.values
    }

    /// Compares every tensor with its checksum, which only zip containers have.
    ///
    /// Methods that copy a tensor do this themselves; call it before trusting [views](Tensor::view).
    ///
    /// # Errors
    /// Names the first tensor whose bytes were altered.
    pub fn verify(&self) -> Result<()> {
        self.contents.tensors.iter().try_for_each(|(name, stored)| {
            stored.storage.verify().map_err(|error| error.in_tensor(name).in_file(stored.storage.path()))
        })
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Weights")
            .field("path", &self.path)
            .field("format", &self.format())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
