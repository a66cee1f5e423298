//! Reading a catalogue file and proving, in the same pass, that it is the published one.

use std::io::{self, BufReader, Read};
use std::path::Path;

use super::catalogue::{Archive, Published};
use super::digest;
use crate::io::{content, idx};
use crate::{AnyArray, Error, Result};

/// The array in `path`, if that is the `published` archive or has its content. Errors do not name `path`.
pub(super) fn read(path: &Path, published: &Published) -> Result<AnyArray> {
    let (file, len) = content::open(path)?;

    // The archive is the quick check: it has a half to a fifth as many bytes to hash.
    if len == published.archive_bytes {
        let (array, hash) = digest::while_reading(file, |stored| {
            let (mut reader, size) = content::inflate(stored, len)?;
            idx::read(&mut reader, size.capped(published.content_bytes))
        })?;
        if hash == published.archive_sha256 {
            return Ok(array);
        }
    }

    let Some(expected) = published.content_sha256 else {
        let head = content::peek(path)?;
        let cause = content::stand_in(&head).unwrap_or("only the published .gz file can be verified");
        return Err(Error::invalid_data(format_args!(
            "its SHA-256 is not {}: {cause}",
            published.archive_sha256
        )));
    };
    let (reader, size) = content::inflate(content::open(path)?.0, len)?;
    let (array, hash) =
        digest::while_reading(reader, |reader| idx::read(reader, size.capped(published.content_bytes)))?;
    if hash != expected {
        return Err(Error::invalid_data(format_args!(
            "the SHA-256 of its content is {hash}, not {expected}"
        )));
    }
    Ok(array)
}

/// Whether `path` is the published `archive`. Errors do not name `path`.
pub(super) fn archive(path: &Path, archive: &Archive) -> Result<()> {
    let (file, len) = content::open(path)?;
    if len != archive.bytes {
        return Err(Error::invalid_data(format_args!("it has {len} bytes, not {}", archive.bytes)));
    }
    let drain = |reader: &mut dyn Read| {
        io::copy(&mut BufReader::with_capacity(256 << 10, reader), &mut io::sink()).map_err(Error::io)
    };
    match digest::while_reading(file, drain)?.1 {
        hash if hash == archive.sha256 => Ok(()),
        hash => Err(Error::invalid_data(format_args!("its SHA-256 is {hash}, not {}", archive.sha256))),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, GzBuilder};
    use sha2::{Digest, Sha256};

    use super::*;

    const CONTENT: &[u8] = &[0, 0, 8, 1, 0, 0, 0, 2, 7, 9];

    fn gzip(mtime: u32) -> Vec<u8> {
        let mut encoder = GzBuilder::new().mtime(mtime).write(Vec::new(), Compression::fast());
        encoder.write_all(CONTENT).unwrap();
        encoder.finish().unwrap()
    }

    fn sha256(bytes: &[u8]) -> &'static str {
        Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect::<String>().leak()
    }

    fn accepts(bytes: &[u8], content_sha256: Option<&'static str>) -> bool {
        let published = Published {
            stem: "labels",
            archive_bytes: gzip(1).len() as u64,
            archive_sha256: sha256(&gzip(1)),
            content_bytes: CONTENT.len() as u64,
            content_sha256,
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path(), &published).is_ok()
    }

    #[test]
    fn without_a_content_hash_only_the_published_archive_passes() {
        assert!(accepts(&gzip(1), None));
        assert!(!accepts(&gzip(2), None));
        assert!(!accepts(CONTENT, None));
    }

    #[test]
    fn with_a_content_hash_any_packing_passes() {
        let hash = Some(sha256(CONTENT));
        assert!(accepts(&gzip(2), hash), "an archive of the published length with another header");
        assert!(accepts(CONTENT, hash));
        assert!(!accepts(&[0, 0, 8, 1, 0, 0, 0, 2, 7, 8], hash));
    }
}
