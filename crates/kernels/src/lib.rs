#![doc = include_str!("../README.md")]

mod block;
mod buffer;
mod conv;
mod cpu;
mod elementwise;
mod isa;
mod linear;
mod max_pool;
mod optimizers;
mod product;
mod shared;
mod threads;
mod transpose;
mod window;

pub use buffer::Buffer;
pub use conv::{Conv, ConvGradient, PackedConv};
pub use cpu::Cpu;
pub use elementwise::{add, dropout, fill, relu, relu_backward};
pub use isa::Isa;
pub use linear::Linear;
pub use max_pool::MaxPool;
pub use optimizers::{AdamStep, SgdStep};
pub use transpose::transpose;
pub use window::{Image, Window};
