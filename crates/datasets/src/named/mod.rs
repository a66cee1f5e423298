//! Datasets by name: from the cache, from a copy on the machine, or downloaded, and always verified.

pub(crate) mod catalogue;
pub(crate) mod config;
pub(crate) mod digest;
mod places;
mod verify;

use std::path::{Path, PathBuf};

use catalogue::{Archive, Entry, Files, Published};
use fatwood_fetch::{Cached, Check, Fetcher, Request};
pub(crate) use places::{Places, default_data_dir};

use crate::error::in_file;
use crate::formats::{Content, Data, Part, Stored, cifar, emnist};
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
    fn used(&self) -> crate::formats::Files {
        Default::default()
    }

    fn has(&self, split: Split) -> Result<bool> {
        Ok(split != Split::Val)
    }

    fn read(&self, split: Split) -> Result<Content> {
        if !self.has(split)? {
            let cause = format_args!("has no {split} split, only train and test");
            return Err(Error::new(ErrorKind::NotFound, cause).at(self.entry.name));
        }
        match &self.entry.files {
            Files::Idx { classes, train, test } => {
                let part = |file| {
                    let (path, array) = self.obtain_idx(file)?;
                    Ok(Part { array, origin: path.display().to_string() })
                };
                let [images, labels] = if split == Split::Train { train } else { test };
                let classes = classes.iter().map(ToString::to_string).collect();
                Ok(Stored { images: part(images)?, labels: part(labels)?, classes }.into())
            }
            Files::Cifar(archive) => cifar::read_archive(&self.obtain_archive(archive)?, split),
            Files::Emnist(archive, set) => {
                Ok(emnist::read_archive(&self.obtain_archive(archive)?, set, split)?.into())
            }
        }
    }
}

impl Named<'_> {
    /// The verified files of both splits.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>> {
        match &self.entry.files {
            Files::Idx { train, test, .. } => {
                train.iter().chain(test).map(|file| Ok(self.obtain_idx(file)?.0)).collect()
            }
            Files::Cifar(archive) | Files::Emnist(archive, _) => Ok(vec![self.obtain_archive(archive)?]),
        }
    }

    /// A good copy of `file`, and the array in it. Reading is the check, so a good copy is inflated once.
    fn obtain_idx(&self, file: &'static Published) -> Result<(PathBuf, AnyArray)> {
        let names = file.spellings();
        if let Some(found) = self.find_copy(&names, |path| verify::read(path, file)) {
            return Ok(found);
        }
        let path = self.download(&names, idx_check(file)?, file.content_bytes + MAX_PACKING_BYTES)?;
        let array = in_file(&path, || verify::read(&path, file))?;
        Ok((path, array))
    }

    fn obtain_archive(&self, archive: &Archive) -> Result<PathBuf> {
        let names = [archive.name.to_owned()];
        match self.find_copy(&names, |path| verify::archive(path, archive)) {
            Some((path, ())) => Ok(path),
            None => {
                self.download(&names, Check::sha256(archive.sha256).map_err(download_error)?, archive.bytes)
            }
        }
    }

    /// The first copy on the machine that `verify` accepts.
    fn find_copy<T>(&self, names: &[String], verify: impl Fn(&Path) -> Result<T>) -> Option<(PathBuf, T)> {
        self.places.copies(names).filter(|path| path.is_file()).find_map(|path| {
            // Not a warning: the datasets share their file names, so this may be another's good file.
            let note =
                |error: &Error| log::info!("{} is not used for {}: {error}", path.display(), self.entry.name);
            let value = verify(&path).inspect_err(note).ok()?;
            Some((path, value))
        })
    }

    fn download(&self, names: &[String], check: Check, max_bytes: u64) -> Result<PathBuf> {
        let request = Request::new(self.places.cached(names)).check(check).max_bytes(max_bytes);
        self.fetcher
            .fetch(&self.places.addresses(names).fold(request, Request::source))
            .map_err(download_error)
    }
}

fn idx_check(file: &'static Published) -> Result<Check> {
    let archive = Check::sha256(file.archive_sha256).map_err(download_error)?;
    let content = Check::custom(|path| verify::read(path, file).map(drop).map_err(|error| error.to_string()));
    Ok(if file.content_sha256.is_some() { archive.or(content) } else { archive })
}

/// The folder of `entry` in `data_dir`, with a check for each of its files that is there.
pub(crate) fn cached(entry: &'static Entry, data_dir: &Path) -> Result<Cached> {
    let folder = data_dir.join(entry.folder);
    let mut checks = Vec::new();
    match &entry.files {
        Files::Idx { train, test, .. } => {
            for file in train.iter().chain(test) {
                let check = idx_check(file)?;
                checks.extend(file.spellings().iter().map(|name| (folder.join(name), check.clone())));
            }
        }
        Files::Cifar(archive) | Files::Emnist(archive, _) => {
            checks.push((folder.join(archive.name), Check::sha256(archive.sha256).map_err(download_error)?));
        }
    }
    checks.retain(|(file, _)| file.exists());
    let whole = Cached::new(format!("dataset:{}", entry.folder), folder);
    Ok(checks.into_iter().fold(whole, |whole, (file, check)| whole.check(file, check)))
}

fn download_error(error: fatwood_fetch::Error) -> Error {
    let kind = if error.kind() == fatwood_fetch::ErrorKind::Io { ErrorKind::Io } else { ErrorKind::Download };
    // With several sources, each has a line of its own under a heading.
    let message = error.to_string();
    let lines: Vec<_> = message.lines().map(str::trim).collect();
    Error::new(kind, lines.join("; ").replacen(":;", ":", 1))
}
