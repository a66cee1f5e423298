#![doc = include_str!("../README.md")]

mod adjust;
mod bounds;
mod decode;
mod draw;
mod encode;
mod error;
mod format;
mod frame;
mod framing;
mod list;
mod marks;
mod memory;
mod orientation;
mod preprocess;
mod resize;

pub use ndarray;

pub use adjust::Adjustment;
pub use bounds::{Bounds, suppress};
pub use decode::{Decoder, Pixels, libheif_version, quiet_decoder_panics};
pub use draw::{distinct_colour, draw_dot};
pub use error::{Error, ErrorKind, Result};
pub use format::Format;
pub use frame::{Frame, MAX_PIXELS};
pub use framing::{Fitted, Framing, Placement, Sizing};
pub use list::{EXTENSIONS, is_image_path, list_frames};
pub use marks::{Mark, draw_boxes};
pub use preprocess::Preprocess;
pub use preprocess::settings::{PreprocessBuilder, Resize, Rounding};
pub use resize::Filter;

/// What `fatwood-video-io` and `fatwood-datasets` build on. It may change in any version.
#[doc(hidden)]
pub mod internal {
    pub use crate::decode::{catch_panic, stored_size};
    pub use crate::error::about;
    pub use crate::frame::check_size;
    pub use crate::list::{has_extension, list};
    pub use crate::memory::zeroed;
    pub use crate::orientation::Orientation;
}
