//! Functions of one value, and folds over a row, written without branches or calls so that loops over them
//! become vector code.

use std::f32::consts::LOG2_E;

use crate::block::{BLOCK, Block, lanes};

/// Below this, [`exp`] gives zero, so that no product with its result is a slow, denormal number.
const LEAST_EXPONENT: f32 = -64.0;

/// `eˣ` for `x` up to 0, within 4e-7 of its size. A NaN stays one.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    /// A sum with this is rounded to a whole number, whose last bits are an `f32`'s biased exponent.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    /// ln 2 in two parts. The first is so short that its products with small whole numbers are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

    let rounded = x * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    let r = x - twos * LN_2[0] - twos * LN_2[1];
    // Taylor's series, in pairs of terms that do not wait for each other.
    let square = r * r;
    let high = (1.0 / 24.0 + r * (1.0 / 120.0)) + square * (1.0 / 720.0);
    let series = (1.0 + r) + square * ((0.5 + r * (1.0 / 6.0)) + square * high);
    if x < LEAST_EXPONENT { 0.0 } else { series * f32::from_bits(rounded.to_bits() << 23) }
}

/// Folds `term(a[i], b[i])` over two rows with `combine`, whose neutral value is `start`, in a fixed order.
#[inline(always)]
pub(crate) fn fold(
    [a, b]: [&[f32]; 2],
    start: f32,
    term: impl Fn(f32, f32) -> f32,
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (a_blocks, a_rest) = a.as_chunks::<BLOCK>();
    let (b_blocks, b_rest) = b.as_chunks::<BLOCK>();
    let mut block: Block = [start; BLOCK];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        block = lanes(
            #[inline(always)]
            |i| combine(block[i], term(a[i], b[i])),
        );
    }
    // Hidden from the optimizer, which would otherwise narrow the loop above to suit the halving below.
    let mut block = std::hint::black_box(block);
    for half in [8, 4, 2, 1] {
        for i in 0..half {
            block[i] = combine(block[i], block[i + half]);
        }
    }
    let mut result = block[0];
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        result = combine(result, term(a, b));
    }
    result
}

/// The sum of `term(a[i], b[i])`.
#[inline(always)]
pub(crate) fn sum_of(rows: [&[f32]; 2], term: impl Fn(f32, f32) -> f32) -> f32 {
    fold(rows, 0.0, term, |a, b| a + b)
}

/// The nearest bf16, and on a tie the even one. A NaN stays one.
#[inline(always)]
pub(crate) fn to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded =
        if value.is_nan() { f32::NAN.to_bits() } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) };
    (rounded >> 16) as u16
}

/// Two steps of depth, as a dot product reads them.
#[inline(always)]
pub(crate) fn pair(even: f32, odd: f32) -> u32 {
    u32::from(to_bf16(even)) | u32::from(to_bf16(odd)) << 16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_keeps_its_bound() {
        for x in (0..=640_000).map(|step| step as f32 * -1e-4) {
            let want = f64::from(x).exp();
            assert!((f64::from(exp(x)) - want).abs() <= 4e-7 * want, "exp({x}) is {}, not {want}", exp(x));
        }
        assert_eq!([exp(0.0), exp(-65.0), exp(f32::MIN), exp(f32::NEG_INFINITY)], [1.0, 0.0, 0.0, 0.0]);
        assert!(exp(f32::NAN).is_nan());
    }
}
