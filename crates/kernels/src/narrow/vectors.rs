//! Dot products in x86's vector registers.

use std::arch::x86_64::*;

use super::TILE_ROWS;
use crate::ahead::Streams;
use crate::block::BLOCK;
use crate::isa::inlined;
use crate::parts::{PANEL, even_parts};
use crate::tiles::{GROUP, Operands};

/// Checks all that the loops below read and write.
fn check(operands: &Operands, group_bytes: usize, group_step: usize, sums: &[f32], step: usize) {
    let Operands { a, a_step, rows, b, groups, columns, .. } = *operands;
    let last = rows.strict_sub(1);
    let row_bytes =
        groups.checked_sub(1).map_or(0, |last| last.strict_mul(group_step).strict_add(group_bytes));
    assert!(a_step.strict_mul(last).strict_add(row_bytes) <= a.len());
    assert!(groups <= b.len() && columns <= PANEL && step.strict_mul(last).strict_add(PANEL) <= sums.len());
}

/// `vpdpbusd` adds four products of an unsigned and a signed byte to each sum.
#[target_feature(enable = "avx512f,avx512vnni")]
pub(super) fn vnni(operands: Operands, ahead: &mut Streams, sums: &mut [f32], step: usize) {
    // SAFETY: this function has AVX-512.
    unsafe { tiles::<GROUP>(&operands, ahead, sums, step, |sum, a, b| _mm512_dpbusd_epi32(sum, a, b)) };
}

/// `vdpbf16ps` adds two products to each sum. The groups in a row of `A` lie `GROUP_STEP` bytes apart.
#[target_feature(enable = "avx512f,avx512bf16")]
pub(super) fn bf16<const GROUP_STEP: usize>(
    operands: Operands,
    ahead: &mut Streams,
    sums: &mut [f32],
    step: usize,
) {
    let dot = |sum, a, b| {
        // SAFETY: both are registers of 64 bytes, of any value.
        let [a, b] = unsafe { std::mem::transmute::<[__m512i; 2], [__m512bh; 2]>([a, b]) };
        _mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sum), a, b))
    };
    // SAFETY: this function has AVX-512.
    unsafe { tiles::<GROUP_STEP>(&operands, ahead, sums, step, dot) };
}

/// Cuts the rows into tiles of nearly equal height.
///
/// # Safety
/// The CPU must have AVX-512.
#[inline(always)]
unsafe fn tiles<const GROUP_STEP: usize>(
    operands: &Operands,
    ahead: &mut Streams,
    sums: &mut [f32],
    step: usize,
    dot: impl Fn(__m512i, __m512i, __m512i) -> __m512i + Copy,
) {
    check(operands, GROUP, GROUP_STEP, sums, step);
    for rows in even_parts(operands.rows, TILE_ROWS) {
        let a = operands.a[rows.start * operands.a_step..].as_ptr();
        let sums = sums[rows.start * step..].as_mut_ptr();
        macro_rules! by_size {
            ($($height:literal)*) => {
                // SAFETY: the caller's promise, and the lengths were checked.
                unsafe {
                    match (rows.len(), operands.columns.div_ceil(BLOCK)) {
                        $(($height, 1) => tile::<$height, 1, GROUP_STEP>(operands, a, ahead, sums, step, dot),
                        ($height, 2) => tile::<$height, 2, GROUP_STEP>(operands, a, ahead, sums, step, dot),
                        ($height, 3) => tile::<$height, 3, GROUP_STEP>(operands, a, ahead, sums, step, dot),
                        ($height, 4) => tile::<$height, 4, GROUP_STEP>(operands, a, ahead, sums, step, dot),)*
                        _ => unreachable!(),
                    }
                }
            };
        }
        by_size!(1 2 3 4 5 6);
    }
}

