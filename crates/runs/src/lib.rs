#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod data;
mod error;
mod folder;
mod run;
mod settings;

pub use error::{Error, ErrorKind};
pub use run::{Event, Outcome};
pub use settings::{OptimizerKind, ScheduleKind, Training};
