#![doc = include_str!("../README.md")]

mod check;
mod code;
mod device;
mod error;
mod kernel;
mod kernels;
mod program;
mod session;
mod settings;
mod slot;
mod tile;

pub use check::{Timing, Trial, Verdict};
pub use device::{Adapter, AdapterKind, Counts, Gpu, Request};
pub use error::{Error, ErrorKind};
pub use program::Program;
pub use session::{Bindings, Outputs, Session, Weights};
pub use tile::Tile;
