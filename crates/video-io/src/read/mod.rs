//! Reading clips and frames as arrays.

mod selection;
mod source;
mod stream;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use fatwood_images::internal::{about, zeroed};
use ndarray::{Array3, Array4, Axis};

pub use self::selection::Selection;
use self::source::Source;
pub use self::stream::{Stream, Timed};
use crate::folder::with_image;
use crate::pixels::{Canvas, Format, Picture};
use crate::read_options::ReadOptions;
use crate::timeline::Timeline;
use crate::{Channels, Error, ErrorKind, Frame, Result, Sample};

/// Reads the selected `frames` of a video file, a folder of frames or a `.npy` clip into one array.
///
/// # Errors
/// As [`Reader::open`] and [`Reader::read`].
pub fn read_video<T: Sample>(
    path: impl AsRef<Path>,
    frames: impl Into<Selection>,
    options: &ReadOptions,
) -> Result<Array4<T>> {
    Reader::open_with(path, options)?.read(frames)
}

/// Reads one image as RGB. As `f32`, a 16-bit image keeps its precision.
///
/// # Errors
/// As [`Frame::open`].
pub fn read_frame<T: Sample>(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Array3<T>> {
    options.check()?;
    with_image(path.as_ref(), |picture| picture.to_array(options.resolution, options.channels))
}

/// What a clip holds.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The number of pictures that a player shows. It is counted, not estimated.
    pub frames: usize,
    /// The rows of the first upright frame, before any resizing.
    pub height: usize,
    /// The columns of the first upright frame, before any resizing.
    pub width: usize,
    /// A video file's mean number of frames per second.
    pub fps: Option<f64>,
    /// A video file's length in seconds.
    pub duration: Option<f64>,
    /// FFmpeg's name for a video file's codec.
    pub codec: Option<&'static str>,
    /// How many times wider than high a player shows each upright pixel of a video file.
    pub pixel_aspect: Option<f64>,
    /// For a video file in HDR, its transfer function: `"HLG"` or `"PQ"`.
    pub hdr: Option<&'static str>,
}

/// An open clip: a video file, a folder of frames, a `.npy` array, or one image.
///
/// Frame `i` is the `i`-th picture that a player shows, however and in whatever order it is asked for.
pub struct Reader {
    path: PathBuf,
    source: Source,
    timeline: Timeline,
    resolution: Option<[usize; 2]>,
    channels: Channels,
}

/// The most that [`Reader::for_each_batch`] holds, unless one frame is larger.
const BATCH_BYTES: usize = 32 << 20;

