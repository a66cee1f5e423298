//! What a cache holds, for listing, verifying and removing it.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::Fault;
use crate::{Check, Error, ErrorKind};

/// A file or folder in a cache, with the checks that are known for its files.
#[derive(Clone, Debug)]
pub struct Cached {
    name: String,
    path: PathBuf,
    checks: Vec<(PathBuf, Check)>,
}

impl Cached {
    /// An entry with no checks yet.
    pub fn new(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), path: path.into(), checks: Vec::new() }
    }

    /// Adds a file that must pass `check`.
    #[must_use]
    pub fn check(mut self, file: impl Into<PathBuf>, check: Check) -> Self {
        self.checks.push((file.into(), check));
        self
    }

    /// What people call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file or folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The length of its files together, with what a link leads to only if that link has a check.
    pub fn bytes(&self) -> u64 {
        let is_checked = |path: &Path| self.checks.iter().any(|(file, _)| file == path);
        let entries = WalkDir::new(&self.path).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file() || is_checked(entry.path()));
        files.filter_map(|file| fs::metadata(file.path()).ok()).map(|file| file.len()).sum()
    }

    /// Runs every check, and returns how many there are. Nothing is changed or downloaded.
    ///
    /// # Errors
    /// At the first file that fails or cannot be read.
    pub fn verify(&self) -> Result<usize, Error> {
        for (file, check) in &self.checks {
            if let Some(why) =
                check.objection(file, None).map_err(Fault::io("read", file)).map_err(Error::local)?
            {
                let damage = format!("{} is damaged: {why}", file.display());
                return Err(Error::local(Fault::permanent(ErrorKind::CheckFailed, damage)));
            }
        }
        Ok(self.checks.len())
    }

    /// Deletes it. Of a link, only the link goes.
    ///
    /// # Errors
    /// If the file system refuses.
    pub fn remove(self) -> Result<(), Error> {
        let removed =
            if self.path.is_dir() { fs::remove_dir_all(&self.path) } else { fs::remove_file(&self.path) };
        removed.map_err(Fault::io("remove", self.path)).map_err(Error::local)
    }
}
