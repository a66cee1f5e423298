#![doc = include_str!("../README.md")]
// Not `forbid`, which ndarray's `s!` cannot be used under.
#![deny(unsafe_code)]

mod account;
mod array;
#[cfg(feature = "images")]
mod batches;
#[cfg(feature = "images")]
mod collection;
#[cfg(feature = "images")]
mod copies;
mod dataset;
mod error;
mod formats;
#[cfg(feature = "images")]
mod grouping;
#[cfg(feature = "images")]
mod holdout;
#[cfg(feature = "images")]
mod info;
mod io;
mod layout;
mod loader;
mod named;
mod names;
mod normalize;
#[cfg(feature = "images")]
mod random;
mod reading;
mod split;

pub use fatwood_fetch::{Cached, Fetcher, Progress, Source};
#[cfg(feature = "images")]
pub use fatwood_images::{Bounds, Framing};
#[cfg(feature = "images")]
pub use fatwood_video_io::{Frame, Preprocess, Resize};
pub use ndarray;

pub use account::{Account, Reason, Skipped, Unit};
pub use array::AnyArray;
#[cfg(feature = "images")]
pub use batches::{Augment, Batch, BatchBytes, Batches, Epoch};
#[cfg(feature = "images")]
pub use collection::{Collection, Object, Splits, Survey};
#[cfg(feature = "images")]
pub use copies::{Copies, Twin};
pub use dataset::{Dataset, Images};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "images")]
pub use info::Info;
pub use io::idx::read_idx;
pub use layout::{Layout, to_layout};
pub use loader::{Loader, load};
pub use named::catalogue::names;
pub use normalize::{Moments, normalize, normalize_with_moments};
pub use split::Split;
