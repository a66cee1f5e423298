//! A file that appears whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf, is_separator};

use crate::destination::{move_to, nearest_folder, resolve};
use crate::input::check_regular;
use crate::reservation;
use crate::unfinished::Unfinished;

const BUFFER_BYTES: usize = 256 << 10;

/// A buffered file under a hidden name. [`commit`](Self::commit) puts it in place, and dropping it removes it.
///
/// If the destination is a symbolic link, its target is written. A file that is replaced passes on its permissions and,
/// as far as the system allows, its owner and group.
#[derive(Debug)]
pub struct NewFile {
    writer: BufWriter<File>,
    hidden: Unfinished,
    destination: PathBuf,
}

impl NewFile {
    /// Starts the file that will be at `path`.
    ///
    /// # Errors
    /// If `path` is a folder, a pipe, a device or a file that may not be written, or its folder cannot be written to.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        if path.to_string_lossy().ends_with(is_separator) {
            return Err(io::Error::new(ErrorKind::IsADirectory, "the name is that of a folder, not a file"));
        }
        let destination = resolve(path)?;
        let replaced = fs::metadata(path).or_else(|_| fs::metadata(&destination)).ok();
        let mut options = File::options();
        options.write(true);
        if let Some(replaced) = &replaced {
            check_regular(replaced)?;
            reservation::check_replace(&destination)?;
            // A rename does not ask whether the file is protected.
            options.open(&destination)?;
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        options.read(true).create_new(true);
        let (hidden, file) = Unfinished::make(nearest_folder(&destination), |path| options.open(path))?;
        if let Some(replaced) = &replaced {
            inherit_rights(&file, replaced);
        }
        Ok(Self { writer: BufWriter::with_capacity(BUFFER_BYTES, file), hidden, destination })
    }

    /// The file itself, for a writer that has its own buffer. Flush this one before mixing the two.
    pub fn file(&self) -> &File {
        self.writer.get_ref()
    }

    /// Waits until the bytes are on the disk, makes missing folders, and gives the file its name.
    ///
    /// # Errors
    /// If any of that fails. What was at the destination is then unchanged.
    pub fn commit(self) -> io::Result<()> {
        self.writer.into_inner()?.sync_all()?;
        reservation::check_replace(&self.destination)?;
        self.hidden.finish(|hidden| move_to(hidden, &self.destination))
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Seek for NewFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.seek(position)
    }
}

/// Some file systems have no owners or modes. The file then stays as private as it was made.
#[cfg(unix)]
pub(crate) fn inherit_rights(file: &File, replaced: &Metadata) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    let mut mode = replaced.mode() & 0o777;
    if fchown(file, None, Some(replaced.gid())).is_err() {
        // Our own group was among the others.
        mode = mode & 0o707 | (mode & 0o007) << 3;
    }
    _ = file.set_permissions(fs::Permissions::from_mode(mode));
    _ = fchown(file, Some(replaced.uid()), None);
}

#[cfg(not(unix))]
pub(crate) fn inherit_rights(_: &File, _: &Metadata) {}

/// Writes `bytes` as a [`NewFile`].
///
/// # Errors
/// Those of [`NewFile::create`] and [`NewFile::commit`].
pub fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut file = NewFile::create(path)?;
    file.write_all(bytes.as_ref())?;
    file.commit()
}

/// Has `make` create a link or a file under a hidden name beside `path`, and renames that to `path`.
///
/// This is for a cache's own entries. Unlike a [`NewFile`], it replaces a link at `path`, and not the link's target.
///
/// # Errors
/// Those of `make`, or if the folder cannot be made or written to.
pub fn replace_entry(path: impl AsRef<Path>, make: impl FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let (hidden, ()) = Unfinished::make(folder, make)?;
    hidden.finish(|hidden| fs::rename(hidden, &path))
}
