//! `tdpbusd` and `tdpbf16ps` in plain Rust, as Intel's manual defines them. Like those, it takes whole tiles.

use super::{Factors, GROUP, Operands, Row, SIDE, TILE};

type Group = [u8; GROUP];

pub(super) fn multiply(factors: Factors, operands: Operands<'_>, sums: &mut [f32], step: usize) {
    let groups = operands.groups.next_multiple_of(TILE);
    let b = &operands.b[..groups];
    for row in 0..SIDE {
        let a = operands.a[row * operands.a_step..][..groups * GROUP].as_chunks().0;
        let tiles = sums[row * step..][..operands.columns.next_multiple_of(SIDE)].as_chunks_mut::<TILE>().0;
        for (tile, sums) in tiles.iter_mut().enumerate() {
            let start = if operands.accumulate { *sums } else { [0.0; TILE] };
            *sums = match factors {
                Factors::Bytes => bytemuck::cast(dot_bytes(a, b, tile, bytemuck::cast(start))),
                Factors::Bf16 => dot_bf16(a, b, tile, start),
            };
        }
    }
}

/// The groups of a row that the tile of this number has.
#[inline(always)]
fn columns(row: &Row, tile: usize) -> &[Group; TILE] {
    bytemuck::cast_ref(&row.as_chunks::<TILE>().0[tile])
}

fn dot_bytes(a: &[Group], b: &[Row], tile: usize, mut sums: [i32; TILE]) -> [i32; TILE] {
    for (a, b) in a.iter().zip(b) {
        let b = columns(b, tile);
        for column in 0..TILE {
            let product = |i: usize| i32::from(a[i]) * i32::from(b[column][i] as i8);
            sums[column] = sums[column].wrapping_add(product(0) + product(1) + product(2) + product(3));
        }
    }
    sums
}

/// The real tiles also take denormal numbers for zero, and sum in another order.
fn dot_bf16(a: &[Group], b: &[Row], tile: usize, mut sums: [f32; TILE]) -> [f32; TILE] {
    let even = |pair: Group| f32::from_bits(u32::from_le_bytes(pair) << 16);
    let odd = |pair: Group| f32::from_bits(u32::from_le_bytes(pair) & 0xFFFF_0000);
    for (&a, b) in a.iter().zip(b) {
        let b = columns(b, tile);
        for column in 0..TILE {
            sums[column] += even(a) * even(b[column]) + odd(a) * odd(b[column]);
        }
    }
    sums
}
