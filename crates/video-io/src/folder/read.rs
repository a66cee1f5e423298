//! A clip whose frames are image files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::list::{list, list_frames};
use crate::error::about;
use crate::frame::decode;
use crate::pixels::{Canvas, Format, Picture};
use crate::{Channels, Error, ErrorKind, Result};

pub(crate) struct ImageFiles {
    pub(crate) paths: Vec<PathBuf>,
    /// Of the first frame.
    pub(crate) size: [usize; 2],
}

impl ImageFiles {
    pub(crate) fn in_folder(folder: &Path, extensions: &[String]) -> Result<Self> {
        let paths = list(folder, extensions)?;
        let Some(first) = paths.first() else {
            let others = list_frames(folder)?;
            let others: BTreeSet<_> = others
                .iter()
                .filter_map(|path| Some(path.extension()?.to_string_lossy().to_lowercase()))
                .collect();
            let hint = match Vec::from_iter(others).join(",") {
                none if none.is_empty() => none,
                others => {
                    format!("; to read its other images, give --exts {others} (ReadOptions::extensions)")
                }
            };
            let cause = format_args!("the folder has no frames ({}){hint}", extensions.join(", "));
            return Err(Error::new(ErrorKind::NotFound, cause));
        };
        Ok(Self { size: decode::size(first)?, paths })
    }

    pub(crate) fn single(path: &Path) -> Result<Self> {
        Ok(Self { size: decode::size(path)?, paths: vec![path.to_owned()] })
    }

    /// The size that the frames at `indices` share, from their headers.
    pub(crate) fn common_size(&self, indices: &[usize]) -> Result<[usize; 2]> {
        let Some((&first, others)) = indices.split_first() else { return Ok(self.size) };
        let format =
            Format { size: decode::size(&self.paths[first])?, channels: Channels::Last, resize: false };
        let check = |path: &Path| about(path, || format.require_size(decode::size(path)?));
        others
            .par_iter()
            .find_map_first(|&index| check(&self.paths[index]).err())
            .map_or(Ok(format.size), Err)
    }

    pub(crate) fn fill(&self, frames: Vec<(usize, Canvas<'_>)>) -> Result<()> {
        let paint =
            |(index, canvas): (usize, Canvas<'_>)| self.with_picture(index, |p| canvas.paint(p)).err();
        frames.into_par_iter().find_map_first(paint).map_or(Ok(()), Err)
    }

    pub(crate) fn with_picture<R>(
        &self,
        index: usize,
        work: impl FnOnce(Picture<'_>) -> Result<R>,
    ) -> Result<R> {
        decode::with_picture(&self.paths[index], work)
    }
}
