//! Every kernel against a naive twin in `f64`, on every instruction set of this CPU, and every backward pass
//! against finite differences of the twin's forward pass.

mod activation;
mod attention;
mod average_pool;
mod batch_norm;
mod bf16;
mod bf16_products;
mod conv;
mod elementwise;
mod gelu;
mod grouped;
mod guards;
mod integer;
mod layer_norm;
mod linear;
mod max_pool;
mod mixed;
mod optimizers;
mod pointwise;
mod reduce;
mod strided;
mod threads;
mod tokens;

use std::io::Write;

use fatwood_kernels::{Cpu, Isa};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

fn cpus() -> Vec<Cpu> {
    Isa::available().into_iter().map(|isa| Cpu::with_threads(3).with_isa(isa)).collect()
}

/// Says so even when the test passes, which `eprintln!` would not.
fn skipped(what: &str) {
    let test = std::thread::current();
    _ = writeln!(std::io::stderr(), "skipped in {}: {what}", test.name().unwrap_or_default());
}

fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

fn random(rng: &mut ChaCha8Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn pick<T: Copy>(rng: &mut ChaCha8Rng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

/// An output buffer in which a value that the kernel forgets, or reads first, shows.
fn poisoned(len: usize) -> Vec<f32> {
    vec![f32::NAN; len]
}

#[track_caller]
fn assert_close(got: &[f32], want: &[f64], what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    let scale = want.iter().fold(1.0_f64, |scale, value| scale.max(value.abs()));
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert!((f64::from(got) - want).abs() <= 1e-5 * scale, "{what}: [{i}] is {got}, not {want}");
    }
}

/// Checks `gradient`, that of `dy · forward(at)`, along one random direction.
#[track_caller]
fn assert_gradient(
    forward: impl Fn(&[f64]) -> Vec<f64>,
    at: &[f32],
    dy: &[f32],
    gradient: &[f32],
    what: &str,
) {
    const STEP: f64 = 1e-8;
    let direction = wide(&random(&mut rng(at.len() as u64), at.len()));
    let dot = |a: &[f32], b: &[f64]| a.iter().zip(b).map(|(&a, b)| f64::from(a) * b).sum::<f64>();
    let loss = |step: f64| {
        let moved: Vec<f64> = at.iter().zip(&direction).map(|(&x, d)| f64::from(x) + step * d).collect();
        dot(dy, &forward(&moved))
    };
    let got = dot(gradient, &direction);
    let want = (loss(STEP) - loss(-STEP)) / (2.0 * STEP);
    let norm = dot(gradient, &wide(gradient)).sqrt();
    assert!((got - want).abs() <= 1e-4 * norm.max(1.0), "{what}: slope {got}, by differences {want}");
}
