//! A file's bytes, inflated if they are gzip.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::{Error, Result};

/// Deflate cannot shrink data by more than this factor.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// Images seldom shrink by more than this factor.
const USUAL_DEFLATE_RATIO: u64 = 8;

/// What the size of stored bytes says about the length of their content, whatever a header claims.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    /// The content is not longer than this.
    pub(crate) at_most: u64,
    /// This much may be reserved before it has been read.
    pub(crate) credible: u64,
}

impl Size {
    pub(crate) fn plain(bytes: u64) -> Self {
        Self { at_most: bytes, credible: bytes }
    }

    pub(crate) fn deflated(bytes: u64) -> Self {
        Self {
            at_most: bytes.saturating_mul(MAX_DEFLATE_RATIO),
            credible: bytes.saturating_mul(USUAL_DEFLATE_RATIO),
        }
    }

    pub(crate) fn capped(self, bytes: u64) -> Self {
        Self { at_most: self.at_most.min(bytes), credible: self.credible.min(bytes) }
    }
}

/// Opens a regular file, and gives its length.
pub(crate) fn open(path: &Path) -> Result<(File, u64)> {
    let file = fatwood_files::open(path).map_err(|error| match error.kind() {
        ErrorKind::IsADirectory | ErrorKind::Unsupported => Error::invalid_argument(error),
        _ => Error::io(error),
    })?;
    let len = file.metadata().map_err(Error::io)?.len();
    Ok((file, len))
}

/// The content of `stored`, which is `len` bytes long. Gzip is recognised by its first bytes.
pub(crate) fn inflate<'a>(stored: impl Read + 'a, len: u64) -> Result<(Box<dyn Read + 'a>, Size)> {
    let mut stored = BufReader::with_capacity(128 << 10, stored);
    Ok(if stored.fill_buf().map_err(Error::io)?.starts_with(&[0x1f, 0x8b]) {
        (Box::new(MultiGzDecoder::new(stored)), Size::deflated(len))
    } else {
        (Box::new(stored), Size::plain(len))
    })
}

/// The next `len` bytes, or all that are left.
pub(crate) fn head(reader: &mut dyn Read, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(len).read_to_end(&mut bytes).map_err(Error::io)?;
    Ok(bytes)
}

/// The first bytes of a file's content: enough to tell its format.
pub(crate) fn peek(path: &Path) -> Result<Vec<u8>> {
    let (file, len) = open(path)?;
    head(&mut inflate(file, len)?.0, 64)
}

/// What a failed download left in place of data, if these first bytes show it.
pub(crate) fn stand_in(head: &[u8]) -> Option<&'static str> {
    match head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start() {
        _ if head.is_empty() => Some("the file is empty"),
        [b'<', ..] => Some("the file is a web page, not data"),
        text if text.starts_with(b"version https://git-lfs") => {
            Some("the file is a Git LFS pointer, not data")
        }
        _ => None,
    }
}
