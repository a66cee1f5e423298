//! A clip whose frames are image files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fatwood_images::internal::{about, has_extension, list};
use fatwood_images::{Decoder, Pixels};
use rayon::prelude::*;

use crate::pixels::{Canvas, Format, Picture};
use crate::{Channels, Error, ErrorKind, Result, list_frames};

pub(crate) struct ImageFiles {
    pub(crate) paths: Vec<PathBuf>,
    /// Of the first frame.
    pub(crate) size: [usize; 2],
}

impl ImageFiles {
    pub(crate) fn in_folder(folder: &Path, extensions: &[String]) -> Result<Self> {
        let paths = list(folder, extensions)?;
        let mut others = list_frames(folder)?;
        others.retain(|path| !has_extension(path, extensions));
        let kinds: BTreeSet<_> = others
            .iter()
            .filter_map(|path| Some(path.extension()?.to_string_lossy().to_lowercase()))
            .collect();
        let kinds = Vec::from_iter(kinds).join(",");
        let Some(first) = paths.first() else {
            let hint = format!("; to read its other images, give --exts {kinds} (ReadOptions::extensions)");
            let hint = if others.is_empty() { "" } else { &hint };
            let cause = format_args!("the folder has no frames ({}){hint}", extensions.join(", "));
            return Err(Error::new(ErrorKind::NotFound, cause));
        };
        if !others.is_empty() {
            log::warn!(
                "{}: {} of its images ({kinds}) are left out; --exts (ReadOptions::extensions) says which are frames",
                folder.display(),
                others.len()
            );
        }
        Ok(Self { size: Decoder::new().size(first)?, paths })
    }

    pub(crate) fn single(path: &Path) -> Result<Self> {
        Ok(Self { size: Decoder::new().size(path)?, paths: vec![path.to_owned()] })
    }

    /// The size that the frames at `indices` share, from their headers.
    pub(crate) fn common_size(&self, indices: &[usize]) -> Result<[usize; 2]> {
        let Some((&first, others)) = indices.split_first() else { return Ok(self.size) };
        let format = Format {
            size: Decoder::new().size(&self.paths[first])?,
            channels: Channels::Last,
            resize: false,
        };
        let check = |path: &Path| about(path, || format.require_size(Decoder::new().size(path)?));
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
        with_image(&self.paths[index], work)
    }
}

/// Lends `work` an image file's picture, at the depth that the file has.
pub(crate) fn with_image<R>(path: &Path, work: impl FnOnce(Picture<'_>) -> Result<R>) -> Result<R> {
    let pixels = Decoder::new().open_deep(path)?;
    about(path, || match &pixels {
        Pixels::U8(array) => work(Picture::U8(array.view())),
        Pixels::U16(array) => work(Picture::U16(array.view())),
        Pixels::F32(array) => work(Picture::F32(array.view())),
    })
}
