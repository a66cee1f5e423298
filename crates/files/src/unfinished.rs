//! The hidden files and folders that are being filled, so that a signal can take them away.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

const PREFIX: &str = ".fatwood-";
const SUFFIX: &str = ".part";

/// Held while one is made, finished or removed, so that [`discard_unfinished`] never comes in between.
static UNFINISHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// A hidden file, link or folder, which is removed when this is dropped.
#[derive(Debug)]
pub(crate) struct Unfinished(PathBuf);

impl Unfinished {
    /// Has `make` create something at a new hidden name in `folder`.
    pub(crate) fn make<T>(folder: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(Self, T)> {
        let mut all = all();
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).suffix(SUFFIX).disable_cleanup(true);
        let (made, path) = builder.make_in(folder, make)?.into_parts();
        all.insert(path.to_path_buf());
        Ok((Self(path.to_path_buf()), made))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Runs the renames that put the output in place, all before a signal or none. What they leave is removed.
    pub(crate) fn finish(self, rename: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let _all = all();
        rename(&self.0)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut all = all();
        remove(&self.0);
        all.remove(&self.0);
    }
}

fn all() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(path: &Path) {
    if fs::remove_file(path).is_ok() || !path.is_dir() {
        return;
    }
    // Other threads may be adding files. Under another name they no longer find the folder.
    let aside = path.with_extension(format!("gone{SUFFIX}"));
    let path = if fs::rename(path, &aside).is_ok() { &aside } else { path };
    // A file whose creation had begun can still arrive.
    _ = fs::remove_dir_all(path).or_else(|_| fs::remove_dir_all(path));
}

/// Removes every output of this process that is not yet committed. It is for a program that a signal is about to end.
///
/// Call it from a thread, not from a signal handler, and then end the process: any thread that starts, commits or drops
/// an output afterwards waits for ever.
pub fn discard_unfinished() {
    let all = all();
    all.iter().for_each(|path| remove(path));
    std::mem::forget(all);
}

/// Whether a folder's entry has the name of an output that is being written, or was when its process was killed.
pub fn is_unfinished(name: impl AsRef<OsStr>) -> bool {
    name.as_ref().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
}
