//! Folders of frames.

mod read;
mod write;

use std::fs;
use std::path::Path;

use fatwood_images::internal::about;

pub(crate) use self::read::{ImageFiles, with_image};
pub(crate) use self::write::FolderWriter;
use crate::{Error, ErrorKind, Result};

/// Creates the folder `path` with its parents, and says whether it did.
///
/// # Errors
/// If `path` is something other than a folder, or is a folder already and `exist_ok` is false.
pub fn create_folder(path: impl AsRef<Path>, exist_ok: bool) -> Result<bool> {
    let path = path.as_ref();
    about(path, || {
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::io)?;
        match fs::create_dir(path) {
            Ok(()) => Ok(true),
            Err(_) if path.is_dir() && exist_ok => Ok(false),
            Err(_) if path.is_dir() => Err(Error::new(ErrorKind::AlreadyExists, "the folder exists already")),
            Err(error) => Err(Error::io(error)),
        }
    })
}
