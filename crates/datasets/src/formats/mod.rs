//! Datasets at a path. A new format is a module that implements [`Format`], and a line in [`FORMATS`].

mod folder;
mod idx;
pub(crate) mod npz;
mod stored;

use std::path::Path;

pub(crate) use stored::{Part, Stored};

use crate::error::in_file;
use crate::io::content;
use crate::{Error, ErrorKind, Result, Split};

/// In the order they are asked.
const FORMATS: &[&dyn Format] = &[&idx::Idx, &npz::Npz];

/// One way to keep labelled images in a file or folder.
pub(crate) trait Format {
    /// How the format is listed when a path holds none.
    fn description(&self) -> &'static str;

    /// Whether `path` is meant to be in this format. A damaged file counts, so that its fault is reported.
    fn recognises(&self, path: &Path) -> Result<bool>;

    /// Whether `split` selects samples of its own. Reads no values.
    fn has_split(&self, path: &Path, split: Split) -> Result<bool>;

    /// Reads `split`, or everything if the data has no splits.
    fn read(&self, path: &Path, split: Split) -> Result<Stored>;
}

/// The format of what is at `path`.
pub(crate) fn detect(path: &Path) -> Result<&'static dyn Format> {
    for &format in FORMATS {
        if format.recognises(path)? {
            return Ok(format);
        }
    }
    in_file(path, || {
        if path.is_file()
            && let Some(cause) = content::stand_in(&content::peek(path)?)
        {
            return Err(Error::invalid_data(cause));
        }
        let known: Vec<_> = FORMATS.iter().map(|format| format.description()).collect();
        let cause =
            format!("holds no dataset in a known format; the formats read are {}", known.join(" and "));
        Err(Error::new(ErrorKind::Unsupported, cause))
    })
}
