//! What is known of a clip's frames before they are read.

/// What only a video file states.
#[derive(Clone, Copy)]
pub(crate) struct VideoFacts {
    pub(crate) codec: &'static str,
    pub(crate) pixel_aspect: f64,
    pub(crate) hdr: Option<&'static str>,
}

/// When each frame is shown, in seconds from the first.
#[derive(Clone)]
pub(crate) struct Timeline {
    pub(crate) times: Vec<f64>,
    pub(crate) fps: f64,
    pub(crate) duration: f64,
    /// When the first frame is shown on the file's own clock.
    #[cfg_attr(not(feature = "video"), allow(dead_code))]
    pub(crate) offset: f64,
}

impl Timeline {
    pub(crate) fn even(len: usize, fps: f64) -> Self {
        Self {
            times: (0..len).map(|index| index as f64 / fps).collect(),
            fps,
            duration: len as f64 / fps,
            offset: 0.0,
        }
    }
}
