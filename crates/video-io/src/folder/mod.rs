//! Folders of frames.

mod list;

pub use list::{is_image_path, list_frames};
