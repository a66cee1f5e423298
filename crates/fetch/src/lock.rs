//! One writer per cached file, across threads and processes.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

/// An exclusive lock across threads and processes, for work around a download such as unpacking it.
///
/// It is held until dropped. The system releases it if the process dies, so it cannot go stale.
#[derive(Debug)]
#[must_use]
pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// Creates and locks the file at `path`, waiting for as long as someone else holds it.
    ///
    /// # Errors
    /// If the file cannot be created, or its file system has no locks.
    pub fn acquire(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => {
                    log::info!("waiting for another download, which holds {}", path.display());
                    match file.lock() {
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                        outcome => outcome?,
                    }
                }
            }
            // The last holder removed its file, and a lock on that one keeps no newcomer out.
            if is_at(&file, path)? {
                return Ok(Self { path: path.into(), _file: file });
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Removed while still held, and only where `is_at` can tell. A leftover does no harm.
        if cfg!(unix) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;

    let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
    match file.metadata().and_then(|held| Ok(identity(held) == identity(path.metadata()?))) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) =>
        {
            Ok(false)
        }
        outcome => outcome,
    }
}

#[cfg(not(unix))]
fn is_at(_: &File, _: &Path) -> io::Result<bool> {
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn holders_never_overlap_although_each_removes_the_file() {
        let (folder, held) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..100 {
                        let _lock = Lock::acquire(folder.path().join("lock")).unwrap();
                        assert!(!held.swap(true, SeqCst));
                        std::thread::yield_now();
                        held.store(false, SeqCst);
                    }
                });
            }
        });
    }
}
