//! Exported networks against the engine that they came from, and the runtime on files of other makers.

mod export;
mod graph;
mod import;
mod quantize;
mod support;
