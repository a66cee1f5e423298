//! Datasets at a path. A new format is a module that implements [`Data`], and a line in [`FORMATS`].

mod array_names;
#[cfg(feature = "images")]
mod boxes;
pub(crate) mod cifar;
#[cfg(feature = "images")]
mod class_folders;
mod class_names;
mod csv;
pub(crate) mod emnist;
mod folder;
mod idx;
#[cfg(feature = "images")]
mod label_sets;
pub(crate) mod npz;
#[cfg(feature = "parquet")]
mod parquet;
mod split_names;
mod stored;

use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use self::stored::{Part, Stored};
pub(crate) use crate::account::census::Files;
use crate::error::in_file;
use crate::io::content;
pub(crate) use crate::reading::Reading;
use crate::{Error, ErrorKind, Result, Split};

/// In the order they are asked.
const FORMATS: &[Format] = &[
    idx::FORMAT,
    npz::FORMAT,
    cifar::FORMAT,
    #[cfg(feature = "parquet")]
    parquet::FORMAT,
    #[cfg(feature = "images")]
    boxes::FORMAT,
    csv::FORMAT,
    #[cfg(feature = "images")]
    class_folders::FORMAT,
];

/// One way to keep labelled images in a file or folder.
struct Format {
    /// How the format is listed when a path holds none.
    description: &'static str,
    /// Whether the caller may name the column of labels.
    has_columns: bool,
    /// The data, if the path is meant to be in this format. A damaged file counts, so that its fault is reported.
    open: fn(&Path, &Rc<Reading>) -> Result<Found>,
}

type Found = Option<Box<dyn Data>>;

/// A dataset that has been found, and not yet read.
pub(crate) trait Data {
    /// Whether `split` selects samples of its own. Reads no pixels.
    fn has(&self, split: Split) -> Result<bool>;

    /// Reads `split`, or everything if the data has no splits.
    fn read(&self, split: Split) -> Result<Content>;

    /// The files that all splits read, so that any others can be counted.
    fn used(&self) -> Files;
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

/// Beside class folders, a file of another format may be a stray one.
fn has_class_folders(_folder: &Path) -> bool {
    #[cfg(feature = "images")]
    return class_folders::are_in(_folder);
    #[cfg(not(feature = "images"))]
    false
}

/// The first file under `path`, as an example of what it holds.
fn first_file(path: &Path) -> Option<PathBuf> {
    let inner = |folder: &PathBuf| {
        let entries = folder::list(folder).ok()?;
        entries.iter().find(|entry| entry.is_dir()).or(entries.first()).cloned()
    };
    std::iter::successors(Some(path.to_owned()), inner).take(5).skip(1).find(|entry| entry.is_file())
}

/// What is at `path`.
pub(crate) fn detect(path: &Path, reading: &Rc<Reading>) -> Result<Box<dyn Data>> {
    for format in FORMATS.iter().filter(|format| format.has_columns || reading.label_column.is_none()) {
        if let Some(data) = (format.open)(path, reading)? {
            return Ok(data);
        }
    }
    reading.require_no_column(path)?;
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
        let example = first_file(path).map(|file| format!(", only files such as {}", file.display()));
        let example = example.unwrap_or_default();
        let cause = format!(
            "holds no dataset in a known format{example}; the formats read are {}{more}",
            known.join("; ")
        );
        Err(Error::new(ErrorKind::Unsupported, cause))
    })
}
