#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arrays;
mod blueprint;
mod compose;
mod describe;
mod device;
mod error;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod layers;
mod module;
mod modules;
mod network;
mod offload;
mod params;
mod passes;
mod profile;
mod programs;
mod record;
mod resize;
mod scope;
mod sessions;
mod state;
mod statistics;
mod steps;
mod transfer;
mod transformer;

pub use compose::{Layer, Residual, Sequential};
pub use describe::{LayerInfo, LayerKind};
pub use device::{Device, DeviceKind};
pub use error::{Error, ErrorKind};
pub use fatwood_graph::ValueId;
pub use fatwood_graph::ops::{CustomOp, OnnxAttribute, OnnxOperator};
pub use fatwood_kernels::{Cpu, Isa, Precision, Unsupported};
pub use fatwood_trainer::{Named, NamedArrays};
pub use fatwood_weights::Weights;
pub use layers::{
    AvgPool2d, BatchNorm, Conv2d, Dropout, Flatten, GlobalAvgPool, Linear, MaxPool2d, Pair, Relu, WindowInfo,
};
pub use module::Module;
pub use modules::{
    Embedding, GroupNorm, Hardsigmoid, Hardswish, Relu6, Sigmoid, Silu, Softmax, StochasticDepth, Tanh,
};
pub use ndarray;
pub use network::Network;
pub use offload::{Offload, OffloadProgram};
pub use params::{Fill, Init};
pub use profile::{Profile, StepProfile};
pub use scope::Scope;
pub use transformer::{Attention, Gelu, LayerNorm, LayerScale, TokenPool, Tokens};
