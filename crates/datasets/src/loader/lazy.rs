//! The way in to [`Collection`]s.

use std::collections::BTreeMap;
use std::path::Path;

use super::Loader;
use crate::formats::{Content, Data};
use crate::{Collection, Error, Info, Result, Split, Splits};

const DEFAULT_FRAMES_PER_CLIP: usize = 8;
const MAX_FRAMES_PER_CLIP: usize = 1024;

impl Loader {
    /// How many evenly spaced frames stand for a video clip, from 1 to 1024. The default is 8.
    pub fn frames_per_clip(mut self, frames: usize) -> Self {
        self.frames_per_clip = Some(frames);
        self
    }

    /// Opens every split that the data has, with one list of classes. No picture is decoded yet.
    ///
    /// Data without splits is all `train`.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load), or if a held-out split has a class that `train` lacks.
    pub fn open(&self, name_or_path: impl AsRef<Path>) -> Result<Splits> {
        let path = name_or_path.as_ref();
        let data = self.find(path)?;
        let held_out = |split| data.has(split)?.then(|| self.collect(&*data, split)).transpose();
        let train = self.collect(&*data, Split::Train)?;
        Splits::new(train, held_out(Split::Val)?, held_out(Split::Test)?)
            .map_err(|error| error.at(path.display()))
    }

    /// Opens `split`, or all of the data if it has no splits. No picture is decoded yet.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn open_split(&self, name_or_path: impl AsRef<Path>, split: Split) -> Result<Collection> {
        self.collect(&*self.find(name_or_path.as_ref())?, split)
    }

    /// Reads every sample of every split once, and says what is there and what is unreadable.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load), but not for a bad picture or clip.
    pub fn info(&self, name_or_path: impl AsRef<Path>) -> Result<Info> {
        let data = self.find(name_or_path.as_ref())?;
        let surveyed =
            |split| self.collect(&*data, split).map(|collection| (collection.clone(), collection.survey()));
        let mut splits = BTreeMap::new();
        for split in [Split::Train, Split::Val, Split::Test] {
            if data.has(split)? {
                splits.insert(Some(split), surveyed(split)?);
            }
        }
        if splits.is_empty() {
            splits.insert(None, surveyed(Split::Train)?);
        }
        Ok(Info { splits })
    }

    fn collect(&self, data: &dyn Data, split: Split) -> Result<Collection> {
        match data.read(split)? {
            Content::Arrays(stored) => {
                let origin = stored.labels.origin.clone();
                Collection::from_dataset(stored.into_dataset(self.stored_layout)?)
                    .map_err(|error| error.at(origin))
            }
            Content::Pictures(pictures) => self.sampled(pictures),
        }
    }

    pub(super) fn sampled(&self, pictures: Collection) -> Result<Collection> {
        match self.frames_per_clip.unwrap_or(DEFAULT_FRAMES_PER_CLIP) {
            frames @ 1..=MAX_FRAMES_PER_CLIP => Ok(pictures.with_frames_per_clip(frames)),
            frames => Err(Error::invalid_argument(format_args!(
                "a clip gives from 1 to {MAX_FRAMES_PER_CLIP} frames, not {frames}"
            ))),
        }
    }
}
