#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod checkpoint;
mod download;
mod error;
mod export;
mod files;
mod hf;
mod hub;
mod hubconf;
mod inventory;
mod python;
mod repo;
mod service;
mod settings;

pub use download::Download;
pub use error::{Error, ErrorKind};
pub use export::{Call, Sample};
pub use fatwood_fetch::{Cached, Fetcher, Progress};
pub use fatwood_weights::Weights;
pub use hf::HfModel;
pub use hub::Hub;

/// Property tests try the same inputs on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
