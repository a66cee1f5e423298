//! Output that appears whole or not at all.
//!
//! It is made under a hidden name in the nearest folder that exists. Missing parents are created only
//! when it is complete, so a failure leaves not even those.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempDir};

use crate::error::about;
use crate::{Error, ErrorKind, Result};

/// Creates the folder `path` with its parents, and says whether it did.
///
/// # Errors
/// If `path` is something other than a folder, or is a folder already and `exist_ok` is false.
pub fn create_folder(path: impl AsRef<Path>, exist_ok: bool) -> Result<bool> {
    let path = path.as_ref();
    about(path, || {
        create_parents(path)?;
        match fs::create_dir(path) {
            Ok(()) => Ok(true),
            Err(_) if path.is_dir() && exist_ok => Ok(false),
            Err(_) if path.is_dir() => Err(Error::new(ErrorKind::AlreadyExists, "the folder exists already")),
            Err(error) => Err(Error::io(error)),
        }
    })
}

pub(crate) fn create_parents(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::io)
}

/// A file that is removed when dropped, unless it was committed.
pub(crate) struct StagedFile {
    file: NamedTempFile,
    destination: PathBuf,
}

impl StagedFile {
    pub(crate) fn new(destination: &Path) -> Result<Self> {
        if destination.is_dir() {
            return Err(Error::new(ErrorKind::AlreadyExists, "a folder has this name"));
        }
        // Created as any other file is, not with a temporary file's private permissions.
        let file = hidden().make_in(nearest_folder(destination)?, |path| File::create_new(path));
        Ok(Self { file: file.map_err(Error::io)?, destination: destination.to_owned() })
    }

    pub(crate) fn file(&self) -> &File {
        self.file.as_file()
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.file().sync_all().map_err(Error::io)?;
        create_parents(&self.destination)?;
        self.file.persist(&self.destination).map(drop).map_err(|refusal| Error::io(refusal.error))
    }
}

/// Makes the file `path` from what `fill` writes.
pub(crate) fn write_file(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    about(path, || {
        let staged = StagedFile::new(path)?;
        let mut writer = BufWriter::new(staged.file());
        fill(&mut writer)?;
        writer.flush().map_err(Error::io)?;
        drop(writer);
        staged.commit()
    })
}

/// A folder on the same file system as `destination`, removed when dropped.
pub(crate) fn scratch_folder(destination: &Path) -> Result<TempDir> {
    hidden().tempdir_in(nearest_folder(destination)?).map_err(Error::io)
}

fn hidden() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".fatwood-").suffix(".part");
    builder
}

fn nearest_folder(destination: &Path) -> Result<&Path> {
    if destination.is_dir() {
        return Ok(destination);
    }
    match destination.ancestors().skip(1).find(|ancestor| ancestor.exists()) {
        Some(found) if found.is_dir() => Ok(found),
        Some(found) => Err(Error::new(ErrorKind::Io, format_args!("{} is not a folder", found.display()))),
        None => Ok(Path::new(".")),
    }
}
