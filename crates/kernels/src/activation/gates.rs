//! The sigmoid and what is built on it, in the fewest instructions: in a mobile network they cost as much as a quarter of
//! the products. The coefficients are minimax fits.

use std::f32::consts::{LN_2, LOG2_E};

use pulp::Simd;

use crate::simd::is_fused;

/// The polynomial with these coefficients, the highest power's first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for index in 1..N {
        sum =
            if is_fused::<S>() { sum.mul_add(x, coefficients[index]) } else { sum * x + coefficients[index] };
    }
    sum
}

/// `1 + 2ˣ`. It is infinite from 92 on, so that no quotient by it is a slow, denormal number.
#[inline(always)]
fn one_plus_power<S: Simd>(x: f32) -> f32 {
    /// A sum with this is rounded to a whole number, whose last bits are an `f32`'s biased exponent.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    /// `2ˣ` from -1/2 to 1/2, within 2e-7.
    const POWER: [f32; 6] = [1.326_472_4e-3, 9.671_519e-3, 5.550_734e-2, 0.240_222_42, LN_2, 1.0];

    let x = if x < -64.0 { -64.0 } else { x };
    let x = if x > 92.0 { 128.0 } else { x };
    let rounded = x + ROUNDER;
    let fraction = polynomial::<S, 6>(x - (rounded - ROUNDER), POWER);
    polynomial::<S, 2>(fraction, [f32::from_bits(rounded.to_bits() << 23), 1.0])
}

#[inline(always)]
pub(super) fn sigmoid<S: Simd>(x: f32) -> f32 {
    1.0 / one_plus_power::<S>(-LOG2_E * x)
}

#[inline(always)]
pub(super) fn silu<S: Simd>(x: f32) -> f32 {
    x / one_plus_power::<S>(-LOG2_E * x)
}

#[inline(always)]
pub(super) fn silu_slope<S: Simd>(x: f32) -> f32 {
    let gate = sigmoid::<S>(x);
    gate * (1.0 + x * (1.0 - gate))
}

/// The normal distribution is the sigmoid of an odd function.
#[inline(always)]
pub(super) fn gelu<S: Simd>(x: f32) -> f32 {
    /// That function over `x`, in base 2 and negated, in `x²` up to 36. It gives the distribution within 5e-8.
    const ODDS: [f32; 7] = [
        -4.542_91e-9,
        3.616_490_6e-7,
        -1.116_827_3e-5,
        1.579_394e-4,
        9.852_129e-5,
        -0.104_840_03,
        -2.302_207_7,
    ];
    let square = x * x;
    x / one_plus_power::<S>(x * polynomial::<S, 7>(if square > 36.0 { 36.0 } else { square }, ODDS))
}
