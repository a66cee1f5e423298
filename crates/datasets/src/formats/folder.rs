//! Choosing a split's file in a folder.

use std::path::{Path, PathBuf};

use super::{Reading, split_names};
use crate::error::in_file;
use crate::names::text_of;
use crate::{Error, ErrorKind, Reason, Result, Split};

/// The last part of `path`, as text.
pub(super) fn name_of(path: &Path) -> String {
    text_of(path.file_name().unwrap_or_default())
}

/// The entries of `folder` that are not litter, in name order.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    in_file(folder, || {
        let entries = folder.read_dir().map_err(Error::io)?.map(|entry| entry.map(|entry| entry.path()));
        let mut paths = entries.collect::<Result<Vec<_>, _>>().map_err(Error::io)?;
        paths.retain(|path| !path.file_name().is_some_and(fatwood_files::is_litter));
        paths.sort();
        Ok(paths)
    })
}

/// A folder's files of one format, each with the split that its name or subfolder mentions.
pub(super) struct Candidates {
    folder: PathBuf,
    files: Vec<Candidate>,
}

struct Candidate {
    path: PathBuf,
    /// Its own name, or its subfolder's if only that mentions a split.
    name: String,
    split: Option<Split>,
}

impl Candidates {
    /// Looks in `folder`, and if `select` finds nothing there, in its subfolders `train`, `val`, `test`, `raw`
    /// and in torchvision's `*/raw`. `select` gives the files of the format that are directly in a folder.
    pub(super) fn find(folder: &Path, select: fn(&Path) -> Result<Vec<PathBuf>>) -> Result<Self> {
        let candidate = |outer: Option<&String>, path: PathBuf| {
            let own = name_of(&path);
            let name = outer.filter(|_| split_names::mentioned_in(&own).is_none()).cloned().unwrap_or(own);
            Candidate { path, name, split: None }
        };
        let mut files: Vec<_> = select(folder)?.into_iter().map(|file| candidate(None, file)).collect();
        if files.is_empty() {
            for entry in list(folder)? {
                let is_split =
                    |name: &String| split_names::Mention::find(name).is_some_and(|it| it.rest.is_empty());
                let outer = Some(name_of(&entry)).filter(is_split);
                let inner = if outer.is_some() || entry.ends_with("raw") { entry } else { entry.join("raw") };
                if inner.is_dir() {
                    files.extend(select(&inner)?.into_iter().map(|file| candidate(outer.as_ref(), file)));
                }
            }
        }
        let mut candidates = Self { folder: folder.into(), files };
        candidates.assign_splits();
        Ok(candidates)
    }

    fn assign_splits(&mut self) {
        let splits = split_names::assign(&self.files.iter().map(|file| &file.name).collect::<Vec<_>>());
        self.files.iter_mut().zip(splits).for_each(|(file, split)| file.split = split);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(Option<Split>, &Path) -> bool) {
        let has_splits = self.has_splits();
        // A file that a surer name has beaten may get its split once that one is gone.
        self.files
            .retain(|file| keep(split_names::mentioned_in(&file.name).filter(|_| has_splits), &file.path));
        self.assign_splits();
    }

    /// Whether a file is named for `split`.
    pub(super) fn has(&self, split: Split) -> bool {
        self.files.iter().any(|file| file.split == Some(split))
    }

    fn has_splits(&self) -> bool {
        self.files.iter().any(|file| file.split.is_some())
    }

    /// The files that some split reads. `reading` is told of the others.
    pub(super) fn used(&self, reading: &Reading) -> Vec<PathBuf> {
        let has_splits = self.has_splits();
        let (used, others): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|file| file.split.is_some() == has_splits);
        others.iter().for_each(|file| reading.excuse(&file.path, Reason::UnknownSplit));
        used.iter().map(|file| file.path.clone()).collect()
    }

    /// The one file that is named for `split`, or the only file if none is named for any.
    pub(super) fn choose(&self, split: Split) -> Result<&Path> {
        let wanted = self.has_splits().then_some(split);
        let chosen: Vec<_> = self.files.iter().filter(|file| file.split == wanted).collect();
        let error = match chosen[..] {
            [file] => return Ok(&file.path),
            [] => Error::new(
                ErrorKind::NotFound,
                format_args!(
                    "has no {split} split, only {}",
                    self.names(self.files.iter().map(|file| &file.path))
                ),
            ),
            _ => Error::invalid_data(format_args!(
                "holds several datasets ({}); give the path of one",
                self.names(chosen.into_iter().map(|file| &file.path))
            )),
        };
        Err(error.at(self.folder.display()))
    }

    pub(super) fn names<'f>(&self, files: impl IntoIterator<Item = &'f PathBuf>) -> String {
        let relative = files.into_iter().map(|file| text_of(file.strip_prefix(&self.folder).unwrap_or(file)));
        relative.collect::<Vec<_>>().join(", ")
    }
}
