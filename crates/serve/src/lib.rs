#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batcher;
mod body;
mod builder;
mod connection;
mod error;
mod metrics;
mod model;
mod picture;
mod pipeline;
mod protocol;
mod refusal;
mod routes;
mod rows;
mod server;
mod token;

pub use axum;
pub use builder::Builder;
pub use error::{Error, ErrorKind};
pub use routes::Service;
pub use server::Server;
pub use token::Token;

/// For the fuzz target. It may change in any version.
#[doc(hidden)]
pub mod internal {
    pub use crate::protocol::is_inference_request;
}
