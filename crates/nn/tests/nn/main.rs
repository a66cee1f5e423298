//! What layers and networks promise beyond their numbers, which the workspace's tests compare with PyTorch's.

mod format_1;
mod modules;
mod network;

use fatwood_nn::ndarray::{Array, ArrayD};

fn wavy(shape: &[usize]) -> ArrayD<f32> {
    let values = (0..shape.iter().product()).map(|i: usize| (i as f32 * 1.7).sin());
    Array::from_shape_vec(shape, values.collect()).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug, E: std::fmt::Display>(result: Result<T, E>, expected: &str) {
    let message = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}
