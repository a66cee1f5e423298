//! The crate as its users call it.

mod idx;
mod named;
mod npz;
mod support;
mod transforms;
