#![doc = include_str!("../README.md")]

mod config;
mod convert;
mod copy;
mod cut;
mod draw;
mod folder;
#[cfg(feature = "motion")]
mod motion;
mod npy;
mod pixels;
mod progress;
mod read;
mod read_options;
mod sniff;
mod timeline;
mod tracks;
mod trails;
#[cfg(feature = "video")]
mod video;
mod write;
mod write_options;

pub use fatwood_files::npy::Number;
pub use fatwood_images::{
    Error, ErrorKind, Filter, Frame, MAX_PIXELS, Preprocess, PreprocessBuilder, Resize, Result, Rounding,
    is_image_path, list_frames,
};
#[cfg(feature = "motion")]
pub use fatwood_motion::{Quality, Queries};
pub use ndarray;

pub use config::{Config, read_config};
pub use convert::{ConvertOptions, Dtype, convert};
pub use cut::Cut;
pub use draw::{DrawOptions, draw_on_clip, draw_tracks};
pub use folder::create_folder;
#[cfg(feature = "motion")]
pub use motion::{FlowOptions, TrackOptions, read_queries, track_clip, write_flow};
pub use pixels::{Channels, Sample};
pub use read::{Info, Reader, Selection, Stream, Timed, read_frame, read_video};
pub use read_options::ReadOptions;
pub use sniff::{is_image_start, is_video_file, is_video_path, is_video_start, list_videos};
pub use tracks::{read_tracks, write_tracks};
pub use write::{Writer, write_frame, write_video};
pub use write_options::{DEFAULT_FPS, WriteOptions};

/// The version and licence of the FFmpeg library in use, or `None` without the feature `video`.
pub fn ffmpeg_version() -> Option<String> {
    #[cfg(feature = "video")]
    return Some(video::version());
    #[cfg(not(feature = "video"))]
    None
}
