#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod epoch;
mod error;
mod feed;
mod gradient;
mod learner;
mod loss;
mod model;
mod optimizer;
mod random;
mod regularizer;
mod report;
mod ritual;
mod samples;
mod schedule;
mod state;
mod trainer;

pub use error::{BoxError, Error, ErrorKind};
pub use fatwood_kernels::{Cpu, Isa};
pub use fatwood_param_memory::{Memory, Param};
pub use fatwood_weights::{Tensor, Weights};
pub use feed::{Batches, Feed};
pub use gradient::Clip;
pub use learner::Learner;
pub use loss::{Accuracy, CrossEntropy, Loss, Metric, Mse};
pub use model::{Mode, Model};
pub use ndarray;
pub use optimizer::{Adagrad, Adam, AdamW, Adaptive, Group, Optimizer, RmsProp, Sgd, Update};
pub use regularizer::{Decay, L1L2, Regularizer};
pub use report::{Score, Step, Summary};
pub use ritual::{Plain, Ritual};
pub use samples::{Batch, Inputs, Samples, Targets};
pub use schedule::{Annealing, Constant, Cosine, OneCycle, Pace, Progress, Schedule};
pub use state::State;
pub use trainer::Trainer;
