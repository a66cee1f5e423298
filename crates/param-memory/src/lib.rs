#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod memory;
mod mirror;
mod param;
mod rows;

pub use error::{Error, ErrorKind};
pub use memory::Memory;
pub use mirror::{Mirror, Remote};
pub use ndarray;
pub use param::{Param, Remap};
