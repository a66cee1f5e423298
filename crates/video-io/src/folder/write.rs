//! Writes numbered frames, on all cores.

use std::fs;
use std::path::{Path, PathBuf};

use ndarray::Array3;
use rayon::prelude::*;
use tempfile::TempDir;

use super::list_frames;
use crate::frame::encode::Encoding;
use crate::pixels::Picture;
use crate::{Channels, Error, ErrorKind, Result, WriteOptions, staged};

/// Frames wait until they amount to this, so that there is work for every core.
const BATCH_BYTES: usize = 32 << 20;

pub(crate) struct FolderWriter {
    scratch: TempDir,
    destination: PathBuf,
    encoding: Encoding,
    extension: String,
    zero_padded: bool,
    waiting: Vec<Array3<u8>>,
    written: usize,
}

impl FolderWriter {
    pub(crate) fn create(destination: &Path, options: &WriteOptions) -> Result<Self> {
        let extension = options.extension.trim_start_matches('.').to_owned();
        let encoding = Encoding::for_extension(extension.as_ref())?;
        require_no_frames(destination)?;
        Ok(Self {
            scratch: staged::scratch_folder(destination)?,
            destination: destination.to_owned(),
            encoding,
            extension,
            zero_padded: options.zero_padded,
            waiting: Vec::new(),
            written: 0,
        })
    }

    pub(crate) fn push(&mut self, picture: Picture<'_>) -> Result<()> {
        let frame = picture.to_array(None, Channels::Last)?;
        let batch = (BATCH_BYTES / frame.len()).clamp(1, 4 * rayon::current_num_threads());
        self.waiting.push(frame);
        if self.waiting.len() >= batch { self.flush() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.flush()?;
        require_no_frames(&self.destination)?;
        // The padding is known only now that the frames are counted.
        let digits = if self.zero_padded { self.written.to_string().len() } else { 0 };
        let in_place = self.destination.is_dir();
        let folder = if in_place { &self.destination } else { self.scratch.path() };
        let name = |number: usize| folder.join(format!("{number:0digits$}.{}", self.extension));
        for number in 0..self.written {
            if let Err(error) = fs::rename(self.unfinished(number), name(number)) {
                (0..number).for_each(|moved| drop(fs::remove_file(name(moved))));
                return Err(Error::io(error));
            }
        }
        if !in_place {
            staged::create_parents(&self.destination)?;
            fs::rename(self.scratch.path(), &self.destination).map_err(Error::io)?;
            self.scratch.disable_cleanup(true);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.waiting.par_iter().enumerate().try_for_each(|(at, frame)| {
            fs::write(self.unfinished(self.written + at), self.encoding.encode(frame)?).map_err(Error::io)
        })?;
        self.written += self.waiting.len();
        self.waiting.clear();
        Ok(())
    }

    fn unfinished(&self, number: usize) -> PathBuf {
        self.scratch.path().join(number.to_string())
    }
}

/// Old frames among the new would read back as one wrong clip, and they are not ours to delete.
fn require_no_frames(folder: &Path) -> Result<()> {
    let taken = |cause| Err(Error::new(ErrorKind::AlreadyExists, cause));
    if folder.is_dir() && !list_frames(folder)?.is_empty() {
        taken("the folder holds images already; remove them or choose another")
    } else if folder.exists() && !folder.is_dir() {
        taken("a file has this name")
    } else {
        Ok(())
    }
}
