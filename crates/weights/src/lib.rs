#![doc = include_str!("../README.md")]

#[cfg(target_endian = "big")]
compile_error!(
    "fatwood-weights lends out little-endian bytes as numbers, so it needs a little-endian target"
);

mod dtype;
mod element;
mod error;
mod formats;
mod info;
mod layout;
mod limits;
mod pickle;
mod save;
mod source;
mod storage;
mod stored;
mod tensor;
mod weights;

pub use {half, ndarray};

pub use dtype::DType;
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use formats::Format;
pub use info::{Info, TensorInfo, info};
pub use save::{convert, save, save_with_metadata};
pub use tensor::Tensor;
pub use weights::Weights;
