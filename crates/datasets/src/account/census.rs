//! Counting the files that a format has left unused.
//!
//! A format only says which files it reads. All others are found here, so no format can drop one in silence.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use fatwood_files::is_litter;

use super::{Account, Reason, Unit};
use crate::names::{folder_of, text_of};

/// The stems of the files that describe a dataset.
const PAPERS: [&str; 4] = ["readme", "license", "licence", "citation"];

/// The files of a dataset, in all its splits.
#[derive(Default)]
pub(crate) struct Files {
    pub(crate) used: Vec<PathBuf>,
    /// Why any other picture is left out. It is `None` if the samples are not files.
    pub(crate) other_pictures: Option<Reason>,
}

impl Files {
    /// For a dataset whose samples are inside these files.
    pub(crate) fn containers(used: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { used: used.into_iter().collect(), other_pictures: None }
    }
}

/// Whether the extension is a picture's or a clip's.
pub(crate) fn is_sample_path(_path: &Path) -> bool {
    #[cfg(feature = "images")]
    return fatwood_video_io::is_image_path(_path) || fatwood_video_io::is_video_path(_path);
    #[cfg(not(feature = "images"))]
    false
}

/// Gives one path for all the ways to write a file's folder.
#[derive(Default)]
pub(crate) struct Resolver(HashMap<PathBuf, PathBuf>);

impl Resolver {
    pub(crate) fn resolve(&mut self, file: &Path) -> PathBuf {
        let folder = folder_of(file);
        if !self.0.contains_key(folder) {
            self.0.insert(folder.into(), folder.canonicalize().unwrap_or_else(|_| folder.into()));
        }
        self.0[folder].join(file.file_name().unwrap_or_default())
    }
}

/// Counts all under `root` that is not among `files`. `excuses` give the reason for some files and folders.
///
/// If `root` is a list, the pictures beside those that it names are counted.
pub(crate) fn take(root: &Path, files: &Files, excuses: &[(PathBuf, Reason)], account: &mut Account) {
    let mut resolver = Resolver::default();
    let used: HashSet<_> = files.used.iter().map(|file| resolver.resolve(file)).collect();
    let folders: BTreeSet<_> = resolver.0.keys().cloned().collect();
    let mut census = Census { files, used, folders, excuses, account, seen: HashSet::new() };
    if root.is_dir() {
        census.count_tree(root);
    } else if let Some(reason) = files.other_pictures {
        census.count_neighbours(reason);
    }
}

struct Census<'a> {
    files: &'a Files,
    /// Resolved.
    used: HashSet<PathBuf>,
    /// Those that hold a used file.
    folders: BTreeSet<PathBuf>,
    excuses: &'a [(PathBuf, Reason)],
    account: &'a mut Account,
    /// Links may lead to a folder twice, or in a circle.
    seen: HashSet<PathBuf>,
}

struct Entry {
    path: PathBuf,
    is_folder: bool,
}

impl Census<'_> {
    fn count_tree(&mut self, root: &Path) {
        let mut pending = vec![root.to_owned()];
        while let Some(folder) = pending.pop() {
            let Ok(entries) = self.unused_in(&folder) else {
                self.account.skip(Reason::Unused, Unit::Folder, 1, text_of(&folder));
                continue;
            };
            if entries.is_empty() && folder.read_dir().is_ok_and(|mut all| all.next().is_none()) {
                self.account.skip(Reason::Empty, Unit::Folder, 1, text_of(&folder));
            }
            let start = pending.len();
            for Entry { path, is_folder } in entries {
                let unit = if is_folder { Unit::Folder } else { Unit::File };
                if path.file_name().is_some_and(is_litter) || (!is_folder && is_paper(&path)) {
                    self.account.skip(Reason::Litter, unit, 1, text_of(&path));
                } else if is_folder && self.is_entered(&path) {
                    pending.push(path);
                } else {
                    self.count(&path, unit);
                }
            }
            pending[start..].reverse();
        }
    }

    fn count_neighbours(&mut self, reason: Reason) {
        for folder in std::mem::take(&mut self.folders) {
            for Entry { path, is_folder } in self.unused_in(&folder).unwrap_or_default() {
                if !is_folder && is_sample_path(&path) && !path.file_name().is_some_and(is_litter) {
                    self.account.skip(reason, Unit::File, 1, text_of(&path));
                }
            }
        }
    }

    /// A folder beside a few arrays may hold other datasets of any size, so it counts as one.
    fn is_entered(&self, folder: &Path) -> bool {
        let mut known = self.folders.iter().chain(self.excuses.iter().map(|(excused, _)| excused));
        self.files.other_pictures.is_some() || known.any(|path| path.starts_with(folder))
    }

    fn count(&mut self, path: &Path, unit: Unit) {
        let excuse = self.excuses.iter().find(|(excused, _)| path.starts_with(excused));
        let reason = match (excuse, self.files.other_pictures) {
            (Some(&(_, reason)), _) => reason,
            (None, None) => Reason::Unused,
            (None, Some(reason)) if is_sample_path(path) => reason,
            (None, Some(_)) => {
                let extension = path.extension().map(|extension| text_of(extension).to_lowercase());
                return self.account.skip_format(extension, text_of(path));
            }
        };
        self.account.skip(reason, unit, 1, text_of(path));
    }

    /// In name order. A folder that was seen before has none.
    fn unused_in(&mut self, folder: &Path) -> io::Result<Vec<Entry>> {
        let resolved = folder.canonicalize()?;
        let mut entries = Vec::new();
        if !self.seen.insert(resolved.clone()) {
            return Ok(entries);
        }
        for entry in folder.read_dir()? {
            let entry = entry?;
            if !self.used.contains(&resolved.join(entry.file_name())) {
                let path = entry.path();
                entries.push(Entry { is_folder: path.is_dir(), path });
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }
}

fn is_paper(path: &Path) -> bool {
    let stem = path.file_prefix().unwrap_or_default();
    PAPERS.iter().any(|paper| stem.eq_ignore_ascii_case(paper)) && !is_sample_path(path)
}
