//! Which files the paths that a user names stand for.

mod folders;
mod names;
mod piped;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use fatwood_video_io::is_video_file;

use self::folders::Walk;
use crate::error::{Error, ErrorKind};

/// The files and folders to [label](crate::Classifier::label_all) or [embed](crate::Embedder::embed_all).
#[derive(Clone, Debug)]
#[must_use]
pub struct Inputs {
    paths: Vec<PathBuf>,
    lists: Vec<PathBuf>,
    videos: bool,
    pub(crate) sampling: Sampling,
}

/// Which frames of a video are taken.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sampling {
    Every(NonZeroUsize),
    /// So many, evenly spaced.
    Spread(NonZeroUsize),
    /// See [`Inputs::moments`].
    Moments,
}

/// Where a picture came from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Origin {
    /// The file.
    pub path: PathBuf,
    /// Its place in its video or folder, from 0. `None` for an image that was named by itself.
    pub frame: Option<usize>,
    /// When a video shows it, from its first frame.
    pub seconds: Option<f64>,
}

/// A picture or a video that is yet to be decoded.
#[derive(Debug)]
pub(crate) struct Source {
    pub origin: Origin,
    /// What came through a pipe, which cannot be read again.
    pub bytes: Option<Vec<u8>>,
}

/// An input that cannot be had. The error names it too.
#[derive(Debug)]
pub(crate) struct Failure {
    pub path: PathBuf,
    pub error: Error,
}

pub(crate) type Listed = Result<Source, Failure>;
/// Its length is known unless it waits on standard input.
pub(crate) type Listing = Box<dyn Iterator<Item = Listed> + Send>;

impl Source {
    fn file(path: PathBuf, frame: Option<usize>) -> Self {
        Self { origin: Origin { path, frame, seconds: None }, bytes: None }
    }

    /// A file that cannot be read is none.
    pub(crate) fn is_video(&self) -> bool {
        self.bytes.is_none()
            && self.origin.frame.is_none()
            && is_video_file(&self.origin.path).unwrap_or(false)
    }
}

impl Failure {
    fn new(path: &Path, fault: impl Into<fatwood_trainer::BoxError>) -> Self {
        Self { path: path.into(), error: Error::new(ErrorKind::Input, fault).at(path.display()) }
    }
}

impl Inputs {
    /// Images, videos (with the feature `video`) and folders. `-` is standard input, which may hold one picture or
    /// a [list](Inputs::list).
    ///
    /// A folder's images come in natural order (`2.png` before `10.png`), followed by those of its subfolders, through
    /// links too. Hidden files and folders of thumbnails are passed over, and other files are counted in a warning.
    /// That holds for its [videos](Inputs::videos) too, unless it has no images.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            lists: Vec::new(),
            videos: false,
            sampling: Sampling::Every(NonZeroUsize::MIN),
        }
    }

    /// Adds the files and folders that a text file names, one on each line or between zero bytes. Names count from the
    /// working folder.
    ///
    /// `-` is standard input. Each of its names is answered as it comes, so another program can hold a dialogue.
    pub fn list(mut self, path: impl Into<PathBuf>) -> Self {
        self.lists.push(path.into());
        self
    }

    /// Whether to take a folder's videos even if it has images. They come after those.
    pub fn videos(self, videos: bool) -> Self {
        Self { videos, ..self }
    }

    /// Takes only frames 0, `every`, 2 × `every` and so on of each video. Folders beside a video or a list hold photos,
    /// which are all taken. Where there is neither, it is the folders that hold the frames.
    pub fn every(self, every: NonZeroUsize) -> Self {
        Self { sampling: Sampling::Every(every), ..self }
    }

    /// Takes so many evenly spaced frames of each video: those that training and scoring take of a clip.
    pub fn frames(self, frames: NonZeroUsize) -> Self {
        Self { sampling: Sampling::Spread(frames), ..self }
    }

    /// Takes two frames for each second of a video, which is enough to find its moments. Of a short one it takes more, so
    /// that there are at least 64, or all.
    pub fn moments(self) -> Self {
        Self { sampling: Sampling::Moments, ..self }
    }

    /// The folders among the paths.
    pub(crate) fn folders(&self) -> Vec<&Path> {
        self.paths.iter().map(PathBuf::as_path).filter(|path| path.is_dir()).collect()
    }

    /// Each file, in order, or why it cannot be had.
    pub(crate) fn files(&self) -> Listing {
        let walk = Walk { step: self.folder_step(), videos: self.videos };
        let named = self.paths.iter().map(|path| match piped::is_pipe(path) {
            true => piped::picture_or_names(path.clone(), walk),
            false => Box::new(walk.files_of(path.clone()).into_iter()),
        });
        let listed = self.lists.iter().map(|list| piped::names(list.clone(), walk));
        let parts: Vec<_> = named.chain(listed).collect();
        if self.paths.iter().chain(&self.lists).any(|path| piped::is_standard_input(path)) {
            Box::new(parts.into_iter().flatten())
        } else {
            Box::new(parts.into_iter().flatten().collect::<Vec<_>>().into_iter())
        }
    }

    fn folder_step(&self) -> usize {
        let Sampling::Every(every) = self.sampling else { return 1 };
        let may_be_video =
            |path: &PathBuf| piped::is_pipe(path) || path.is_file() && is_video_file(path).unwrap_or(false);
        let has_others = || self.videos || !self.lists.is_empty() || self.paths.iter().any(may_be_video);
        if every.get() == 1 || has_others() { 1 } else { every.get() }
    }
}
