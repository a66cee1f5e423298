//! Writes numbered frames, on all cores.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use fatwood_files::NewFolder;
use fatwood_images::Format;
use rayon::prelude::*;

use crate::pixels::Picture;
use crate::{Channels, Error, ErrorKind, Frame, Result, WriteOptions, list_frames};

/// Frames wait until they amount to this, so that there is work for every core.
const BATCH_BYTES: usize = 32 << 20;

pub(crate) struct FolderWriter {
    folder: NewFolder,
    destination: PathBuf,
    format: Format,
    extension: String,
    zero_padded: bool,
    overwrite: bool,
    /// The frames' names, unless they count from 0.
    numbers: Option<Vec<usize>>,
    waiting: Vec<Frame>,
    written: usize,
}

impl FolderWriter {
    pub(crate) fn create(
        destination: &Path,
        options: &WriteOptions,
        numbers: Option<Vec<usize>>,
    ) -> Result<Self> {
        let mut seen = HashSet::new();
        if let Some(twice) = numbers.iter().flatten().find(|&&number| !seen.insert(number)) {
            return Err(Error::input(format_args!(
                "frame {twice} is taken twice, so it cannot keep its number"
            )));
        }
        let extension = options.extension.trim_start_matches('.').to_owned();
        let format = Format::for_writing(&extension)?;
        stale_frames(destination, options.overwrite)?;
        Ok(Self {
            folder: NewFolder::create(destination).map_err(Error::io)?,
            destination: destination.to_owned(),
            format,
            extension,
            zero_padded: options.zero_padded,
            overwrite: options.overwrite,
            numbers,
            waiting: Vec::new(),
            written: 0,
        })
    }

    pub(crate) fn push(&mut self, picture: Picture<'_>) -> Result<()> {
        let frame = picture.to_array(None, Channels::Last)?;
        let batch = (BATCH_BYTES / frame.len()).clamp(1, 4 * rayon::current_num_threads());
        self.waiting.push(Frame::from_array(frame)?);
        if self.waiting.len() >= batch { self.flush() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.flush()?;
        // The padding is known only now that the frames are counted.
        let numbers = self.numbers.take().unwrap_or_else(|| (0..self.written).collect());
        let end = numbers.iter().max().map_or(0, |last| last + 1);
        let digits = if self.zero_padded { end.to_string().len() } else { 0 };
        for (place, number) in numbers.into_iter().enumerate() {
            let name = self.folder.path().join(format!("{number:0digits$}.{}", self.extension));
            fs::rename(self.unfinished(place), name).map_err(Error::io)?;
        }
        self.folder.commit(&stale_frames(&self.destination, self.overwrite)?).map_err(Error::io)
    }

    fn flush(&mut self) -> Result<()> {
        self.waiting.par_iter().enumerate().try_for_each(|(at, frame)| {
            fs::write(self.unfinished(self.written + at), frame.encode(self.format)?).map_err(Error::io)
        })?;
        self.written += self.waiting.len();
        self.waiting.clear();
        Ok(())
    }

    fn unfinished(&self, number: usize) -> PathBuf {
        self.folder.path().join(number.to_string())
    }
}

/// The images to take away, since old ones among the new would read back as one wrong clip.
fn stale_frames(folder: &Path, overwrite: bool) -> Result<Vec<PathBuf>> {
    let images = if folder.is_dir() { list_frames(folder)? } else { Vec::new() };
    let is_numbered = |path: &Path| {
        path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().iter().all(u8::is_ascii_digit))
    };
    let cause = match images.iter().find(|path| !is_numbered(path)) {
        // A mistyped folder must not cost anyone their photos.
        Some(photo) => format!(
            "the folder holds images that are not numbered frames, such as {:?}; remove them or choose another",
            photo.file_name().unwrap_or_default()
        ),
        None if overwrite || images.is_empty() => return Ok(images),
        None => {
            "the folder holds images already; choose another, or give --overwrite (WriteOptions::overwrite)"
                .into()
        }
    };
    Err(Error::new(ErrorKind::AlreadyExists, cause))
}
