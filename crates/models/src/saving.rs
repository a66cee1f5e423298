//! What saving any model to a folder takes.

use std::path::Path;
use std::{fs, io};

use fatwood_run_folder::TUNED;

use crate::{Error, ErrorKind};

/// Removes an earlier model's ONNX file, which would be opened in place of the model that is being saved.
pub(crate) fn remove_tuned(folder: &Path) -> Result<(), Error> {
    let file = folder.join(TUNED);
    match fs::remove_file(&file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::new(ErrorKind::Files, error).at(file.display()))
        }
        _ => Ok(()),
    }
}
