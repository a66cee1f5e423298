#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod architectures;
mod classifier;
mod embedding;
mod error;
mod labelling;
mod pictures;
mod prediction;
mod pretrained;
mod tuning;

pub use architectures::{Architecture, convnet, mlp};
pub use classifier::Classifier;
pub use embedding::{Embedder, Embeddings};
pub use error::{Error, ErrorKind};
pub use fatwood_video_io::Preprocess;
pub use labelling::Labelling;
pub use pictures::{Inputs, Origin};
pub use prediction::{Guess, Prediction};
pub use pretrained::torchvision::{Load, load};
