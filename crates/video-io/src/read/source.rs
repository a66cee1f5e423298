//! The three things that a clip can be, behind one set of calls.

use std::path::Path;

use rayon::prelude::*;

use crate::folder::ImageFiles;
use crate::npy::ArrayClip;
use crate::pixels::{Canvas, Picture};
use crate::sniff::{self, Content};
use crate::timeline::{Timeline, VideoFacts};
#[cfg(feature = "video")]
use crate::video::VideoFile;
use crate::{Error, ReadOptions, Result};

pub(super) enum Source {
    Images(ImageFiles),
    Array(ArrayClip),
    #[cfg(feature = "video")]
    Video(Box<VideoFile>),
}

impl Source {
    pub(super) fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        if path.is_dir() {
            return ImageFiles::in_folder(path, &options.extensions).map(Self::Images);
        }
        let is_address = |text: &&str| text.starts_with("http://") || text.starts_with("https://");
        if let Some(address) = path.to_str().filter(is_address) {
            if !options.allow_network {
                return Err(Error::unsupported("only local files are opened, unless the network is allowed"));
            }
            return Self::video(path, Some(address), options);
        }
        match sniff::content(path)? {
            Content::Empty => Err(Error::data("the file is empty")),
            Content::Array => ArrayClip::open(path, options.channels).map(Self::Array),
            Content::Image => ImageFiles::single(path).map(Self::Images),
            Content::AnimatedWebP => Err(Error::unsupported("animated WebP is not read as a clip")),
            Content::Video | Content::Unknown => Self::video(path, None, options),
        }
    }

    #[cfg(feature = "video")]
    fn video(path: &Path, address: Option<&str>, options: &ReadOptions) -> Result<Self> {
        Ok(Self::Video(Box::new(VideoFile::open(path, address, options)?)))
    }

    #[cfg(not(feature = "video"))]
    fn video(_: &Path, _: Option<&str>, _: &ReadOptions) -> Result<Self> {
        Err(Error::unsupported("not an image or an array, and video files need the `video` feature"))
    }

    pub(super) fn size(&self) -> [usize; 2] {
        match self {
            Self::Images(images) => images.size,
            Self::Array(array) => array.size,
            #[cfg(feature = "video")]
            Self::Video(video) => video.size(),
        }
    }

    /// `fps` is for the sources that have no time stamps.
    pub(super) fn timeline(&self, fps: f64) -> Timeline {
        match self {
            Self::Images(images) => Timeline::even(images.paths.len(), fps),
            Self::Array(array) => Timeline::even(array.len, fps),
            #[cfg(feature = "video")]
            Self::Video(video) => video.timeline(),
        }
    }

    pub(super) fn video_facts(&self) -> Option<VideoFacts> {
        match self {
            Self::Images(_) | Self::Array(_) => None,
            #[cfg(feature = "video")]
            Self::Video(video) => Some(video.facts()),
        }
    }

    /// Paints each frame on its canvas. The indices rise strictly.
    pub(super) fn fill(&mut self, frames: Vec<(usize, Canvas<'_>)>) -> Result<()> {
        match self {
            Self::Images(images) => images.fill(frames),
            Self::Array(array) => frames
                .into_iter()
                .try_for_each(|(index, canvas)| array.with_picture(index, |p| canvas.paint(p))),
            #[cfg(feature = "video")]
            Self::Video(video) => video.fill(frames),
        }
    }

    /// Applies `make` to the first of the `upcoming` frames, and to as many more as can be had at once.
    pub(super) fn next<R: Send>(
        &mut self,
        upcoming: &[usize],
        make: impl Fn(Picture<'_>) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        match self {
            Self::Images(images) => {
                let batch = upcoming.par_iter().take(rayon::current_num_threads());
                batch.map(|&index| images.with_picture(index, &make)).collect()
            }
            Self::Array(array) => vec![array.with_picture(upcoming[0], make)],
            #[cfg(feature = "video")]
            Self::Video(video) => vec![video.with_picture(upcoming, make)],
        }
    }
}
