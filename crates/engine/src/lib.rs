#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod call;
mod clock;
mod code;
mod error;
mod packed;
mod program;
mod recipe;
mod steps;

pub use clock::{NodeTime, Times};
pub use error::{Error, ErrorKind};
pub use packed::PackedWeights;
pub use program::{Bindings, Program, Session};
