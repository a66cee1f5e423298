//! The manual's pages with Rust in them, so that `cargo test` compiles every snippet.
#![cfg(doctest)]

#[doc = include_str!("../../README.md")]
mod readme {}
#[doc = include_str!("../../docs/models.md")]
mod models {}
#[cfg(feature = "gpu")]
#[doc = include_str!("../../docs/gpu.md")]
mod gpu {}
#[doc = include_str!("../../docs/detection.md")]
mod detection {}
#[doc = include_str!("../../docs/words.md")]
mod words {}
#[doc = include_str!("../../docs/trainer.md")]
mod trainer {}
#[doc = include_str!("../../docs/networks.md")]
mod networks {}
#[cfg(feature = "serve")]
#[doc = include_str!("../../docs/serving.md")]
mod serving {}
