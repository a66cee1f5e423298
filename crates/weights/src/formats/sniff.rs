//! Telling a format by a file's first bytes, or saying what the file is instead.

use crate::{Error, Format, Result};

/// Files that are often mistaken for weights, by how they start.
const STRANGERS: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "it is a Git LFS pointer; `git lfs pull` fetches the real file"),
    (b"<?xml", "it is an XML document, probably a server's error message"),
    (b"<", "it is an HTML page, probably saved in place of the download"),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (b"BZh", "it is compressed with bzip2; unpack it first"),
    (b"\xfd7zXZ", "it is compressed with xz; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"),
    (b"GGUF", "it is a GGUF model"),
    (b"\x89HDF", "it is an HDF5 file"),
    (b"\x93NUMPY", "it is a NumPy array"),
];

/// Enough of a file to tell its format.
pub(super) const HEAD_BYTES: usize = 512;

pub(super) fn format(head: &[u8]) -> Result<Format> {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    match head {
        [] => Err(Error::not_weights("it is empty")),
        // First, because its opening length can spell any other format's signature.
        [_, _, _, _, 0, 0, 0, 0, rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => {
            Ok(Format::Safetensors)
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Format::TorchZip),
        [0x80, 2..=5, ..] => Ok(Format::TorchLegacy),
        _ if head.get(257..262) == Some(b"ustar") => Ok(Format::TorchTar),
        _ if text.starts_with(b"{") => Ok(Format::Sharded),
        _ => Err(Error::not_weights(match STRANGERS.iter().find(|(start, _)| text.starts_with(start)) {
            Some((_, what)) => (*what).to_owned(),
            None => {
                let start = head[..head.len().min(32)].escape_ascii();
                format!("it starts with \"{start}\", unlike a PyTorch checkpoint or safetensors")
            }
        })),
    }
}
