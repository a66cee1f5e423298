//! Sums of bytes' products in x86's vector registers.

use std::arch::x86_64::*;

use crate::tiles::{Sums, TILE, TILE_ROW};

/// The rows that [`vnni`] takes at once.
pub(super) const VNNI_ROWS: usize = 8;
/// The rows that [`avx2`] takes at once.
pub(super) const AVX2_ROWS: usize = 6;

/// Checks that each row of `a` and each half of `b` has so many groups of four steps.
fn check<T>(a: &[T], a_step: usize, b: [&[u8]; 2], groups: usize, rows: usize) {
    assert!(a_step.strict_mul(rows.strict_sub(1)).strict_add(groups.strict_mul(4)) <= a.len());
    assert!(b.iter().all(|b| groups.strict_mul(TILE_ROW) <= b.len()));
}

/// `vpdpbusd` adds four products of an unsigned and a signed byte to each sum.
#[target_feature(enable = "avx512f,avx512vnni")]
pub(super) fn vnni(a: &[u8], a_step: usize, b: [&[u8]; 2], groups: usize, sums: &mut [Sums]) {
    check(a, a_step, b, groups, sums.len());
    for (strip, sums) in sums.as_chunks_mut::<VNNI_ROWS>().0.iter_mut().enumerate() {
        let a = a[strip * VNNI_ROWS * a_step..].as_ptr();
        let mut totals = [[_mm512_setzero_si512(); 2]; VNNI_ROWS];
        for group in 0..groups {
            // SAFETY: the lengths were checked.
            unsafe {
                let left = _mm512_loadu_si512(b[0].as_ptr().add(group * TILE_ROW).cast());
                let right = _mm512_loadu_si512(b[1].as_ptr().add(group * TILE_ROW).cast());
                for row in 0..VNNI_ROWS {
                    let four =
                        _mm512_set1_epi32(a.add(row * a_step + 4 * group).cast::<i32>().read_unaligned());
                    totals[row][0] = _mm512_dpbusd_epi32(totals[row][0], four, left);
                    totals[row][1] = _mm512_dpbusd_epi32(totals[row][1], four, right);
                }
            }
        }
        *sums = bytemuck::cast(totals);
    }
}

/// AVX2's instruction for bytes saturates, so `a` comes in 16 bits and the weights are widened as they are loaded. A
/// register has two sums for each of four columns.
#[target_feature(enable = "avx2")]
pub(super) fn avx2(
    a: &[i16],
    a_step: usize,
    b: [&[u8]; 2],
    groups: usize,
    columns: usize,
    sums: &mut [Sums],
) {
    check(a, a_step, b, groups, sums.len());
    for (strip, sums) in sums.as_chunks_mut::<AVX2_ROWS>().0.iter_mut().enumerate() {
        let a = a[strip * AVX2_ROWS * a_step..].as_ptr();
        for column in (0..columns).step_by(8) {
            let b = b[column / TILE][column % TILE * 4..].as_ptr();
            let mut totals = [[_mm256_setzero_si256(); 2]; AVX2_ROWS];
            for group in 0..groups {
                // SAFETY: the lengths were checked.
                unsafe {
                    let left = _mm256_cvtepi8_epi16(_mm_loadu_si128(b.add(group * TILE_ROW).cast()));
                    let right = _mm256_cvtepi8_epi16(_mm_loadu_si128(b.add(group * TILE_ROW + 16).cast()));
                    for row in 0..AVX2_ROWS {
                        let four = a.add(row * a_step + 4 * group).cast::<i64>().read_unaligned();
                        let four = _mm256_set1_epi64x(four);
                        totals[row][0] = _mm256_add_epi32(totals[row][0], _mm256_madd_epi16(four, left));
                        totals[row][1] = _mm256_add_epi32(totals[row][1], _mm256_madd_epi16(four, right));
                    }
                }
            }
            for row in 0..AVX2_ROWS {
                let shuffled = _mm256_hadd_epi32(totals[row][0], totals[row][1]);
                let eight: [i32; 8] = bytemuck::cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(shuffled));
                sums[row][column..][..8].copy_from_slice(&eight);
            }
        }
    }
}
