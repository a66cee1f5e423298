//! Folders of frames.

mod list;
mod read;
mod write;

pub(crate) use list::has_extension;
pub use list::{is_image_path, list_frames};
pub(crate) use read::ImageFiles;
pub(crate) use write::FolderWriter;
