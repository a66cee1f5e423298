#![doc = include_str!("../README.md")]
// Not `forbid`, which ndarray's `s!` cannot be used under.
#![deny(unsafe_code)]

mod answer_options;
mod answers;
mod architectures;
mod batch;
mod changes;
mod checkpoint;
mod classifier;
mod detector;
mod embedding;
mod engine;
mod error;
mod inputs;
mod labelling;
mod lines;
mod load;
mod onnx;
mod opening;
mod pictures;
mod prediction;
mod predictor;
mod pretrained;
mod problem;
mod regularizing;
mod runner;
mod saving;
mod search;
mod timing;
mod torchvision;
mod tuning;
mod unit_length;
mod words;

pub use fatwood_images::Bounds;
#[cfg(feature = "onnx")]
pub use fatwood_onnx::Quantization;
pub use fatwood_onnx::{Port, Value};
pub use fatwood_video_io::Preprocess;

pub use answer_options::AnswerOptions;
pub use answers::{Answer, AnswerFormat, Answers, Segment, Tally};
pub use architectures::{Architecture, convnet, mlp};
pub use changes::PreprocessChanges;
pub use checkpoint::Checkpoint;
pub use classifier::Classifier;
pub use detector::{BoxDecoder, BoxLoss, BoxRecall, Detection, Detector};
pub use embedding::{Embedder, Embeddings};
pub use error::{Error, ErrorKind};
pub use inputs::{Inputs, Origin};
pub use labelling::Labelling;
pub use lines::read_lines;
pub use load::{Load, load};
pub use onnx::export;
#[cfg(feature = "onnx")]
pub use onnx::quantize::QuantizeOptions;
pub use opening::{Open, open};
pub use prediction::{Guess, Prediction};
pub use predictor::{Predictor, Question};
pub use problem::Problem;
#[cfg(feature = "onnx")]
pub use runner::Ran;
pub use runner::Runner;
pub use search::{Found, Hit, Query, Search, SearchProgress};
pub use timing::StepTime;
pub use unit_length::to_unit_length;
pub use words::TextEmbedder;
