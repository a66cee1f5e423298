#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod check;
mod download;
mod error;
mod fetcher;
mod lock;
mod partial;
mod progress;
mod request;
mod retry;
mod source;
mod transport;

pub use check::Check;
pub use error::{Error, ErrorKind};
pub use fetcher::Fetcher;
pub use progress::Progress;
pub use request::Request;
pub use source::Source;
