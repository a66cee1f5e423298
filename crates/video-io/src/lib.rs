//! Images, frame folders, video files and point tracks as `ndarray` arrays.

mod error;
mod folder;
mod frame;

pub use error::{Error, ErrorKind, Result};
pub use folder::{is_image_path, list_frames};
pub use frame::{Filter, Frame, MAX_PIXELS};
pub use ndarray;
