//! Where an output really goes.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::printable;

/// As Linux has it.
const MAX_LINKS: usize = 40;

/// `path` without links or `..`, although its end, or a link's target, need not exist yet.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    // The system's own look also refuses a link that another user has planted in /tmp.
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => {
            let Some(file) = path.ancestors().find(|ancestor| ancestor.exists()) else { return Err(error) };
            Err(io::Error::new(error.kind(), format!("{} is not a folder", printable(file.display()))))
        }
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => follow(&std::path::absolute(path)?, &mut 0),
    }
}

fn follow(path: &Path, links: &mut usize) -> io::Result<PathBuf> {
    let parent = match (fs::canonicalize(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => follow(parent, links)?,
        (found, _) => return found,
    };
    let Some(name) = path.file_name() else {
        return Ok(parent.parent().unwrap_or(&parent).to_owned());
    };
    match fs::read_link(parent.join(name)) {
        Ok(_) if *links == MAX_LINKS => Err(io::Error::other("its links lead in a circle")),
        Ok(target) => {
            *links += 1;
            follow(&parent.join(target), links)
        }
        Err(_) => Ok(parent.join(name)),
    }
}

/// The nearest folder above a [resolved](resolve) path that exists. It is on the path's file system.
pub(crate) fn nearest_folder(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path)
}

/// Renames `from` to the [resolved](resolve) `to`, making the folders above it. A failure leaves none of them.
pub(crate) fn move_to(from: &Path, to: &Path) -> io::Result<()> {
    let missing: Vec<_> = to.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    let moved = missing.first().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to));
    if moved.is_err() {
        for folder in missing {
            // Fails, rightly, if someone else has put a file there since.
            _ = fs::remove_dir(folder);
        }
    }
    moved
}
