//! Replacing a folder of the cache, all or nothing.

use std::path::{Path, PathBuf};
use std::{fs, io};

use fatwood_files::NewFolder;

use crate::error::{Error, Result};
use crate::files;

/// A hidden folder beside one of the cache, in which one process at a time prepares the next copy.
pub(crate) struct Workspace {
    root: PathBuf,
    pub(super) archive: PathBuf,
    /// What GitHub's API last said.
    pub(super) answer: PathBuf,
    pub(crate) new: PathBuf,
    old: PathBuf,
    /// Holds `new`, so that a signal takes a half-made copy away. `None` only while this is dropped.
    scratch: Option<NewFolder>,
    _lock: fatwood_fetch::Lock,
}

impl Workspace {
    pub(crate) fn claim(folder: &Path) -> Result<Self> {
        let _lock = files::lock(&files::companion(folder, "lock"))?;
        let root = files::companion(folder, "work");
        let [archive, answer, old] = ["archive", "answer", "old"].map(|name| root.join(name));
        // A process may have died between the two renames of `publish`, or while unpacking.
        if old.is_dir() && !folder.exists() {
            fs::rename(&old, folder).map_err(Error::io("restore", folder))?;
        }
        fs::create_dir_all(&root).map_err(Error::io("create", &root))?;
        let entries = fs::read_dir(&root).map_err(Error::io("read", &root))?;
        for leftover in entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()) {
            fs::remove_dir_all(&leftover).map_err(Error::io("remove", &leftover))?;
        }
        let scratch = NewFolder::create(&root).map_err(Error::io("write to", &root))?;
        let new = scratch.path().join("new");
        Ok(Self { root, archive, answer, new, old, scratch: Some(scratch), _lock })
    }

    /// Puts the new copy in place, in one step where the system can.
    pub(crate) fn publish(&self, folder: &Path) -> io::Result<()> {
        if !folder.exists() {
            return fs::rename(&self.new, folder);
        }
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if renameat_with(CWD, &self.new, CWD, folder, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
        }
        fs::rename(folder, &self.old)?;
        fs::rename(&self.new, folder).inspect_err(|_| drop(fs::rename(&self.old, folder)))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // The next `claim` clears what these miss. The root stays if it holds a download that can be resumed.
        let _ = fs::remove_file(&self.archive);
        let _ = fs::remove_file(&self.answer);
        self.scratch = None;
        let _ = fs::remove_dir_all(&self.old);
        let _ = fs::remove_dir(&self.root);
    }
}
