#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod feed;
mod learner;
mod loss;
mod model;
mod optimizer;
mod random;
mod regularizer;
mod report;
mod samples;
mod schedule;
mod trainer;

pub use error::{BoxError, Error, ErrorKind};
pub use fatwood_kernels::{Cpu, Isa};
pub use fatwood_param_memory::{Memory, Param};
pub use feed::{Batches, Feed};
pub use learner::{Learner, Plain, Ritual};
pub use loss::{Accuracy, CrossEntropy, Loss, Metric, Mse};
pub use model::{Mode, Model};
pub use ndarray;
pub use optimizer::{Adam, AdamW, Adaptive, Optimizer, Sgd};
pub use regularizer::{L1L2, Regularizer};
pub use report::{Score, Step, Summary};
pub use samples::{Batch, Inputs, Samples, Targets};
pub use schedule::{Annealing, Constant, Cosine, OneCycle, Pace, Progress, Schedule};
pub use trainer::Trainer;
