//! Replacing a folder of the cache, all or nothing.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Error, Result};
use crate::files;

/// A hidden folder beside one of the cache, in which one process at a time prepares the next copy.
pub(crate) struct Workspace {
    root: PathBuf,
    pub(super) archive: PathBuf,
    pub(crate) new: PathBuf,
    old: PathBuf,
    _lock: fatwood_fetch::Lock,
}

impl Workspace {
    pub(crate) fn claim(folder: &Path) -> Result<Self> {
        let _lock = files::lock(&files::companion(folder, "lock"))?;
        let root = files::companion(folder, "work");
        let [archive, new, old] = ["archive", "new", "old"].map(|name| root.join(name));
        // A process may have died between the two renames of `publish`, or while unpacking.
        if old.is_dir() && !folder.exists() {
            fs::rename(&old, folder).map_err(Error::io("restore", folder))?;
        }
        for leftover in [&new, &old].into_iter().filter(|path| path.exists()) {
            fs::remove_dir_all(leftover).map_err(Error::io("remove", leftover))?;
        }
        Ok(Self { root, archive, new, old, _lock })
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
        let _ = fs::remove_dir_all(&self.new);
        let _ = fs::remove_dir_all(&self.old);
        let _ = fs::remove_dir(&self.root);
    }
}
