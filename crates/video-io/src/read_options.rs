//! How frames are to be read.

use fatwood_images::internal::check_size;

use crate::write_options::check_fps;
use crate::{Channels, DEFAULT_FPS, Result};

/// How frames are read. By default they keep their size and have their channels first.
#[derive(Clone, Debug)]
#[must_use]
#[cfg_attr(not(feature = "video"), allow(dead_code))]
pub struct ReadOptions {
    pub(crate) resolution: Option<[usize; 2]>,
    pub(crate) channels: Channels,
    pub(crate) extensions: Vec<String>,
    pub(crate) fps: f64,
    pub(crate) threads: usize,
    pub(crate) allow_network: bool,
    pub(crate) tone_map: Option<bool>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            resolution: None,
            channels: Channels::First,
            extensions: ["jpg", "jpeg", "png"].map(String::from).into(),
            fps: DEFAULT_FPS,
            threads: 0,
            allow_network: false,
            tone_map: None,
        }
    }
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Resizes every upright frame to `[height, width]`, as PyTorch's `F.interpolate(mode="bilinear")`
    /// does: half-pixel centres, no antialiasing.
    pub fn resolution(self, resolution: [usize; 2]) -> Self {
        Self { resolution: Some(resolution), ..self }
    }

    /// The layout of the arrays that are returned, and of a `.npy` clip that is read.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Which files of a folder are frames, in any case. The default is jpg, jpeg and png.
    pub fn extensions(self, extensions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { extensions: extensions.into_iter().map(Into::into).collect(), ..self }
    }

    /// The rate that gives time stamps to folders and arrays, which have none. The default is 24.
    pub fn fps(self, fps: f64) -> Self {
        Self { fps, ..self }
    }

    /// How many cores decode a video file. The default, 0, is the size of the current rayon pool, on
    /// which folders are always read.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Lets the path be an `http://` or `https://` address, and lets a playlist name such addresses.
    /// By default only local files are opened.
    pub fn allow_network(self, allow_network: bool) -> Self {
        Self { allow_network, ..self }
    }

    /// Whether a video in HDR or a wide gamut is converted to ordinary colours. Its own values look pale.
    ///
    /// By default arrays and frames keep those, and copies as videos or folders are converted.
    pub fn tone_map(self, tone_map: bool) -> Self {
        Self { tone_map: Some(tone_map), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_fps(self.fps)?;
        self.resolution.map_or(Ok(()), check_size)
    }
}