impl Reader {
    /// Opens a clip with the default options. A file's kind is told from its content.
    ///
    /// # Errors
    /// If the clip is missing, cut off, has no frames, or is in a format that this build does not read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ReadOptions::new())
    }

    /// Opens a clip.
    ///
    /// # Errors
    /// As [`open`](Self::open), or if an option is out of range.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let path = path.as_ref();
        options.check()?;
        let source = about(path, || Source::open(path, options))?;
        let timeline = source.timeline(options.fps);
        Ok(Self {
            path: path.to_owned(),
            source,
            timeline,
            resolution: options.resolution,
            channels: options.channels,
        })
    }

    /// The clip's length, size, rate and look.
    pub fn info(&self) -> Info {
        let [height, width] = self.source.size();
        let video = self.source.video_facts();
        Info {
            frames: self.times().len(),
            height,
            width,
            fps: video.map(|_| self.timeline.fps),
            duration: video.map(|_| self.timeline.duration),
            codec: video.map(|video| video.codec),
            pixel_aspect: video.map(|video| video.pixel_aspect),
            hdr: video.and_then(|video| video.hdr),
        }
    }

    /// When each frame is shown, in seconds from the first.
    pub fn times(&self) -> &[f64] {
        &self.timeline.times
    }

    /// The index of the frame that is on show `seconds` after the first.
    ///
    /// # Errors
    /// If that is before the start, or not before the end.
    pub fn index_at(&self, seconds: f64) -> Result<usize> {
        // Lets `0.1 + 0.7` find the frame that starts at 0.8.
        const ROUNDING: f64 = 1e-9;
        let duration = self.timeline.duration;
        if !(0.0..duration).contains(&seconds) {
            let cause = format_args!("{seconds} s is outside the clip, which lasts {duration:.3} s");
            return Err(Error::new(ErrorKind::OutOfRange, cause).at(&self.path));
        }
        Ok(self.times().partition_point(|&time| time <= seconds + ROUNDING) - 1)
    }

    /// Reads the selected `frames` into one array. They are decoded in the file's order, each once.
    ///
    /// # Errors
    /// If a frame is past the end or damaged, the frames differ in size and no resolution is set, or the
    /// array would not fit in memory.
    pub fn read<T: Sample>(&mut self, frames: impl Into<Selection>) -> Result<Array4<T>> {
        let indices = self.resolve(frames.into())?;
        let format = self.format(&indices)?;
        self.read_as(&indices, format)
    }

    /// Reads one frame. Asking for rising indices carries on from the last, without a seek.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn frame<T: Sample>(&mut self, index: usize) -> Result<Array3<T>> {
        Ok(self.read([index])?.remove_axis(Axis(0)))
    }

    /// Reads the frame that is on show `seconds` after the first.
    ///
    /// # Errors
    /// As [`index_at`](Self::index_at) and [`read`](Self::read).
    pub fn frame_at<T: Sample>(&mut self, seconds: f64) -> Result<Array3<T>> {
        self.frame(self.index_at(seconds)?)
    }

    /// Gives the selected `frames` one at a time, as arrays. Unless a resolution is set, each has its own size.
    ///
    /// # Errors
    /// If a frame is past the end.
    pub fn stream<T: Sample>(&mut self, frames: impl Into<Selection>) -> Result<Stream<'_, Array3<T>>> {
        let indices = self.resolve(frames.into())?;
        let resolution = self.resolution;
        let channels = self.channels;
        Ok(Stream::new(self, indices, Box::new(move |picture| picture.to_array(resolution, channels))))
    }

    /// Like [`stream`](Self::stream), but gives [`Frame`]s.
    ///
    /// # Errors
    /// If a frame is past the end.
    pub fn frames(&mut self, frames: impl Into<Selection>) -> Result<Stream<'_, Frame>> {
        let indices = self.resolve(frames.into())?;
        let resolution = self.resolution;
        let make =
            move |picture: Picture<'_>| Frame::from_array(picture.to_array(resolution, Channels::Last)?);
        Ok(Stream::new(self, indices, Box::new(make)))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// A video file's sound for `length` seconds, from so many after the first frame.
    #[cfg(feature = "video")]
    pub(crate) fn sound(&self, start: f64, length: f64) -> Option<crate::video::Stretch> {
        let Source::Video(video) = &self.source else { return None };
        video.sound(self.timeline.offset + start, length)
    }

    pub(crate) fn resolve(&self, frames: Selection) -> Result<Vec<usize>> {
        about(&self.path, || frames.resolve(self.times().len()))
    }

    /// What the frames at `indices` are read as. Mixed sizes are refused here if headers show them.
    pub(crate) fn format(&self, indices: &[usize]) -> Result<Format> {
        let size = match (self.resolution, &self.source) {
            (Some(resolution), _) => resolution,
            (None, Source::Images(images)) => images.common_size(indices)?,
            (None, source) => source.size(),
        };
        Ok(Format { size, channels: self.channels, resize: self.resolution.is_some() })
    }

    /// Hands `work` the frames at `indices`, in that order, a bounded number at a time.
    pub(crate) fn for_each_batch<T: Sample>(
        &mut self,
        indices: &[usize],
        format: Format,
        mut work: impl FnMut(&[usize], Array4<T>) -> Result<()>,
    ) -> Result<()> {
        let batch = (BATCH_BYTES / size_of::<T>() / format.len()).max(1);
        indices.chunks(batch).try_for_each(|indices| work(indices, self.read_as(indices, format)?))
    }

    fn read_as<T: Sample>(&mut self, indices: &[usize], format: Format) -> Result<Array4<T>> {
        let [a, b, c] = format.shape();
        let len = format.len();
        let shape = [indices.len(), a, b, c];
        about(&self.path, || {
            let mut samples = zeroed(&shape)?;
            let mut firsts = BTreeMap::new();
            let mut repeats = Vec::new();
            for (slot, (&index, samples)) in indices.iter().zip(samples.chunks_exact_mut(len)).enumerate() {
                let (first, _) = firsts.entry(index).or_insert_with(|| (slot, Canvas::new(samples, format)));
                if *first != slot {
                    repeats.push((*first, slot));
                }
            }
            self.source.fill(firsts.into_iter().map(|(index, (_, canvas))| (index, canvas)).collect())?;
            for (first, slot) in repeats {
                samples.copy_within(first * len..(first + 1) * len, slot * len);
            }
            Array4::from_shape_vec(shape, samples).map_err(Error::input)
        })
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("path", &self.path).field("info", &self.info()).finish()
    }
}
