#![doc = include_str!("../README.md")]

mod average_pool;
mod batch_norm;
mod block;
mod buffer;
mod columns;
mod conv;
mod cpu;
mod elementwise;
mod fingerprint;
mod isa;
mod linear;
mod max_pool;
mod optimizers;
mod product;
mod shared;
mod simd;
mod threads;
mod transpose;
mod window;

pub use average_pool::AveragePool;
pub use batch_norm::BatchNorm;
pub use buffer::Buffer;
pub use conv::{Conv, ConvGradient, PackedConv};
pub use cpu::Cpu;
pub use elementwise::{add, copy, dropout, fill, relu, relu_backward, sum};
pub use fingerprint::fingerprint;
pub use isa::Isa;
pub use linear::Linear;
pub use max_pool::MaxPool;
pub use optimizers::{AdagradStep, AdamStep, RmsPropStep, SgdStep, scale, sum_of_squares};
pub use transpose::transpose;
pub use window::{Image, Window};
