//! Datasets by name: from the cache, from a copy on the machine, or downloaded, and always verified.

pub(crate) mod catalogue;
pub(crate) mod config;
mod digest;
mod places;
mod verify;

use std::path::PathBuf;

use catalogue::{Entry, Published};
use fatwood_fetch::{Check, Fetcher, Request};
pub(crate) use places::{Places, default_data_dir};

use crate::error::in_file;
use crate::formats::{Content, Data, Part, Stored};
use crate::{AnyArray, Error, ErrorKind, Result, Split};

/// More than any packing adds to a file's content.
const MAX_PACKING_BYTES: u64 = 1 << 20;

/// A dataset of the catalogue, with the means to get it.
pub(crate) struct Named<'a> {
    pub(crate) entry: &'static Entry,
    pub(crate) places: Places,
    pub(crate) fetcher: &'a Fetcher,
}

impl Data for Named<'_> {
    fn has(&self, split: Split) -> Result<bool> {
        Ok(split != Split::Val)
    }

    fn read(&self, split: Split) -> Result<Content> {
        if !self.has(split)? {
            let cause = format_args!("has no {split} split, only train and test");
            return Err(Error::new(ErrorKind::NotFound, cause).at(self.entry.name));
        }
        let part = |file| {
            let (path, array) = self.obtain(file)?;
            Ok(Part { array, origin: path.display().to_string() })
        };
        let [images, labels] = self.entry.files(split);
        let classes = self.entry.classes.iter().map(ToString::to_string).collect();
        Ok(Stored { images: part(images)?, labels: part(labels)?, classes }.into())
    }
}

impl Named<'_> {
    /// The verified files of both splits.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>> {
        let files = [Split::Train, Split::Test].into_iter().flat_map(|split| self.entry.files(split));
        files.map(|file| Ok(self.obtain(file)?.0)).collect()
    }

    /// A good copy of `file`, and the array in it. Reading is the check, so a good copy is inflated once.
    fn obtain(&self, file: &'static Published) -> Result<(PathBuf, AnyArray)> {
        for path in self.places.copies(file).filter(|path| path.is_file()) {
            match verify::read(&path, file) {
                Ok(array) => return Ok((path, array)),
                // Not a warning: the datasets share their file names, so this may be another's good file.
                Err(error) => log::info!("{} is not used for {}: {error}", path.display(), self.entry.name),
            }
        }
        let path = self.download(file).map_err(download_error)?;
        let array = in_file(&path, || verify::read(&path, file))?;
        Ok((path, array))
    }

    fn download(&self, file: &'static Published) -> Result<PathBuf, fatwood_fetch::Error> {
        let mut check = Check::sha256(file.archive_sha256)?;
        if file.content_sha256.is_some() {
            check =
                check.or(Check::custom(|path| verify::read(path, file).map(drop).map_err(|e| e.to_string())));
        }
        let request = Request::new(self.places.cached(file))
            .check(check)
            .max_bytes(file.content_bytes + MAX_PACKING_BYTES);
        self.fetcher.fetch(&self.places.addresses(file).fold(request, Request::source))
    }
}

fn download_error(error: fatwood_fetch::Error) -> Error {
    let kind = if error.kind() == fatwood_fetch::ErrorKind::Io { ErrorKind::Io } else { ErrorKind::Download };
    // With several sources, each has a line of its own under a heading.
    let message = error.to_string();
    let lines: Vec<_> = message.lines().map(str::trim).collect();
    Error::new(kind, lines.join("; ").replacen(":;", ":", 1))
}
