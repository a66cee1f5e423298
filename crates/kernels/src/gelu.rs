use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::Cpu;
use crate::cpu::CHUNK;
use crate::math::exp;

/// The standard normal distribution at `x`, and its density, by formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn normal(x: f32) -> (f32, f32) {
    const HALVED: [f32; 5] = [0.127_414_8, -0.142_248_37, 0.710_706_9, -0.726_576, 0.530_702_7];
    let (t, bell) = (1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * x.abs()), exp(-0.5 * x * x));
    let square = t * t;
    let series = (HALVED[0] + t * HALVED[1]) + square * ((HALVED[2] + t * HALVED[3]) + square * HALVED[4]);
    let tail = t * series * bell;
    (if x < 0.0 { tail } else { 1.0 - tail }, 0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI * bell)
}

#[inline(always)]
pub(crate) fn gelu_of(x: f32) -> f32 {
    x * normal(x).0
}

/// `y = x · Φ(x)`, where `Φ` is the standard normal distribution: GELU in its `erf` form, within `5e-7 · |x|`.
pub fn gelu(cpu: &Cpu, x: &[f32], y: &mut [f32]) {
    assert_eq!(x.len(), y.len(), "slices differ in length");
    cpu.for_chunks(
        y,
        CHUNK,
        #[inline(always)]
        |start, y| {
            for (y, &x) in y.iter_mut().zip(&x[start..]) {
                *y = gelu_of(x);
            }
        },
    );
}

/// Overwrites `dx` with the gradient of [`gelu`]'s input `x`.
pub fn gelu_backward(cpu: &Cpu, x: &[f32], dy: &[f32], dx: &mut [f32]) {
    assert!(x.len() == dx.len() && dy.len() == dx.len(), "slices differ in length");
    cpu.for_chunks(
        dx,
        CHUNK,
        #[inline(always)]
        |start, dx| {
            for ((dx, &x), &dy) in dx.iter_mut().zip(&x[start..]).zip(&dy[start..]) {
                let (distribution, density) = normal(x);
                *dx = dy * (distribution + x * density);
            }
        },
    );
}
