//! What every cache here needs: names that stay inside their folder, and writes that are all or nothing.

use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use fatwood_fetch::Lock;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

/// Whether `name` is one part of a path, and means nothing else on any system.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.contains(|c: char| c.is_control() || c == '/' || c == '\\')
        && matches!(Path::new(name).components().next(), Some(Component::Normal(_)))
}

/// Whether `path` is plain names with `/` between them.
pub(crate) fn is_plain_path(path: &str) -> bool {
    path.split('/').all(is_plain_name)
}

/// Whether `name` can be an owner or a repository, on GitHub as on Hugging Face.
pub(crate) fn is_repo_name(name: &str) -> bool {
    is_plain_name(name) && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Whether git would take `name` for a branch, tag or commit.
pub(crate) fn is_git_ref(name: &str) -> bool {
    is_plain_path(name) && !name.contains("..") && !name.contains([' ', '~', '^', ':', '?', '*', '['])
}

/// The hidden file `.NAME.extension` beside `path`.
pub(crate) fn companion(path: &Path, extension: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{extension}", path.file_name().unwrap_or_default().display()))
}

pub(crate) fn sha256(mut reader: impl Read) -> io::Result<[u8; 32]> {
    let mut hash = Sha256::new();
    let mut buffer = [0; 64 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hash.finalize().into()),
            len => hash.update(&buffer[..len]),
        }
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Takes the lock at `path`, creating its folder.
pub(crate) fn lock(path: &Path) -> Result<Lock> {
    create_parent(path)?;
    Lock::acquire(path).map_err(Error::io("lock", path))
}

pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, |temporary| fs::write(temporary, text))
}

/// Has `make` create a file or link under a temporary name, then renames it to `path`.
pub(crate) fn replace(path: &Path, make: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
    fatwood_files::replace_entry(path, make).map_err(Error::io("write", path))
}

pub(crate) fn create_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder).map_err(Error::io("create", folder))
}
