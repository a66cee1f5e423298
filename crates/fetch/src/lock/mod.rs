//! One writer per cached file, across threads and processes.

mod lease;

use std::fs::{File, TryLockError};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

use self::lease::Lease;

/// An exclusive lock across threads and processes, for work around a download such as unpacking it.
///
/// It is held until dropped. The system releases it if the process dies, so it cannot go stale. On a file system
/// without locks it is a file that the holder keeps renewing, which others take over after 8 s without a renewal.
#[derive(Debug)]
#[must_use]
pub struct Lock {
    path: PathBuf,
    _file: File,
    /// Stands in for the lock on the file. A panic cannot leave it half changed, as it is only read and dropped.
    lease: AssertUnwindSafe<Option<Lease>>,
}

impl Lock {
    /// Creates and locks the file at `path`, waiting for as long as someone else holds it.
    ///
    /// # Errors
    /// If the file cannot be created.
    pub fn acquire(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::Error(error)) => {
                    log::debug!("cannot lock {}, so a lease is taken: {error}", path.display());
                    let lease = Lease::acquire(path, lease::TERM)?;
                    return Ok(Self { path: path.into(), _file: file, lease: AssertUnwindSafe(Some(lease)) });
                }
                Err(TryLockError::WouldBlock) => {
                    announce_wait(path);
                    match file.lock() {
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                        outcome => outcome?,
                    }
                }
            }
            // The last holder removed its file, and a lock on that one keeps no newcomer out.
            if is_at(&file, path)? {
                return Ok(Self { path: path.into(), _file: file, lease: AssertUnwindSafe(None) });
            }
        }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.lease.as_ref().is_none_or(Lease::is_held)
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

fn announce_wait(lock: &Path) {
    log::info!("waiting for another download, which holds {}", lock.display());
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle)
}

#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;

    let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
    match file.metadata().and_then(|held| Ok(identity(held) == identity(path.metadata()?))) {
        Err(error) if is_gone(&error) => Ok(false),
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
        let folder = tempfile::tempdir().unwrap();
        let held = AtomicBool::new(false);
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
