//! Rewrites of a graph. Each keeps what the graph computes, and its values' ids.
//!
//! A back end calls them in this order: [`prune`], [`fold`], [`fuse`], for training [`differentiate`] and [`fuse`]
//! again, [`hoist`], [`choose_layouts`] and [`prune`]. Then it plans [memory](crate::memory) and the
//! [schedule](crate::schedule).

mod autodiff;
mod fold;
mod fuse;
mod hoist;
mod layouts;
mod prune;

pub use autodiff::differentiate;
pub use fold::fold;
pub use fuse::fuse;
pub use hoist::hoist;
pub use layouts::choose_layouts;
pub use prune::prune;
