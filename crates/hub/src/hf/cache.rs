//! One model's folder, in the layout of `huggingface_hub`.
//!
//! ```text
//! refs/REVISION           the commit that a branch or tag stood for
//! blobs/ETAG              contents
//! snapshots/COMMIT/FILE   a link to a blob
//! .no_exist/COMMIT/FILE   empty: the commit has no such file
//! ```

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::spec::is_commit;
use crate::error::Result;
use crate::files;

#[derive(Clone, Debug)]
pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    /// A damaged record counts as none, and is replaced after the next request.
    pub(super) fn commit(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.into());
        }
        let text = fs::read_to_string(self.0.join("refs").join(revision)).ok()?;
        is_commit(text.trim()).then(|| text.trim().into())
    }

    pub(super) fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        files::write(&self.0.join("refs").join(revision), commit)
    }

    pub(super) fn blob(&self, etag: &str) -> PathBuf {
        self.0.join("blobs").join(etag)
    }

    /// The file's path, if it is there. Its content was checked when it was downloaded.
    pub(super) fn file(&self, commit: &str, name: &str) -> Option<PathBuf> {
        Some(self.path("snapshots", commit, name)).filter(|path| path.is_file())
    }

    /// The names at the top of a commit's snapshot.
    pub(super) fn names(&self, commit: &str) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(self.0.join("snapshots").join(commit)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    }

    /// Makes the blob `etag` the content of a file, and returns the file's path.
    pub(super) fn link(&self, commit: &str, name: &str, etag: &str) -> Result<PathBuf> {
        let path = self.path("snapshots", commit, name);
        // Relative, so that the cache can be moved.
        let target = format!("{}../blobs/{etag}", "../".repeat(name.split('/').count()));
        files::replace(&path, |link| {
            symlink(&target, link)
                .or_else(|_| fs::hard_link(self.blob(etag), link))
                .or_else(|_| fs::copy(self.blob(etag), link).map(drop))
        })?;
        // There usually is none, and the file would overrule it anyway.
        let _ = fs::remove_file(self.path(".no_exist", commit, name));
        Ok(path)
    }

    pub(super) fn is_absent(&self, commit: &str, name: &str) -> bool {
        self.path(".no_exist", commit, name).is_file()
    }

    /// The record only saves a request, so a read-only cache may do without it.
    pub(super) fn set_absent(&self, commit: &str, name: &str) {
        if let Err(error) = files::write(&self.path(".no_exist", commit, name), "") {
            log::debug!("{error}");
        }
    }

    fn path(&self, area: &str, commit: &str, name: &str) -> PathBuf {
        self.0.join(area).join(commit).join(name)
    }
}

#[cfg(unix)]
fn symlink(target: &str, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Elsewhere symbolic links need privileges.
#[cfg(not(unix))]
fn symlink(_: &str, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
