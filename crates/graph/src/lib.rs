#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod error;
mod graph;
mod layout;
mod levels;
pub mod memory;
mod node;
pub mod ops;
pub mod passes;
pub mod reference;
pub mod schedule;
mod value;
mod window;

pub use ndarray;

pub use error::{Error, ErrorKind};
pub use graph::Graph;
pub use layout::{Layout, Span};
pub use node::{Epilogue, Node, Source};
pub use value::{DType, Origin, Port, Value, ValueId, Variable, element_count};
pub use window::Window;
