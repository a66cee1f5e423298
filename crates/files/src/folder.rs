//! Many files that appear together or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::destination::{move_to, nearest_folder, resolve};
use crate::file::inherit_rights;
use crate::printable;
use crate::unfinished::Unfinished;

/// A hidden folder to fill. [`commit`](Self::commit) puts its files in place, and dropping it removes them.
#[derive(Debug)]
pub struct NewFolder {
    hidden: Unfinished,
    destination: PathBuf,
}

impl NewFolder {
    /// Starts the files that will be in the folder `path`, which need not exist. A symbolic link is followed.
    ///
    /// # Errors
    /// If `path` is a file, or cannot be written to.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let destination = resolve(path.as_ref())?;
        if destination.exists() && !destination.is_dir() {
            return Err(io::Error::new(ErrorKind::AlreadyExists, "a file has this name"));
        }
        let near = if destination.is_dir() { &destination } else { nearest_folder(&destination) };
        let (hidden, ()) = Unfinished::make(near, |path| fs::create_dir(path))?;
        Ok(Self { hidden, destination })
    }

    /// Where to write the files, with plain `std::fs`.
    pub fn path(&self) -> &Path {
        self.hidden.path()
    }

    /// Moves the files to the destination, in place of the `stale` ones there. Its other files stay.
    ///
    /// # Errors
    /// If a file's name is taken by one that is not stale, or a move fails. The destination is then as it was.
    pub fn commit(self, stale: &[PathBuf]) -> io::Result<()> {
        if !self.destination.is_dir() {
            return self.hidden.finish(|hidden| move_to(hidden, &self.destination));
        }
        let (bin, ()) = Unfinished::make(&self.destination, |path| fs::create_dir(path))?;
        let mut moves = Vec::new();
        for (number, path) in stale.iter().enumerate() {
            moves.push((path.clone(), bin.path().join(number.to_string())));
        }
        for entry in fs::read_dir(self.path())? {
            let entry = entry?;
            let place = self.destination.join(entry.file_name());
            if let Some(replaced) = place.metadata().ok().filter(fs::Metadata::is_file) {
                inherit_rights(&File::open(entry.path())?, &replaced);
            }
            moves.push((entry.path(), place));
        }
        self.hidden.finish(|_| move_all(&moves))
    }
}

/// Makes each move onto a free name, or undoes those that were made.
fn move_all(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (done, (from, to)) in moves.iter().enumerate() {
        let moved = if to.symlink_metadata().is_ok() {
            let name = printable(to.file_name().unwrap_or_default().display());
            Err(io::Error::new(ErrorKind::AlreadyExists, format!("{name} is in the way")))
        } else {
            fs::rename(from, to)
        };
        if moved.is_err() {
            for (from, to) in moves[..done].iter().rev() {
                _ = fs::rename(to, from);
            }
            return moved;
        }
    }
    Ok(())
}
