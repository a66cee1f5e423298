//! Which files of a folder are frames, and in what order.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::about;
use crate::{Error, Result};

/// The extensions of the formats that [`Frame::open`](crate::Frame::open) reads, in lower case.
pub const EXTENSIONS: &[&str] = &[
    "avif", "bmp", "gif", "heic", "heif", "hif", "jfif", "jpe", "jpeg", "jpg", "pam", "pbm", "pgm", "png",
    "pnm", "ppm", "tif", "tiff", "webp",
];

/// Whether `path` has one of the [`EXTENSIONS`], in any case. The file is not looked at.
pub fn is_image_path(path: &Path) -> bool {
    has_extension(path, EXTENSIONS)
}

/// The image files directly in `folder`, in natural order: `2.png` comes before `10.png`.
///
/// Files are chosen by [`is_image_path`]. Hidden files and sub-folders are skipped. The list may be empty.
pub fn list_frames(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    list(folder.as_ref(), EXTENSIONS)
}

/// As [`list_frames`], for files with one of `extensions`.
pub fn list(folder: &Path, extensions: &[impl AsRef<str>]) -> Result<Vec<PathBuf>> {
    about(folder, || {
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder).map_err(Error::io)? {
            let entry = entry.map_err(Error::io)?;
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            let path = entry.path();
            // The listing tells a plain file, which so needs no look of its own.
            let is_folder = || !entry.file_type().is_ok_and(|kind| kind.is_file()) && path.is_dir();
            // A dangling link stays, so that the missing frame is reported when it is read.
            if !hidden && has_extension(&path, extensions) && !is_folder() {
                paths.push(path);
            }
        }
        paths.sort_by_cached_key(|path| (natural_key(path), path.clone()));
        Ok(paths)
    })
}

/// In any case, and with or without a dot in `extensions`.
pub fn has_extension(path: &Path, extensions: &[impl AsRef<str>]) -> bool {
    path.extension().is_some_and(|found| {
        extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted.as_ref().trim_start_matches('.')))
    })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    /// Without leading zeros, so the longer is the larger, however many digits there are.
    Number {
        len: usize,
        digits: Vec<u8>,
    },
    Text(Vec<u8>),
}

fn natural_key(path: &Path) -> Vec<Piece> {
    let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
    let piece = |run: &[u8]| {
        if !run[0].is_ascii_digit() {
            return Piece::Text(run.to_ascii_lowercase());
        }
        let digits: Vec<u8> = run.iter().copied().skip_while(|&digit| digit == b'0').collect();
        Piece::Number { len: digits.len(), digits }
    };
    stem.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(piece).collect()
}
