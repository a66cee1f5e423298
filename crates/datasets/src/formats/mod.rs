//! Datasets at a path. A new format is a module that implements [`Data`], and a line in [`FORMATS`].

pub(crate) mod cifar;
#[cfg(feature = "images")]
mod class_folders;
mod class_names;
mod csv;
pub(crate) mod emnist;
mod folder;
mod idx;
pub(crate) mod npz;
#[cfg(feature = "parquet")]
mod parquet;
mod stored;

use std::path::Path;

pub(crate) use stored::{Part, Stored};

use crate::error::in_file;
use crate::io::content;
use crate::{Error, ErrorKind, Result, Split};

/// In the order they are asked.
const FORMATS: &[Format] = &[
    idx::FORMAT,
    npz::FORMAT,
    cifar::FORMAT,
    #[cfg(feature = "parquet")]
    parquet::FORMAT,
    csv::FORMAT,
    #[cfg(feature = "images")]
    class_folders::FORMAT,
];

/// One way to keep labelled images in a file or folder.
struct Format {
    /// How the format is listed when a path holds none.
    description: &'static str,
    /// The data, if the path is meant to be in this format. A damaged file counts, so that its fault is reported.
    open: fn(&Path) -> Result<Found>,
}

type Found = Option<Box<dyn Data>>;

/// A dataset that has been found, and not yet read.
pub(crate) trait Data {
    /// Whether `split` selects samples of its own. Reads no pixels.
    fn has(&self, split: Split) -> Result<bool>;

    /// Reads `split`, or everything if the data has no splits.
    fn read(&self, split: Split) -> Result<Content>;
}

/// One split.
pub(crate) enum Content {
    Arrays(Box<Stored>),
    /// Still to be decoded.
    #[cfg(feature = "images")]
    Pictures(crate::Collection),
}

impl From<Stored> for Content {
    fn from(stored: Stored) -> Self {
        Self::Arrays(stored.into())
    }
}

/// What is at `path`.
pub(crate) fn detect(path: &Path) -> Result<Box<dyn Data>> {
    for format in FORMATS {
        if let Some(data) = (format.open)(path)? {
            return Ok(data);
        }
    }
    in_file(path, || {
        if path.is_file()
            && let Some(cause) = content::stand_in(&content::peek(path)?)
        {
            return Err(Error::invalid_data(cause));
        }
        let known: Vec<_> = FORMATS.iter().map(|format| format.description).collect();
        let more = match (cfg!(feature = "images"), cfg!(feature = "parquet")) {
            (false, _) => ". Image files need the feature `images`, and Parquet the feature `parquet`",
            (true, false) => ". Parquet needs the feature `parquet`",
            (true, true) => "",
        };
        let cause =
            format!("holds no dataset in a known format; the formats read are {}{more}", known.join("; "));
        Err(Error::new(ErrorKind::Unsupported, cause))
    })
}
