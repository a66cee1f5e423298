//! The crate as its users meet it, against servers that the tests start on loopback.

mod cache;
mod environment;
mod http;
mod resume;
#[cfg(feature = "s3")]
mod s3;
mod support;
