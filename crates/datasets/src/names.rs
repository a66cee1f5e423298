//! Names of files and classes as text.

use std::ffi::OsStr;
use std::fmt::{Display, Write};
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

/// A name as text. A byte that is not UTF-8 becomes `\xNN`, so that different names stay different.
pub(crate) fn text_of(name: impl AsRef<OsStr>) -> String {
    text_of_bytes(name.as_ref().as_encoded_bytes())
}

pub(crate) fn text_of_bytes(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// A name of [`text_of`] as `to_string_lossy` gives it.
#[cfg(feature = "images")]
pub(crate) fn lossy(name: &str) -> String {
    let mut parts = name.split("\\x");
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.split_at_checked(2).map(|(digits, rest)| (u8::from_str_radix(digits, 16), rest)) {
            Some((Ok(byte), rest)) => bytes.extend([byte].iter().chain(rest.as_bytes())),
            _ => bytes.extend(b"\\x".iter().chain(part.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// One spelling for all the Unicode forms of a name. macOS writes `é` as `e` and an accent.
pub(crate) fn composed(name: &str) -> String {
    name.nfc().collect()
}

/// The first few of `names`, for a message.
pub(crate) fn name_some(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(8).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The folder that holds `file`, which is `.` for a bare name.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}
