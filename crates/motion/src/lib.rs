#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod boxes;
mod error;
mod flow;
mod frame;
mod lanes;
mod points;

pub use boxes::{BoxTracker, Detection, assign, write_mot};
pub use error::{Error, ErrorKind, Result};
pub use flow::{Quality, flow_colours, flow_scale, optical_flow, write_flo};
pub use ndarray;
pub use points::{PointTracker, Queries, track_points};
