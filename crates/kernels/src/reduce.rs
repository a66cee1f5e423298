//! Sums and softmax along an axis, in an order that no number of threads changes.

use crate::block::{BLOCK, each_block, lanes, load};
use crate::cpu::CHUNK;
use crate::math::{exp, fold, sum_of};
use crate::{Cpu, columns};

/// Terms summed in `f32` before they join a total in `f64`.
const RUN: usize = 32;
/// One matrix with more columns than this has enough of them to share among the threads.
const NARROW: usize = 4096;

/// Adds to `y`, which is `outer × inner`, the sums along the middle axis of `x`, which is `outer × len × inner`.
pub fn add_sums(cpu: &Cpu, x: &[f32], len: usize, inner: usize, y: &mut [f32]) {
    let fits = len > 0 && inner > 0 && y.len().is_multiple_of(inner) && x.len() == y.len().strict_mul(len);
    assert!(fits, "not whole matrices of {len}x{inner}");
    if inner == 1 {
        add_row_sums(cpu, x, len, y);
    } else if y.len() == inner && inner <= NARROW {
        columns::add_sums(cpu, x, y);
    } else {
        add_column_sums(cpu, x, len, inner, y);
    }
}

fn add_row_sums(cpu: &Cpu, x: &[f32], width: usize, y: &mut [f32]) {
    cpu.for_chunks(
        y,
        CHUNK.div_ceil(width),
        #[inline(always)]
        |first, y| {
            for (y, row) in y.iter_mut().zip(x[first * width..].chunks(width)) {
                let mut total = 0.0;
                for run in row.chunks(RUN * BLOCK) {
                    total += f64::from(sum_of([run, run], |x, _| x));
                }
                *y += total as f32;
            }
        },
    );
}

fn add_column_sums(cpu: &Cpu, x: &[f32], rows: usize, width: usize, y: &mut [f32]) {
    cpu.for_chunks(
        y,
        CHUNK.div_ceil(rows).next_multiple_of(4 * BLOCK),
        #[inline(always)]
        |mut at, mut rest| {
            while !rest.is_empty() {
                let corner = at / width * rows * width + at % width;
                let y;
                (y, rest) = rest.split_at_mut(rest.len().min(width - at % width));
                at += y.len();
                each_block(
                    y.len(),
                    #[inline(always)]
                    |column, len| {
                        let mut totals = [0.0_f64; BLOCK];
                        for top in (0..rows).step_by(RUN) {
                            let mut sums = [0.0_f32; BLOCK];
                            for row in top..rows.min(top + RUN) {
                                let terms = load(x, corner + row * width + column, len);
                                sums = lanes(|i| sums[i] + terms[i]);
                            }
                            totals = lanes(|i| totals[i] + f64::from(sums[i]));
                        }
                        for (y, total) in y[column..column + len].iter_mut().zip(totals) {
                            *y += total as f32;
                        }
                    },
                );
            }
        },
    );
}

/// Overwrites `y`, which is `outer × inner`, with `x`, which is `outer × len × inner`, folded along its middle axis.
/// Mark `combine` `#[inline(always)]`.
pub fn fold_axis(
    cpu: &Cpu,
    x: &[f32],
    len: usize,
    inner: usize,
    y: &mut [f32],
    combine: impl Fn(f32, f32) -> f32 + Sync,
) {
    let fits = len > 0 && inner > 0 && y.len().is_multiple_of(inner) && x.len() == y.len().strict_mul(len);
    assert!(fits, "not whole matrices of {len}x{inner}");
    cpu.for_chunks(
        y,
        CHUNK.div_ceil(len).next_multiple_of(inner),
        #[inline(always)]
        |start, y| {
            for (y, matrix) in y.chunks_mut(inner).zip(x[start * len..].chunks(len * inner)) {
                y.copy_from_slice(&matrix[..inner]);
                for row in matrix[inner..].chunks_exact(inner) {
                    y.iter_mut().zip(row).for_each(|(y, &x)| *y = combine(*y, x));
                }
            }
        },
    );
}

/// Replaces each row of `width` values by its softmax.
pub fn softmax(cpu: &Cpu, width: usize, rows: &mut [f32]) {
    assert!(width > 0 && rows.len().is_multiple_of(width), "not whole rows of {width}");
    cpu.for_chunks(
        rows,
        CHUNK.next_multiple_of(width),
        #[inline(always)]
        |_, rows| {
            for row in rows.chunks_exact_mut(width) {
                softmax_row(row, 1.0);
            }
        },
    );
}

/// Replaces `row` by the softmax of `scale` times its values.
#[inline(always)]
pub(crate) fn softmax_row(row: &mut [f32], scale: f32) {
    let most = fold([row, row], f32::NEG_INFINITY, |x, _| x, |a, b| if a > b { a } else { b });
    for score in row.iter_mut() {
        *score = exp((*score - most) * scale);
    }
    let share = sum_of([row, row], |x, _| x).recip();
    for score in row {
        *score *= share;
    }
}
