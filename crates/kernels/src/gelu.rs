use crate::{Cpu, map, scalar, zip};

/// `y = x · Φ(x)`, where `Φ` is the standard normal distribution: GELU in its `erf` form, within `5e-7 · |x|`.
#[expect(clippy::redundant_closure, reason = "only a closure can be marked for inlining where it is passed")]
pub fn gelu(cpu: &Cpu, x: &[f32], y: &mut [f32]) {
    map(
        cpu,
        Some(x),
        y,
        #[inline(always)]
        |x| scalar::gelu(x),
    );
}

/// Overwrites `dx` with the gradient of [`gelu`]'s input `x`.
pub fn gelu_backward(cpu: &Cpu, x: &[f32], dy: &[f32], dx: &mut [f32]) {
    zip(
        cpu,
        Some(x),
        Some(dy),
        dx,
        #[inline(always)]
        |x, dy| dy * scalar::gelu_slope(x),
    );
}
