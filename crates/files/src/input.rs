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

/// Reads all of a file that [`open`] takes.
///
/// # Errors
/// Also [`ErrorKind::FileTooLarge`] past `max_bytes`, and [`ErrorKind::OutOfMemory`].
pub fn read(path: impl AsRef<Path>, max_bytes: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::new(ErrorKind::FileTooLarge, format!("the file is over {max_bytes} bytes"));
    let file = open(path)?;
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
