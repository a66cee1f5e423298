//! Settings from a file, or from a run that was started before.

use std::path::{Path, PathBuf};

use fatwood_run_folder::RECORD;
use fatwood_video_io::read_config;

use crate::error::{Error, ErrorKind};
use crate::record::Record;
use crate::settings::{Training, file};

impl Training {
    /// Reads a JSON object whose keys are fields of this struct, or a run's own `run.json`. A file that is named
    /// `.yaml`, `.yml` or `.toml` holds the same in that format.
    ///
    /// # Errors
    /// If the file is no such object. An unknown key or a wrong value is named.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        if let Some(settings) = file::read(path.as_ref()) {
            return settings;
        }
        let config = read_config(path.as_ref()).map_err(|error| ErrorKind::Setting.because(error))?;
        if config.keys().any(|key| key == "format") {
            return Ok(Record::read(path.as_ref())?.into_located_settings());
        }
        config.parse().map_err(|error| ErrorKind::Setting.because(error))
    }

    /// The settings of the run in `folder`, set to go on with it.
    ///
    /// # Errors
    /// If the folder holds no run, or one of a newer format.
    pub fn resuming(folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let folder = folder.into();
        if !folder.join(RECORD).exists() {
            return Err(ErrorKind::Folder
                .at(&folder, "holds no run to resume; give the model and the data to start one"));
        }
        let settings = Record::read(&folder.join(RECORD))?.into_located_settings();
        Ok(Self { out: Some(folder), resume: true, ..settings })
    }
}
