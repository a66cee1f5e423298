#![doc = include_str!("../README.md")]

pub use fatwood_datasets as datasets;
pub use fatwood_fetch as fetch;
pub use fatwood_files as files;
#[cfg(feature = "gpu")]
pub use fatwood_gpu as gpu;
pub use fatwood_hub as hub;
pub use fatwood_images as images;
pub use fatwood_kernels as kernels;
pub use fatwood_models as models;
pub use fatwood_motion as motion;
pub use fatwood_nn as nn;
pub use fatwood_onnx as onnx;
pub use fatwood_param_memory as param_memory;
pub use fatwood_runs as runs;
#[cfg(feature = "serve")]
pub use fatwood_serve as serve;
pub use fatwood_trainer as trainer;
pub use fatwood_video_io as video_io;
pub use fatwood_weights as weights;
pub use ndarray;