/// The rows from `a` on, with all their sums in registers.
#[inline(always)]
unsafe fn tile<const ROWS: usize, const VECTORS: usize, const GROUP_STEP: usize>(
    operands: &Operands,
    a: *const u8,
    ahead: &mut Streams,
    sums: *mut f32,
    step: usize,
    dot: impl Fn(__m512i, __m512i, __m512i) -> __m512i,
) {
    // SAFETY: as for `tiles`.
    unsafe {
        let place = |row: usize, vector: usize| sums.add(row * step + vector * BLOCK).cast::<__m512i>();
        let mut totals = [[_mm512_setzero_si512(); VECTORS]; ROWS];
        if operands.accumulate {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    totals[row][vector] = place(row, vector).read_unaligned();
                }
            }
        }
        let mut rows = [a; ROWS];
        for row in 0..ROWS {
            rows[row] = std::hint::black_box(a.add(row * operands.a_step));
        }
        let b = operands.b.as_ptr();
        let mut add_group = inlined(
            #[inline(always)]
            |group: usize| {
                let mut columns = [_mm512_setzero_si512(); VECTORS];
                for vector in 0..VECTORS {
                    columns[vector] = b.add(group).cast::<__m512i>().add(vector).read_unaligned();
                }
                for row in 0..ROWS {
                    let factors =
                        _mm512_set1_epi32(rows[row].add(group * GROUP_STEP).cast::<i32>().read_unaligned());
                    for vector in 0..VECTORS {
                        totals[row][vector] = dot(totals[row][vector], factors, columns[vector]);
                    }
                }
            },
        );
        let mut streams = *ahead;
        for pair in 0..operands.groups / 2 {
            add_group(2 * pair);
            add_group(2 * pair + 1);
            streams.step();
        }
        if !operands.groups.is_multiple_of(2) {
            add_group(operands.groups - 1);
        }
        *ahead = streams;
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                place(row, vector).write_unaligned(totals[row][vector]);
            }
        }
    }
}

/// AVX2's instruction for bytes saturates, so `A` comes in 16 bits and the weights are widened as they are loaded. A
/// register has two sums for each of four columns.
#[target_feature(enable = "avx2")]
pub(super) fn avx2(operands: Operands, ahead: &mut Streams, sums: &mut [f32], step: usize) {
    const COLUMNS: usize = 8;
    check(&operands, 2 * GROUP, 2 * GROUP, sums, step);
    assert!(operands.rows.is_multiple_of(TILE_ROWS));
    for top in (0..operands.rows).step_by(TILE_ROWS) {
        let a = operands.a[top * operands.a_step..].as_ptr();
        for column in (0..operands.columns).step_by(COLUMNS) {
            let mut totals = [[_mm256_setzero_si256(); 2]; TILE_ROWS];
            for (group, b) in operands.b[..operands.groups].iter().enumerate() {
                // SAFETY: the lengths were checked.
                unsafe {
                    let left = _mm256_cvtepi8_epi16(_mm_loadu_si128(b.as_ptr().add(column).cast()));
                    let right = _mm256_cvtepi8_epi16(_mm_loadu_si128(b.as_ptr().add(column + 4).cast()));
                    for row in 0..TILE_ROWS {
                        let four = a.add(row * operands.a_step + 2 * GROUP * group).cast::<i64>();
                        let four = _mm256_set1_epi64x(four.read_unaligned());
                        totals[row][0] = _mm256_add_epi32(totals[row][0], _mm256_madd_epi16(four, left));
                        totals[row][1] = _mm256_add_epi32(totals[row][1], _mm256_madd_epi16(four, right));
                    }
                }
            }
            for row in 0..TILE_ROWS {
                let shuffled = _mm256_hadd_epi32(totals[row][0], totals[row][1]);
                let mut eight = _mm256_permute4x64_epi64::<0b11_01_10_00>(shuffled);
                let to: &mut [f32; COLUMNS] =
                    sums[(top + row) * step + column..].first_chunk_mut().expect("the lengths were checked");
                if operands.accumulate {
                    eight = _mm256_add_epi32(eight, bytemuck::cast(*to));
                }
                *to = bytemuck::cast(eight);
            }
            (0..operands.groups.div_ceil(2 * PANEL / COLUMNS)).for_each(|_| ahead.step());
        }
    }
}
