//! What to find out about an output before the work that makes it.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::destination::resolve;
use crate::identity::Identity;
use crate::{NewFile, printable};

/// Extensions that say nothing of a file's format.
const NEUTRAL: [&str; 9] = ["bak", "dat", "new", "old", "out", "part", "partial", "temp", "tmp"];

/// Refuses a name that claims another format than that of `extensions`, which have no dot, the usual one first.
///
/// A name claims nothing if it has no extension, one without letters, or one such as `.tmp`.
///
/// # Errors
/// [`ErrorKind::InvalidFilename`].
pub fn check_extension(path: impl AsRef<Path>, extensions: &[&str]) -> io::Result<()> {
    let claimed = path.as_ref().extension().unwrap_or_default().to_string_lossy();
    let is_true = extensions.iter().chain(&NEUTRAL).any(|own| claimed.eq_ignore_ascii_case(own));
    if is_true || !claimed.contains(char::is_alphabetic) {
        return Ok(());
    }
    let own = extensions.first().unwrap_or(&"");
    let fault = format!("the format written is .{own}, not .{}; end the name in .{own}", printable(claimed));
    Err(io::Error::new(ErrorKind::InvalidFilename, fault))
}

/// [`check_extension`] as a warning, for a library's writer: a program may rely on the names that it gives its files.
pub fn warn_of_extension(path: impl AsRef<Path>, extensions: &[&str]) {
    if let Err(error) = check_extension(&path, extensions) {
        log::warn!("{}: {error}", path.as_ref().display());
    }
}

/// Refuses an output that is one of `inputs`, under any name or through any link. Both may be folders.
///
/// # Errors
/// [`ErrorKind::ResourceBusy`].
pub fn check_apart(
    output: impl AsRef<Path>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> io::Result<()> {
    let Some(replaced) = resolve(output.as_ref()).ok().and_then(|path| Identity::of(&path)) else {
        return Ok(());
    };
    match inputs.into_iter().find(|input| Identity::of(input.as_ref()).as_ref() == Some(&replaced)) {
        Some(input) => {
            let input = printable(input.as_ref().display());
            let fault = format!("the output would replace the input {input}; choose another name");
            Err(io::Error::new(ErrorKind::ResourceBusy, fault))
        }
        None => Ok(()),
    }
}

/// Finds out whether a [`NewFile`] can be written at `path`, and leaves nothing behind.
///
/// # Errors
/// Those of [`NewFile::create`], and a disk that is full already.
pub fn check_writable(path: impl AsRef<Path>) -> io::Result<()> {
    NewFile::create(path)?.file().write_all(&[0])
}
