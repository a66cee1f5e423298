//! How frames are to be written.

use std::ops::RangeInclusive;

use crate::{Channels, Error, Result};

/// The rate of a written video, and of a folder or array that is read, unless another is given.
pub const DEFAULT_FPS: f64 = 24.0;

pub(crate) const PIXEL_ASPECTS: RangeInclusive<f64> = 0.01..=100.0;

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
    pub(crate) overwrite: bool,
    pub(crate) pixel_aspect: Option<f64>,
    pub(crate) sound: bool,
    pub(crate) keep_numbers: bool,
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
            overwrite: false,
            pixel_aspect: None,
            sound: true,
            keep_numbers: false,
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

    /// Whether the numbered frames that a folder holds are replaced, all of them, once the new ones are
    /// complete. By default such a folder is refused, and one with other images always is.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// How many times wider than high a player shows each pixel of a video, from 0.01 to 100. The default is 1.
    pub fn pixel_aspect(self, pixel_aspect: f64) -> Self {
        Self { pixel_aspect: Some(pixel_aspect), ..self }
    }

    /// Whether a copy of a video file keeps its sound where that still fits the frames. By default it does.
    pub fn sound(self, sound: bool) -> Self {
        Self { sound, ..self }
    }

    /// Whether the frames that are copied to a folder are named by their indices in the clip, and not counted from 0.
    pub fn keep_numbers(self, keep_numbers: bool) -> Self {
        Self { keep_numbers, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if let Some(aspect) = self.pixel_aspect.filter(|aspect| !PIXEL_ASPECTS.contains(aspect)) {
            return Err(Error::input(format_args!(
                "the pixel aspect must be between 0.01 and 100, not {aspect}"
            )));
        }
        self.fps.map_or(Ok(()), check_fps)
    }
}

pub(crate) fn check_fps(fps: f64) -> Result<()> {
    if (0.001..=10_000.0).contains(&fps) {
        return Ok(());
    }
    Err(Error::input(format_args!("the frame rate must be between 0.001 and 10000, not {fps}")))
}
