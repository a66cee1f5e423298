#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arrays;
mod error;
mod export;
#[cfg(feature = "runtime")]
mod file;
#[cfg(feature = "runtime")]
mod graph;
#[cfg(feature = "runtime")]
mod import;
#[cfg(feature = "runtime")]
mod quantize;
#[cfg(feature = "runtime")]
mod tune;

pub use arrays::{Port, Value};
pub use error::{Error, ErrorKind};
pub use export::Export;
#[cfg(feature = "runtime")]
pub use graph::Graph;
pub use ndarray;
#[cfg(feature = "runtime")]
pub use quantize::{Quantization, Quantizer};
#[cfg(feature = "runtime")]
pub use tune::Tunable;
