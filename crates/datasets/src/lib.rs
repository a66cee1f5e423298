#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod array;
mod dataset;
mod error;
mod formats;
mod io;
mod layout;
mod loader;
mod named;
mod normalize;
mod split;

pub use array::AnyArray;
pub use dataset::{Dataset, Images};
pub use error::{Error, ErrorKind, Result};
pub use fatwood_fetch::{Fetcher, Progress, Source};
pub use io::idx::read_idx;
pub use layout::{Layout, to_layout};
pub use loader::{Loader, load};
pub use named::catalogue::names;
pub use ndarray;
pub use normalize::normalize;
pub use split::Split;
