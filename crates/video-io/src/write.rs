//! Writing arrays as videos, folders and images.

use std::fmt;
use std::path::{self, Path, PathBuf};

use fatwood_images::internal::about;
use ndarray::{ArrayRef3, ArrayRef4};

use crate::folder::FolderWriter;
use crate::pixels::{Picture, with_rgb};
#[cfg(feature = "video")]
use crate::video::VideoWriter;
use crate::write_options::WriteOptions;
use crate::{Channels, Error, ErrorKind, Frame, Result, Sample};

/// Writes a whole clip as a video file or a folder of frames.
///
/// # Errors
/// As the calls of [`Writer`].
pub fn write_video<T: Sample>(
    path: impl AsRef<Path>,
    video: &ArrayRef4<T>,
    options: &WriteOptions,
) -> Result<()> {
    let mut writer = Writer::create(path, options)?;
    video.outer_iter().try_for_each(|frame| writer.push(&frame))?;
    writer.finish()
}

/// Writes one image, as its extension says: png, jpg, webp, bmp or tiff. Parent folders are created.
///
/// `f32` samples are scaled by 255, rounded and clipped. Grey is repeated and alpha is dropped.
///
/// # Errors
/// If the frame does not have 1, 3 or 4 channels where `channels` says, or the file cannot be written.
pub fn write_frame<T: Sample>(
    path: impl AsRef<Path>,
    frame: &ArrayRef3<T>,
    channels: Channels,
) -> Result<()> {
    let path = path.as_ref();
    about(path, || {
        let rgb = with_rgb(frame.view(), channels, |rgb| T::picture(rgb).to_array(None, Channels::Last))?;
        Frame::from_array(rgb)?.save(path)
    })
}

/// Writes a clip a frame at a time. Nothing appears until [`finish`](Self::finish); a writer that is
/// dropped before that leaves nothing behind.
#[must_use = "nothing is written until `finish` is called"]
pub struct Writer {
    path: PathBuf,
    channels: Channels,
    /// Of the first frame.
    size: Option<[usize; 2]>,
    /// Gone after a failure, so that a clip with a hole cannot be finished.
    sink: Option<Sink>,
}

enum Sink {
    Folder(FolderWriter),
    #[cfg(feature = "video")]
    Video(VideoWriter),
}

impl Writer {
    /// Starts a video file, or a folder if `path` is one, has no extension or ends in a slash.
    ///
    /// A file that exists is replaced at the end. Parent folders are created at the end.
    ///
    /// # Errors
    /// If the extension or codec is unknown, the place is not writable, or the folder holds images that
    /// may not be [overwritten](WriteOptions::overwrite).
    pub fn create(path: impl AsRef<Path>, options: &WriteOptions) -> Result<Self> {
        Self::create_with(path.as_ref(), options, Heritage::default())
    }

    pub(crate) fn create_with(path: &Path, options: &WriteOptions, heritage: Heritage) -> Result<Self> {
        options.check()?;
        let sink = about(path, || Sink::create(path, options, heritage))?;
        Ok(Self { path: path.to_owned(), channels: options.channels, size: None, sink: Some(sink) })
    }

    /// Adds a frame. `f32` samples are scaled by 255, rounded and clipped. Grey is repeated and alpha is
    /// dropped.
    ///
    /// # Errors
    /// If the frame's shape is wrong or differs from the first, or encoding fails. The clip is then discarded.
    pub fn push<T: Sample>(&mut self, frame: &ArrayRef3<T>) -> Result<()> {
        about(&self.path, || {
            let mut sink = self.sink.take().ok_or_else(discarded)?;
            with_rgb(frame.view(), self.channels, |rgb| {
                let picture = T::picture(rgb);
                let size = picture.size();
                let first = *self.size.get_or_insert(picture.size());
                if size != first {
                    let cause = format_args!("a frame of size {size:?} follows frames of size {first:?}");
                    return Err(Error::new(ErrorKind::MixedSizes, cause));
                }
                sink.push(picture)
            })?;
            self.sink = Some(sink);
            Ok(())
        })
    }

    /// Completes the clip and puts it in its place.
    ///
    /// # Errors
    /// If there are no frames, one of them failed, or the output cannot be written.
    pub fn finish(self) -> Result<()> {
        about(&self.path, || match self.sink.ok_or_else(discarded)? {
            _ if self.size.is_none() => Err(Error::input("there are no frames to write")),
            Sink::Folder(folder) => folder.finish(),
            #[cfg(feature = "video")]
            Sink::Video(video) => video.finish(),
        })
    }
}

pub(crate) fn names_folder(path: &Path) -> bool {
    path.is_dir() || path.extension().is_none() || path.to_string_lossy().ends_with(path::is_separator)
}

fn discarded() -> Error {
    Error::input("the clip was discarded after an earlier error")
}

impl Sink {
    fn create(path: &Path, options: &WriteOptions, heritage: Heritage) -> Result<Self> {
        if names_folder(path) {
            return FolderWriter::create(path, options, heritage.numbers).map(Self::Folder);
        }
        #[cfg(feature = "video")]
        return VideoWriter::create(path, options, heritage.times, heritage.sound).map(Self::Video);
        #[cfg(not(feature = "video"))]
        Err(Error::unsupported("video files need the `video` feature; end the name with / for a folder"))
    }

    fn push(&mut self, picture: Picture<'_>) -> Result<()> {
        match self {
            Self::Folder(folder) => folder.push(picture),
            #[cfg(feature = "video")]
            Self::Video(video) => video.push(picture),
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("path", &self.path).field("size", &self.size).finish_non_exhaustive()
    }
}

/// What a copy keeps of its clip, besides the pixels.
#[derive(Default)]
pub(crate) struct Heritage {
    /// The names of a folder's frames.
    pub(crate) numbers: Option<Vec<usize>>,
    /// If the rate varies: when each frame is shown, and then when the last one ends.
    #[cfg_attr(not(feature = "video"), allow(dead_code))]
    pub(crate) times: Option<Vec<f64>>,
    #[cfg(feature = "video")]
    pub(crate) sound: Option<crate::video::Stretch>,
}
