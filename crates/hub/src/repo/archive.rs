//! Unpacking GitHub's zip archives, in which everything is inside one top folder.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufReader, Read, Write};
use std::path::Path;

use zip::ZipArchive;

use crate::error::{Error, ErrorKind, Result};
use crate::files::{create_parent, is_plain_name, is_plain_path};

pub(super) const MAX_ARCHIVE_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 200_000;

/// How many bytes an archive of `size` may unpack to. Source code shrinks about five times.
fn allowance(size: u64) -> u64 {
    size.saturating_mul(100).clamp(256 << 20, 16 << 30)
}

/// Writes the contents of the top folder into `target`.
///
/// As in PyTorch, a symbolic link becomes a file that holds the link's text, so nothing can be written through it.
pub(super) fn unpack(archive: &Path, target: &Path) -> Result<()> {
    let file = File::open(archive).map_err(Error::io("read", archive))?;
    let allowed = allowance(file.metadata().map_err(Error::io("read", archive))?.len());
    let mut zip = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    match zip.len() {
        0 => return Err(damaged("it is empty")),
        1..=MAX_ENTRIES => {}
        _ => {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("the archive has over {MAX_ENTRIES} entries"),
            ));
        }
    }
    fs::create_dir_all(target).map_err(Error::io("create", target))?;

    let mut top = None;
    let mut left = allowed;
    let mut buffer = vec![0; 64 << 10];
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).map_err(damaged)?;
        let name = entry.name().map_err(damaged)?.into_owned();
        let outside = || damaged(format_args!("{name:?} is not a plain path inside its top folder"));
        let (folder, rest) = name.split_once('/').ok_or_else(outside)?;
        if !is_plain_name(folder) || folder != top.get_or_insert_with(|| folder.to_owned()) {
            return Err(outside());
        }
        if rest.is_empty() {
            continue;
        }
        if !is_safe(rest.strip_suffix('/').unwrap_or(rest)) {
            return Err(outside());
        }
        let path = target.join(rest);
        if rest.ends_with('/') {
            fs::create_dir_all(&path).map_err(Error::io("create", &path))?;
            continue;
        }
        // The declared size is enough to go by, since no more than that is written.
        let size = entry.size();
        left = left.checked_sub(size).ok_or_else(|| {
            Error::new(ErrorKind::TooLarge, format!("the archive unpacks to over {} MiB", allowed >> 20))
        })?;
        write(&mut entry, &name, size, &path, &mut buffer)?;
    }
    Ok(())
}

/// Unix allows odd characters in a name, and real repositories have them: `Icon\r` comes from macOS.
fn is_safe(path: &str) -> bool {
    if cfg!(unix) {
        path.split('/').all(|part| !matches!(part, "" | "." | ".."))
    } else {
        is_plain_path(path)
    }
}

/// Unlike `io::copy`, this tells a damaged archive from a full disk.
fn write(entry: &mut impl Read, name: &str, mut size: u64, path: &Path, buffer: &mut [u8]) -> Result<()> {
    create_parent(path)?;
    let mut file = File::create(path).map_err(Error::io("create", path))?;
    loop {
        let count = entry.read(buffer).map_err(|error| damaged(format_args!("{name}: {error}")))?;
        if count == 0 {
            return Ok(());
        }
        size = size
            .checked_sub(count as u64)
            .ok_or_else(|| damaged(format_args!("{name} is longer than it claims")))?;
        file.write_all(&buffer[..count]).map_err(Error::io("write", path))?;
    }
}

fn damaged(why: impl Display) -> Error {
    Error::new(ErrorKind::Malformed, format!("the archive is damaged: {why}"))
}
