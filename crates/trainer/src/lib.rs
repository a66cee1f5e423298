#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod average;
mod batches;
mod callback;
pub mod device;
mod early_stopping;
mod epoch;
mod error;
mod feed;
mod gradient;
mod held;
mod learner;
mod loss;
mod model;
mod named;
mod objective;
mod offload;
mod optimizer;
mod pixels;
mod random;
mod ranks;
mod regularizer;
mod relay;
mod report;
mod ritual;
mod samples;
mod schedule;
mod state;
mod together;
mod trainer;

pub use fatwood_kernels::{Cpu, Isa};
pub use fatwood_param_memory::{Memory, Param};
pub use fatwood_weights::{Tensor, Weights};
pub use ndarray;

pub use average::Ema;
pub use batches::Batches;
pub use callback::Callback;
pub use early_stopping::{EarlyStopping, Verdict};
pub use error::{BoxError, Error, ErrorKind};
pub use feed::Feed;
pub use gradient::Clip;
pub use learner::Learner;
pub use loss::{Accuracy, BinaryCrossEntropy, CrossEntropy, Huber, L1, Loss, Metric, Mse, TopK};
pub use model::{Mode, Model};
pub use named::{Named, NamedArrays};
pub use objective::Head;
pub use optimizer::{Adagrad, Adam, AdamW, Adaptive, Group, Optimizer, RmsProp, Sgd, Update};
pub use pixels::Pixels;
pub use ranks::Ranks;
pub use regularizer::{Decay, L1L2, Regularizer};
pub use report::{Epoch, Score, Step, Summary};
pub use ritual::{Noisy, Plain, Ritual, StochasticWeights};
pub use samples::{Batch, Inputs, Samples, Targets};
pub use schedule::{
    Annealing, Constant, Cosine, OneCycle, Pace, Progress, Schedule, StepDecay, Triangular, WarmRestarts,
    Warmup,
};
pub use state::State;
pub use trainer::Trainer;
