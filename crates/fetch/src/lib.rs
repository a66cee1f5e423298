#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cached;
mod check;
mod error;
mod fetcher;
mod head;
mod lock;
mod partial;
mod progress;
mod request;
mod retry;
mod source;
mod transport;
mod worker;

pub use cached::Cached;
pub use check::Check;
pub use error::{Error, ErrorKind};
pub use fetcher::Fetcher;
pub use head::Head;
pub use lock::Lock;
pub use progress::Progress;
pub use request::Request;
pub use source::Source;
