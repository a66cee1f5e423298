//! Opening a file to read it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::reservation;

/// Opens a regular file, or a link to one.
///
/// # Errors
/// [`ErrorKind::IsADirectory`] for a folder, [`ErrorKind::Unsupported`] for a pipe, socket or device, and
/// [`ErrorKind::ResourceBusy`] for a [reserved](crate::Reservation) output.
pub fn open(path: impl AsRef<Path>) -> io::Result<File> {
    let path = path.as_ref();
    // Asked first, because opening a pipe waits for its other end.
    check_regular(&fs::metadata(path)?)?;
    reservation::check_read(path)?;
    File::open(path)
}

/// Reads all of a file that [`open`] takes, or of a pipe that a shell has passed as `/dev/stdin` or `<(command)`.
///
/// # Errors
/// Also [`ErrorKind::FileTooLarge`] past `max_bytes`, and [`ErrorKind::OutOfMemory`].
pub fn read(path: impl AsRef<Path>, max_bytes: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::new(ErrorKind::FileTooLarge, format!("the file is over {max_bytes} bytes"));
    let path = path.as_ref();
    let file = if is_passed_pipe(path) { File::open(path)? } else { open(path)? };
    let len = file.metadata()?.len();
    if len > max_bytes {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(len).unwrap_or(usize::MAX)).map_err(|_| no_memory(len))?;
    // The file may be growing, or lie about its length as those in /proc do.
    file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok(bytes) }
}

/// Unlike a pipe in a folder, one that the process holds already has had its other end.
#[cfg(unix)]
fn is_passed_pipe(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    let is_held = ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|held| path.starts_with(held));
    is_held && path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
}

#[cfg(not(unix))]
fn is_passed_pipe(_: &Path) -> bool {
    false
}

pub(crate) fn check_regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() {
        Ok(())
    } else if metadata.is_dir() {
        Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder, not a regular file"))
    } else {
        Err(io::Error::new(ErrorKind::Unsupported, "it is a pipe or device, not a regular file"))
    }
}

pub(crate) fn no_memory(bytes: u64) -> io::Error {
    io::Error::new(ErrorKind::OutOfMemory, format!("not enough memory for {bytes} bytes"))
}
