//! The pictures and clips under a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fatwood_files::is_litter;
use walkdir::{DirEntry, WalkDir};

use crate::account::census::is_sample_path;
use crate::formats::folder::name_of;
use crate::names::composed;
use crate::{Error, ErrorKind, Result};

/// In code-point order.
#[derive(Default)]
pub(super) struct Tree {
    pub(super) path: PathBuf,
    pub(super) files: Vec<PathBuf>,
    /// Those with a picture or a clip somewhere below.
    pub(super) folders: Vec<Tree>,
    /// Those that hold other things alone.
    pub(super) barren: Vec<PathBuf>,
    has_entries: bool,
}

impl Tree {
    pub(super) fn walk(root: &Path) -> Result<Self> {
        let is_wanted = |entry: &DirEntry| entry.depth() == 0 || !is_litter(entry.file_name());
        // The folders that are open, outermost first.
        let mut open: Vec<Self> = Vec::new();
        let close_to = |open: &mut Vec<Self>, depth: usize| {
            while open.len() > depth.max(1) {
                let folder = open.pop().expect("there are several");
                let parent = open.last_mut().expect("the root stays open");
                if !folder.files.is_empty() || !folder.folders.is_empty() {
                    parent.folders.push(folder);
                } else if folder.has_entries {
                    parent.barren.push(folder.path);
                }
            }
        };
        for entry in
            WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
        {
            let (depth, is_dir, path) = match entry {
                Ok(entry) => (entry.depth(), entry.file_type().is_dir(), entry.into_path()),
                Err(error) => match error.path() {
                    // A dangling link stays, so that the missing picture is reported with the other bad files.
                    Some(path) if path.is_symlink() && !path.exists() => (error.depth(), false, path.into()),
                    _ => return Err(Error::new(ErrorKind::Io, error)),
                },
            };
            close_to(&mut open, depth);
            if let Some(parent) = open.last_mut() {
                parent.has_entries = true;
            }
            if is_dir {
                open.push(Self { path, ..Self::default() });
            } else if is_sample_path(&path) && !path.file_name().is_some_and(is_litter) {
                open.last_mut().expect("the root comes first").files.push(path);
            }
        }
        close_to(&mut open, 1);
        Ok(open.pop().unwrap_or_default())
    }

    pub(super) fn name(&self) -> String {
        name_of(&self.path)
    }

    fn len(&self) -> usize {
        self.files.len() + self.folders.iter().map(Self::len).sum::<usize>()
    }

    /// Whether this could hold classes, and not be one.
    pub(super) fn has_classes(&self) -> bool {
        self.files.len() * 2 < self.len()
    }

    /// The names of the subfolders that both have, if those hold most of their pictures.
    pub(super) fn shared_classes(&self, other: &Self) -> Vec<String> {
        if !self.has_classes() || !other.has_classes() {
            return Vec::new();
        }
        let key = |folder: &Self| composed(&folder.name()).to_lowercase();
        let theirs: BTreeSet<_> = other.folders.iter().map(key).collect();
        self.folders.iter().filter(|folder| theirs.contains(&key(folder))).map(Self::name).collect()
    }

    /// Adds the files at any depth.
    pub(super) fn gather<'a>(&'a self, files: &mut Vec<&'a Path>) {
        files.extend(self.files.iter().map(PathBuf::as_path));
        self.folders.iter().for_each(|folder| folder.gather(files));
    }
}
