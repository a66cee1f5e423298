#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod boxes;

pub use boxes::{BoxTracker, Detection, write_mot};
