#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod course;
mod data;
mod epochs;
mod error;
mod evaluation;
mod event;
mod export;
mod feed;
mod folder;
mod imported;
mod journal;
mod matching;
mod metrics;
mod output;
mod recipe;
mod record;
mod replaced;
mod report;
mod run;
mod scoring;
mod selection;
mod settings;
mod setup;
mod subject;

pub use error::{Error, ErrorKind};
pub use evaluation::{ClassScore, Evaluation, Mistake};
pub use event::{Event, Pass, Plan, Task};
pub use export::export;
pub use metrics::{Epoch, Score};
pub use output::is_run_file;
pub use recipe::Recipe;
pub use run::Outcome;
pub use scoring::{Scoring, load_network, load_network_as};
pub use settings::{Augmentation, ClassWeights, Freeze, OptimizerKind, ScheduleKind, Training};
