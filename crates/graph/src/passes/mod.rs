//! Rewrites of a graph. Each keeps what the graph computes, and its values' ids.
//!
//! A back end calls them in this order: [`prune`], [`sink_permutations`], [`fold`], [`fuse`], for training
//! [`differentiate`] and [`fuse`] again, [`hoist`], [`choose_layouts`], [`narrow`] and [`halve`]. Then it plans
//! [memory](crate::memory) and the [schedule](crate::schedule).

mod autodiff;
mod fold;
mod fuse;
mod halve;
mod hoist;
mod layouts;
mod narrow;
mod prune;
mod rebatch;
mod sink;

pub use autodiff::differentiate;
pub use fold::fold;
pub use fuse::fuse;
pub use halve::{Halves, halve};
pub use hoist::hoist;
pub use layouts::choose_layouts;
pub use narrow::narrow;
pub use prune::prune;
pub use rebatch::rebatch;
pub use sink::sink_permutations;
