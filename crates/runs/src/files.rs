//! Writing a run's small files.

use std::io;
use std::path::Path;

use crate::error::{Error, ErrorKind};

pub(crate) fn write(path: &Path, text: &str) -> Result<(), Error> {
    fatwood_files::write(path, text).map_err(failed(path))
}

pub(crate) fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| ErrorKind::Folder.at(path, error)
}
