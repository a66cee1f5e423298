//! Which file a path leads to.

use std::path::Path;

/// Equal for all names of one file or folder: links of both kinds, mounts, and spellings in another case.
#[cfg(unix)]
#[derive(Clone, PartialEq, Eq, Debug)]
pub(crate) struct Identity {
    device: u64,
    inode: u64,
}

#[cfg(not(unix))]
#[derive(Clone, PartialEq, Eq, Debug)]
pub(crate) struct Identity(std::path::PathBuf);

impl Identity {
    /// `None` if nothing is there.
    #[cfg(unix)]
    pub(crate) fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|metadata| Self { device: metadata.dev(), inode: metadata.ino() })
    }

    #[cfg(not(unix))]
    pub(crate) fn of(path: &Path) -> Option<Self> {
        path.canonicalize().ok().map(Self)
    }
}
