#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod advice;
mod error;
mod finished;
mod names;
mod unfinished;

pub use error::Error;
pub use finished::{Finished, tuned_file};
pub use names::{
    CHECKPOINT, CONFIG, FILES, FORMAT, HELD_OUT, METRICS, MODEL, RECORD, REPLACED, REPLACED_WEIGHTS, REPORT,
    TUNED, best_epoch, best_name,
};
pub use unfinished::{Start, Unfinished};
