#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod any_model;
mod calibration;
mod conclusion;
mod course;
mod data;
mod doubts;
mod epochs;
mod error;
mod evaluation;
mod event;
mod export;
mod feed;
mod files;
mod filters;
mod folder;
mod held_out;
mod holdout;
mod imported;
mod journal;
mod loaders;
mod logits;
mod matching;
mod measure;
mod metrics;
mod network;
mod optimizing;
mod output;
mod recipe;
mod record;
mod replaced;
mod report;
mod resuming;
mod run;
mod scoring;
mod settings;
mod setup;
mod start;
mod tasks;

pub use error::{Error, ErrorKind};
pub use evaluation::{BoxEvaluation, ClassScore, Coverage, Evaluation, Mistake, Reliability, Row, Tradeoff};
pub use event::{Event, Pass, Plan, Task};
pub use export::export;
pub use measure::{Measure, Score};
pub use metrics::Epoch;
pub use network::{load_network, load_network_as};
pub use output::is_run_file;
pub use recipe::Recipe;
pub use run::Outcome;
pub use scoring::Scoring;
pub use settings::{
    Augmentation, ClassWeights, ColorJitter, Freeze, OptimizerKind, ScheduleKind, Training, Twins,
};
