//! Keeps an output from replacing an input that nobody named: a picture in a list, a shard, a file of class names.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::destination::resolve;
use crate::identity::Identity;

static RESERVED: Mutex<Vec<Reserved>> = Mutex::new(Vec::new());

struct Reserved {
    file: Identity,
    was_wanted: bool,
}

/// An existing file that is about to be replaced, and so must not be read.
///
/// While this lives, [`open`](crate::open) refuses the file under any name. Once it has had to, a
/// [`NewFile`](crate::NewFile) refuses to replace it, even if the reader passed over the error. That holds for all
/// threads, so this is for a program that does one job, and not for a library.
#[derive(Debug)]
#[must_use = "the file is reserved only until this is dropped"]
pub struct Reservation(Option<Identity>);

impl Reservation {
    /// Reserves the file at `output`, if there is one.
    pub fn new(output: impl AsRef<Path>) -> Self {
        let file = resolve(output.as_ref()).ok().and_then(|path| Identity::of(&path));
        reserved().extend(file.clone().map(|file| Reserved { file, was_wanted: false }));
        Self(file)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut all = reserved();
        if let Some(at) = all.iter().position(|reserved| Some(&reserved.file) == self.0.as_ref()) {
            all.remove(at);
        }
    }
}

fn reserved() -> MutexGuard<'static, Vec<Reserved>> {
    RESERVED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `path` is reserved, and `test` holds for it.
fn any(path: &Path, test: impl FnMut(&mut Reserved) -> bool) -> bool {
    if reserved().is_empty() {
        return false;
    }
    let file = Identity::of(path);
    reserved().iter_mut().filter(|reserved| Some(&reserved.file) == file.as_ref()).any(test)
}

pub(crate) fn check_read(path: &Path) -> io::Result<()> {
    let refused = any(path, |reserved| {
        reserved.was_wanted = true;
        true
    });
    if refused { Err(is_both()) } else { Ok(()) }
}

pub(crate) fn check_replace(path: &Path) -> io::Result<()> {
    if any(path, |reserved| reserved.was_wanted) { Err(is_both()) } else { Ok(()) }
}

fn is_both() -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, "it is both an input and the output; choose another output")
}
