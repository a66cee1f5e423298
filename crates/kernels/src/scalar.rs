//! Activations of one value, for [`map`](crate::map) and [`zip`](crate::zip). They have no branches or calls, so loops
//! over them become vector code. A NaN stays one.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use crate::math::exp;

/// `max(x, 0)`.
#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

/// `x · Φ(x)`, where `Φ` is the standard normal distribution, within `5e-7 · |x|`.
#[inline(always)]
pub fn gelu(x: f32) -> f32 {
    x * normal(x).0
}

/// The derivative of [`gelu`].
#[inline(always)]
pub fn gelu_slope(x: f32) -> f32 {
    let (distribution, density) = normal(x);
    distribution + x * density
}

/// `1 / (1 + e⁻ˣ)`, within 1e-6 of its size. Below -64 it is zero.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// `x · sigmoid(x)`.
#[inline(always)]
pub fn silu(x: f32) -> f32 {
    x * sigmoid(x)
}

/// The derivative of [`silu`].
#[inline(always)]
pub fn silu_slope(x: f32) -> f32 {
    let gate = sigmoid(x);
    gate * (1.0 + x * (1.0 - gate))
}

/// `x`, but at least `min`, and then at most `max`.
#[inline(always)]
pub fn clip(x: f32, min: f32, max: f32) -> f32 {
    let raised = if x < min { min } else { x };
    if raised > max { max } else { raised }
}

/// 1 strictly between the bounds, and else 0: the derivative of [`clip`].
#[inline(always)]
pub fn inside(x: f32, min: f32, max: f32) -> f32 {
    if (x > min) & (x < max) { 1.0 } else { 0.0 }
}

/// `clip(x / 6 + 1/2, 0, 1)`.
#[inline(always)]
pub fn hard_sigmoid(x: f32) -> f32 {
    clip(x + 3.0, 0.0, 6.0) * (1.0 / 6.0)
}

/// `x · hard_sigmoid(x)`.
#[inline(always)]
pub fn hard_swish(x: f32) -> f32 {
    x * hard_sigmoid(x)
}

/// The derivative of [`hard_swish`].
#[inline(always)]
pub fn hard_swish_slope(x: f32) -> f32 {
    let upper = if x < 3.0 { x * (1.0 / 3.0) + 0.5 } else { 1.0 };
    if x <= -3.0 { 0.0 } else { upper }
}

/// `x`, times `slope` where it is negative.
#[inline(always)]
pub fn leaky_relu(x: f32, slope: f32) -> f32 {
    if x < 0.0 { x * slope } else { x }
}

/// The error function, within 1e-6.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    2.0 * normal(x * SQRT_2).0 - 1.0
}

/// The hyperbolic tangent, within 1e-6 of its size.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let small = exp(-2.0 * x.abs());
    let far = ((1.0 - small) / (1.0 + small)).copysign(x);
    // Near zero that difference would lose its digits, and Taylor's series is exact enough.
    let square = x * x;
    let tail = -17.0 / 315.0 + square * (62.0 / 2835.0);
    let near = x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0 + square * tail)));
    if x.abs() < 0.3 { near } else { far }
}

/// The standard normal distribution at `x`, and its density, by formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn normal(x: f32) -> (f32, f32) {
    const HALVED: [f32; 5] = [0.127_414_8, -0.142_248_37, 0.710_706_9, -0.726_576, 0.530_702_7];
    let t = 1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * x.abs());
    let bell = exp(-0.5 * x * x);
    let square = t * t;
    let series = (HALVED[0] + t * HALVED[1]) + square * ((HALVED[2] + t * HALVED[3]) + square * HALVED[4]);
    let tail = t * series * bell;
    (if x < 0.0 { tail } else { 1.0 - tail }, 0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI * bell)
}
