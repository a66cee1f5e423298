//! Choosing a split's file in a folder.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::error::in_file;
use crate::{Error, ErrorKind, Result, Split};

/// The last part of `path`, as text.
pub(super) fn name_of(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The entries of `folder` that are not hidden, in name order.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    in_file(folder, || {
        let entries = folder.read_dir().map_err(Error::io)?.map(|entry| entry.map(|entry| entry.path()));
        let mut paths = entries.collect::<Result<Vec<_>, _>>().map_err(Error::io)?;
        paths.retain(|path| !name_of(path).starts_with('.'));
        paths.sort();
        Ok(paths)
    })
}

/// A folder's files of one format, each with the split that its name or subfolder mentions.
pub(super) struct Candidates {
    folder: PathBuf,
    files: Vec<(Option<Split>, PathBuf)>,
}

impl Candidates {
    /// Looks in `folder`, and if `select` finds nothing there, in its subfolders `train`, `val`, `test`, `raw`
    /// and in torchvision's `*/raw`. `select` gives the files of the format that are directly in a folder.
    pub(super) fn find(folder: &Path, select: fn(&Path) -> Result<Vec<PathBuf>>) -> Result<Self> {
        let tagged =
            |outer: Option<Split>, file: PathBuf| (Split::mentioned_in(&name_of(&file)).or(outer), file);
        let mut files: Vec<_> = select(folder)?.into_iter().map(|file| tagged(None, file)).collect();
        if files.is_empty() {
            for entry in list(folder)? {
                let split = name_of(&entry).parse().ok();
                let inner = if split.is_some() || entry.ends_with("raw") { entry } else { entry.join("raw") };
                if inner.is_dir() {
                    files.extend(select(&inner)?.into_iter().map(|file| tagged(split, file)));
                }
            }
        }
        Ok(Self { folder: folder.into(), files })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(Option<Split>, &Path) -> bool) {
        self.files.retain(|(split, file)| keep(*split, file));
    }

    pub(super) fn all_names(&self) -> String {
        self.names(self.files.iter())
    }

    /// Whether a file is named for `split`.
    pub(super) fn has(&self, split: Split) -> bool {
        self.files.iter().any(|(own, _)| *own == Some(split))
    }

    /// The one file that is named for `split`, or the only file if none is named for any.
    pub(super) fn choose(&self, split: Split) -> Result<&Path> {
        let wanted = self.files.iter().any(|(own, _)| own.is_some()).then_some(split);
        let chosen: Vec<_> = self.files.iter().filter(|(own, _)| *own == wanted).collect();
        let error = match chosen[..] {
            [(_, file)] => return Ok(file),
            [] => Error::new(
                ErrorKind::NotFound,
                format_args!("has no {split} split, only {}", self.all_names()),
            ),
            _ => Error::invalid_data(format_args!(
                "holds several datasets ({}); give the path of one",
                self.names(chosen.into_iter())
            )),
        };
        Err(error.at(self.folder.display()))
    }

    fn names<'f>(&self, files: impl Iterator<Item = &'f (Option<Split>, PathBuf)>) -> String {
        let relative =
            files.map(|(_, file)| file.strip_prefix(&self.folder).unwrap_or(file).to_string_lossy());
        relative.collect::<Vec<_>>().join(", ")
    }
}
