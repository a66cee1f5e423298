//! Encoded images end to end in a temporary file, for formats that cannot be read one sample at a time.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::{Error, ErrorKind, Result};

pub(crate) struct Packer {
    file: BufWriter<File>,
    bounds: Vec<u64>,
    origins: Vec<(usize, PathBuf)>,
}

impl Packer {
    pub(crate) fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(unwritable)?;
        Ok(Self { file: BufWriter::new(file), bounds: vec![0], origins: Vec::new() })
    }

    /// The images that follow are the rows of `origin`.
    pub(crate) fn start(&mut self, origin: &Path) {
        self.origins.push((self.bounds.len() - 1, origin.into()));
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.bounds.push(self.bounds[self.bounds.len() - 1] + bytes.len() as u64);
        self.file.write_all(bytes).map_err(unwritable)
    }

    pub(crate) fn finish(self) -> Result<Packed> {
        let file = self.file.into_inner().map_err(|error| unwritable(error.into_error()))?;
        Ok(Packed { file: file.into(), bounds: self.bounds, origins: self.origins })
    }
}

fn unwritable(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::new(ErrorKind::Io, format_args!("cannot copy the images to {}: {error}", folder.display()))
}

pub(crate) struct Packed {
    file: Mutex<File>,
    /// Where each image starts, and where the last ends.
    bounds: Vec<u64>,
    /// The first item of each file that the images came from.
    origins: Vec<(usize, PathBuf)>,
}

impl Packed {
    pub(super) fn name(&self, item: usize) -> String {
        let (first, path) = &self.origins[self.origins.partition_point(|(first, _)| *first <= item) - 1];
        format!("{}, row {}", path.display(), item - first)
    }

    pub(super) fn len_of(&self, item: usize) -> u64 {
        self.bounds[item + 1] - self.bounds[item]
    }

    pub(super) fn read(&self, item: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len_of(item) as usize];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.bounds[item]))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(Error::io)?;
        Ok(bytes)
    }
}
