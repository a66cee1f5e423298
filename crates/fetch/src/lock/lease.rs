//! A lock for file systems that have none: a file that only one can create, and that its holder keeps changing.
//!
//! A file that stops changing was left by a process that died. Each waiter judges that by its own clock, since those
//! of a cluster's machines may differ.

use std::collections::hash_map::RandomState;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long a lease outlasts its last renewal.
pub(super) const TERM: Duration = Duration::from_secs(8);
const RENEWALS_PER_TERM: u32 = 8;
const LOOKS_PER_TERM: u32 = 40;

#[derive(Debug)]
pub(super) struct Lease {
    path: PathBuf,
    /// What the file starts with while it is ours.
    holder: String,
    /// The thread ends when the sender is dropped.
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// Takes the lease `LOCK.lease`, waiting for as long as someone else renews it.
    pub(super) fn acquire(lock: &Path, term: Duration) -> io::Result<Self> {
        let path = lock.with_added_extension("lease");
        let mut watch = Watch { path: &path, last_change: None };
        loop {
            match File::create_new(&path) {
                Ok(file) => return Self::hold(path.clone(), file, term),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => watch.look(term)?,
                Err(error) => return Err(error),
            }
            thread::sleep(term / LOOKS_PER_TERM);
        }
    }

    fn hold(path: PathBuf, mut file: File, term: Duration) -> io::Result<Self> {
        let holder = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        let mut lease = Self { path, holder: holder.clone(), renewer: None };
        let mut renewals = 0u64;
        let mut renew = move || {
            renewals += 1;
            file.rewind()?;
            file.write_all(format!("{holder} {renewals}\n").as_bytes())?;
            // Other machines see only what has left this one.
            file.sync_data()
        };
        renew()?;
        let (sender, released) = mpsc::channel();
        let renewer = thread::Builder::new().name("fatwood-lease".into()).spawn(move || {
            while released.recv_timeout(term / RENEWALS_PER_TERM) == Err(RecvTimeoutError::Timeout) {
                // If this keeps failing the lease is lost, which `is_held` tells.
                let _ = renew();
            }
        })?;
        lease.renewer = Some((sender, renewer));
        Ok(lease)
    }

    /// A process that was suspended for longer than the term may have lost it.
    pub(super) fn is_held(&self) -> bool {
        fs::read(&self.path).is_ok_and(|content| content.starts_with(self.holder.as_bytes()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((sender, renewer)) = self.renewer.take() {
            drop(sender);
            let _ = renewer.join();
        }
        if self.is_held() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// What a waiter has seen of someone else's lease.
struct Watch<'a> {
    path: &'a Path,
    last_change: Option<(Vec<u8>, Instant)>,
}

impl Watch<'_> {
    /// Removes the lease if it has run out.
    fn look(&mut self, term: Duration) -> io::Result<()> {
        let Some(content) = unless_gone(fs::read(self.path))? else { return Ok(()) };
        let unchanged_for = match &self.last_change {
            Some((seen, since)) if *seen == content => since.elapsed(),
            earlier => {
                if earlier.is_none() {
                    super::announce_wait(self.path);
                }
                self.last_change = Some((content, Instant::now()));
                return Ok(());
            }
        };
        if unchanged_for < term {
            return Ok(());
        }
        // One waiter at a time, or a slow one would remove the lease that a quick one has taken meanwhile.
        let turn = self.path.with_added_extension("ending");
        match File::create_new(&turn) {
            Ok(_) if unless_gone(fs::read(self.path))?.as_ref() == Some(&content) => {
                unless_gone(fs::remove_file(self.path))?;
            }
            Ok(_) => {}
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            Err(_) if unchanged_for < 2 * term => return Ok(()),
            // Whoever had the turn died too.
            Err(_) => self.last_change = Some((content, Instant::now())),
        }
        unless_gone(fs::remove_file(&turn)).map(drop)
    }
}

fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if super::is_gone(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    const SHORT: Duration = Duration::from_millis(800);

    #[test]
    fn a_dead_holder_is_replaced_by_one_waiter_at_a_time_and_a_slow_one_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let held = AtomicBool::new(false);
        for leftover in ["lock.lease", "lock.lease.ending"] {
            fs::write(folder.path().join(leftover), "dead").unwrap();
        }
        thread::scope(|scope| {
            for work in [2 * SHORT, SHORT / 20, SHORT / 20, SHORT / 20] {
                let lock = folder.path().join("lock");
                let held = &held;
                scope.spawn(move || {
                    let lease = Lease::acquire(&lock, SHORT).unwrap();
                    assert!(!held.swap(true, SeqCst));
                    thread::sleep(work);
                    assert!(lease.is_held());
                    held.store(false, SeqCst);
                });
            }
        });
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }

    #[test]
    fn a_suspended_holder_notices_its_loss_and_leaves_the_next_alone() {
        let folder = tempfile::tempdir().unwrap();
        let lock = folder.path().join("lock");
        let suspended = Lease::acquire(&lock, Duration::from_secs(3600)).unwrap();
        let next = Lease::acquire(&lock, SHORT).unwrap();
        assert!(!suspended.is_held());
        drop(suspended);
        assert!(next.is_held());
    }
}
