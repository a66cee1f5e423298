#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod compose;
mod describe;
mod engine;
mod error;
mod layers;
mod network;
mod params;
mod profile;
mod resize;
mod state;
mod transfer;
mod transformer;

pub use compose::{Layer, Residual, Sequential};
pub use describe::{LayerInfo, LayerKind, WindowInfo};
pub use error::{Error, ErrorKind};
pub use fatwood_kernels::{Cpu, Isa, Precision, Unsupported};
pub use fatwood_weights::Weights;
pub use layers::{
    AvgPool2d, BatchNorm, Conv2d, Dropout, Flatten, GlobalAvgPool, Linear, MaxPool2d, Pair, Relu,
};
pub use ndarray;
pub use network::Network;
pub use params::Init;
pub use profile::{Profile, StepProfile};
pub use transformer::{Attention, Gelu, LayerNorm, LayerScale, TokenPool, Tokens};
