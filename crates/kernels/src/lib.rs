#![doc = include_str!("../README.md")]
#![expect(clippy::needless_range_loop, reason = "counted loops over arrays unroll, and so stay in registers")]

mod attention;
mod average_pool;
mod batch_norm;
mod block;
mod buffer;
mod columns;
mod conv;
mod cpu;
mod elementwise;
mod fingerprint;
mod gelu;
mod isa;
mod layer_norm;
mod linear;
mod math;
mod max_pool;
mod optimizers;
mod panels;
mod precision;
mod product;
mod shared;
mod simd;
mod threads;
mod tokens;
mod transpose;
mod window;

pub use attention::Attention;
pub use average_pool::AveragePool;
pub use batch_norm::BatchNorm;
pub use buffer::Buffer;
pub use conv::{Conv, ConvGradient, PackedConv};
pub use cpu::Cpu;
pub use elementwise::{add, copy, dropout, fill, relu, relu_backward, sum};
pub use fingerprint::fingerprint;
pub use gelu::{gelu, gelu_backward};
pub use isa::Isa;
pub use layer_norm::{LayerNorm, add_scale_gradient, scale_columns};
pub use linear::{Linear, PackedLinear};
pub use max_pool::MaxPool;
pub use optimizers::{AdagradStep, AdamStep, RmsPropStep, SgdStep, scale, sum_of_squares};
pub use precision::{Precision, Unsupported};
pub use tokens::{TokenPool, Tokens};
pub use transpose::transpose;
pub use window::{Image, Window};
