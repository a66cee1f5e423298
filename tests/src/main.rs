//! Tests that cross crates. `fixtures/make.py` made the expected values.

mod boxes;
mod classifier;
mod configs;
mod course;
mod detectors;
mod families;
mod frozen;
#[cfg(feature = "gpu")]
mod gpu;
#[cfg(unix)]
mod listing;
mod multi_label;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "onnx")]
mod onnx_parity;
mod own;
mod parity;
mod problems;
mod pytorch;
mod resume;
mod revision;
mod runs;
mod saving;
mod scores;
mod search;
#[cfg(feature = "serve")]
mod serving;
mod splits;
mod stored;
mod tuning;
mod vit;
#[cfg(feature = "text")]
mod words;

use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn floats(list: &serde_json::Value) -> Vec<f32> {
    serde_json::from_value(list.clone()).unwrap()
}

/// `tolerance` is a share of the largest expected value, or of `floor` if that is larger.
#[track_caller]
fn assert_close(got: &[f32], want: &[f32], tolerance: f32, floor: f32, what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    let limit = tolerance * want.iter().fold(floor, |scale, value| scale.max(value.abs()));
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= limit, "{what}: [{index}] is {got}, not {want}");
    }
}
