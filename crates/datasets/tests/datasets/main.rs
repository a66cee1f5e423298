//! The crate as its users call it.

#[cfg(feature = "images")]
mod account;
#[cfg(feature = "images")]
mod batches;
#[cfg(feature = "images")]
mod boxes;
mod cifar;
#[cfg(feature = "images")]
mod copies;
mod csv;
mod idx;
#[cfg(feature = "images")]
mod label_sets;
mod named;
mod npz;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "images")]
mod pictures;
mod support;
mod transforms;
