use crate::cpu::CHUNK;
use crate::{Cpu, map, scalar, zip};

/// Sets every element to `value`.
pub fn fill(cpu: &Cpu, values: &mut [f32], value: f32) {
    cpu.for_chunks(
        values,
        CHUNK,
        #[inline(always)]
        |_, chunk| chunk.fill(value),
    );
}

/// Copies `x` to `y`.
pub fn copy(cpu: &Cpu, x: &[f32], y: &mut [f32]) {
    map(cpu, Some(x), y, |x| x);
}

/// Adds `x` to `y`.
pub fn add(cpu: &Cpu, x: &[f32], y: &mut [f32]) {
    zip(cpu, None, Some(x), y, |y, x| y + x);
}

/// Adds the start of `x` to `y`, on this thread.
#[inline(always)]
pub(crate) fn add_into(x: &[f32], y: &mut [f32]) {
    let x = &x[..y.len()];
    for (y, x) in y.iter_mut().zip(x) {
        *y += x;
    }
}

/// `y = a + b`, through ReLU if asked.
pub fn sum(cpu: &Cpu, [a, b]: [&[f32]; 2], relu: bool, y: &mut [f32]) {
    zip(cpu, Some(a), Some(b), y, move |a, b| if relu { scalar::relu(a + b) } else { a + b });
}

/// `y = max(x, 0)`; a NaN stays one.
pub fn relu(cpu: &Cpu, x: &[f32], y: &mut [f32]) {
    map(cpu, Some(x), y, scalar::relu);
}

/// Turns the gradient of a ReLU's output `y` into that of its input.
pub fn relu_backward(cpu: &Cpu, y: &[f32], gradient: &mut [f32]) {
    zip(cpu, None, Some(y), gradient, relu_gradient);
}

#[inline(always)]
pub(crate) fn relu_gradient(dy: f32, y: f32) -> f32 {
    if y <= 0.0 { 0.0 } else { dy }
}

/// Copies `x` to `y`, zeroing each value with the given probability and scaling the rest to keep the mean.
///
/// The choice depends on `seed` and the value's index alone, so the same call on a gradient is the backward pass.
pub fn dropout(cpu: &Cpu, probability: f32, seed: u64, x: &[f32], y: &mut [f32]) {
    assert!((0.0..=1.0).contains(&probability), "{probability} is no probability");
    assert_eq!(x.len(), y.len(), "slices differ in length");
    let threshold = (f64::from(probability) * 2f64.powi(64)) as u64;
    let scale = if probability < 1.0 { 1.0 / (1.0 - probability) } else { 0.0 };
    let key = split_mix(seed, 0);
    cpu.for_chunks(
        y,
        CHUNK,
        #[inline(always)]
        |start, y| {
            for (i, (y, &x)) in y.iter_mut().zip(&x[start..]).enumerate() {
                *y = x * if split_mix(key, (start + i) as u64) < threshold { 0.0 } else { scale };
            }
        },
    );
}

/// Draw number `index` of the SplitMix64 generator, which can jump to any draw.
#[inline(always)]
fn split_mix(seed: u64, index: u64) -> u64 {
    let z = seed.wrapping_add((index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}
