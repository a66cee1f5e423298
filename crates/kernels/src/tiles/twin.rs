//! `tdpbusd` and `tdpbf16ps` in plain Rust, as Intel's manual defines them.

use super::{Factors, Operands, SIDE, Sums, TILE, TILE_ROW};

#[inline(always)]
pub(super) fn multiply(factors: Factors, operands: Operands<'_>, sums: &mut [Sums; SIDE]) {
    let Operands { a, a_step, b, tiles } = operands;
    for (row, sums) in sums.iter_mut().enumerate() {
        let a = a[row * a_step..][..tiles * TILE_ROW].as_chunks().0;
        for (b, sums) in b.into_iter().zip(sums.as_chunks_mut::<TILE>().0) {
            let b = b[..tiles * TILE * TILE_ROW].as_chunks().0.as_chunks::<TILE>().0;
            *sums = match factors {
                Factors::Bytes => dot_bytes(a, b),
                Factors::Bf16 => dot_bf16(a, b).map(|sum| sum.to_bits() as i32),
            };
        }
    }
}

#[inline(always)]
fn dot_bytes(a: &[[u8; 4]], b: &[[[u8; 4]; TILE]]) -> [i32; TILE] {
    let mut sums = [0_i32; TILE];
    for (a, b) in a.iter().zip(b) {
        for column in 0..TILE {
            let product = |i: usize| i32::from(a[i]) * i32::from(b[column][i] as i8);
            sums[column] = sums[column].wrapping_add(product(0) + product(1) + product(2) + product(3));
        }
    }
    sums
}

/// The real tiles also take denormal numbers for zero, and sum in another order.
#[inline(always)]
fn dot_bf16(a: &[[u8; 4]], b: &[[[u8; 4]; TILE]]) -> [f32; TILE] {
    let even = |pair: [u8; 4]| f32::from_bits(u32::from_le_bytes(pair) << 16);
    let odd = |pair: [u8; 4]| f32::from_bits(u32::from_le_bytes(pair) & 0xFFFF_0000);
    let mut sums = [0.0; TILE];
    for (&a, b) in a.iter().zip(b) {
        for column in 0..TILE {
            sums[column] += even(a) * even(b[column]) + odd(a) * odd(b[column]);
        }
    }
    sums
}
