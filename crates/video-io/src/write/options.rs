//! How frames are to be written.

use crate::{Channels, Error, Result};

/// The rate of a written video, and of a folder or array that is read, unless another is given.
pub const DEFAULT_FPS: f64 = 24.0;

/// How frames are written. By default their channels come first; a video is H.264 at CRF 23 and 24 frames
/// per second; a folder gets zero-padded PNG files.
#[derive(Clone, Debug)]
#[must_use]
#[cfg_attr(not(feature = "video"), allow(dead_code))]
pub struct WriteOptions {
    pub(crate) channels: Channels,
    pub(crate) fps: Option<f64>,
    pub(crate) crf: Option<u8>,
    pub(crate) codec: Option<String>,
    pub(crate) encoder_options: Vec<(String, String)>,
    pub(crate) extension: String,
    pub(crate) zero_padded: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            channels: Channels::First,
            fps: None,
            crf: None,
            codec: None,
            encoder_options: Vec::new(),
            extension: "png".into(),
            zero_padded: true,
        }
    }
}

impl WriteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The layout of the arrays that are given.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// A video's frames per second, from 0.001 to 10,000.
    pub fn fps(self, fps: f64) -> Self {
        Self { fps: Some(fps), ..self }
    }

    /// A video's constant rate factor: lower is better and larger. Not every codec has one.
    pub fn crf(self, crf: u8) -> Self {
        Self { crf: Some(crf), ..self }
    }

    /// FFmpeg's name for a codec or an encoder, such as `hevc` or `libvpx-vp9`. The default is H.264, and
    /// VP9 in `.webm`.
    pub fn codec(self, codec: impl Into<String>) -> Self {
        Self { codec: Some(codec.into()), ..self }
    }

    /// Adds one of the encoder's own options, such as `preset` or `g`. An unknown name is an error.
    pub fn encoder_option(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.encoder_options.push((name.into(), value.to_string()));
        self
    }

    /// The format of a folder's frames: `png`, `jpg`, `webp`, `bmp` or `tiff`.
    pub fn extension(self, extension: impl Into<String>) -> Self {
        Self { extension: extension.into(), ..self }
    }

    /// Whether a folder's frame numbers get as many digits as the number of frames has.
    pub fn zero_padded(self, zero_padded: bool) -> Self {
        Self { zero_padded, ..self }
    }
}

pub(crate) fn check_fps(fps: f64) -> Result<()> {
    if (0.001..=10_000.0).contains(&fps) {
        return Ok(());
    }
    Err(Error::input(format_args!("the frame rate must be between 0.001 and 10000, not {fps}")))
}
