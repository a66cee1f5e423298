//! Sums and softmax along an axis, in an order that no number of threads changes.

use std::array::from_fn;

use crate::block::{BLOCK, Block, each_block, lanes, load_each};
use crate::cpu::CHUNK;
use crate::math::{exp, fold, sum_of};
use crate::{Cpu, Floats, columns};

/// Terms summed in `f32` before they join a total in `f64`.
const RUN: usize = 32;
/// One matrix with more columns than this has enough of them to share among the threads.
const NARROW: usize = 4096;
/// So many rows of one matrix are enough to share among the threads.
const TALL: usize = 128;

/// Adds to `y`, which is `outer × inner`, the sums along the middle axis of `x`, which is `outer × len × inner`.
pub fn add_sums(cpu: &Cpu, x: &[f32], len: usize, inner: usize, y: &mut [f32]) {
    add_terms(cpu, [x], len, inner, y, |[x]| x);
}

/// Adds to `y` the sum of each column of `x`, a matrix of either precision.
pub fn add_sums_of_columns(cpu: &Cpu, x: Floats, y: &mut [f32]) {
    assert!(!y.is_empty() && x.len().is_multiple_of(y.len()), "not whole rows of {}", y.len());
    columns::add_sums(cpu, x, y);
}

/// [`add_sums`] of the products of the elements of `a` and `b`.
pub fn add_sums_of_products(cpu: &Cpu, a: &[f32], b: &[f32], len: usize, inner: usize, y: &mut [f32]) {
    add_terms(cpu, [a, b], len, inner, y, |[a, b]| a * b);
}

/// [`add_sums`] of a `term` of the elements of one or two `sources`.
fn add_terms<const N: usize>(
    cpu: &Cpu,
    sources: [&[f32]; N],
    len: usize,
    inner: usize,
    y: &mut [f32],
    term: impl Fn([f32; N]) -> f32 + Sync + Copy,
) {
    let whole = len > 0 && inner > 0 && y.len().is_multiple_of(inner);
    assert!(
        whole && sources.iter().all(|x| x.len() == y.len().strict_mul(len)),
        "not whole matrices of {len}x{inner}"
    );
    if inner == 1 {
        return add_row_sums(cpu, [sources[0], sources[N - 1]], len, y, move |a, b| {
            term(from_fn(|n| [a, b][n]))
        });
    }
    if inner > NARROW || (y.len() > inner && (len < TALL || len * inner < 4 * CHUNK)) {
        return add_column_sums(
            cpu,
            len,
            inner,
            y,
            #[inline(always)]
            move |at, len| terms(sources, at, len, term),
        );
    }
    let mut workspace = cpu.workspace();
    for (matrix, y) in y.chunks_mut(inner).enumerate() {
        let sources = sources.map(|x| &x[matrix * len * inner..]);
        columns::sum(
            cpu,
            workspace.first(columns::SCRATCH * inner),
            [len, inner],
            sources.map(Floats::F32),
            |_| (),
            #[inline(always)]
            |_, at, _, len| [terms(sources, at, len, term)],
            |column, [sum]| y[column] += sum as f32,
        );
    }
}

#[inline(always)]
fn terms<const N: usize>(
    sources: [&[f32]; N],
    at: usize,
    len: usize,
    term: impl Fn([f32; N]) -> f32,
) -> Block {
    let blocks = load_each(sources, at, len);
    lanes(
        #[inline(always)]
        |i| term(from_fn(|n| blocks[n][i])),
    )
}

fn add_row_sums(
    cpu: &Cpu,
    [a, b]: [&[f32]; 2],
    width: usize,
    y: &mut [f32],
    term: impl Fn(f32, f32) -> f32 + Sync + Copy,
) {
    cpu.for_chunks(
        y,
        CHUNK.div_ceil(width),
        #[inline(always)]
        |first, y| {
            for (y, row) in y.iter_mut().zip(first..) {
                let [a, b] = [a, b].map(|x| x[row * width..][..width].chunks(RUN * BLOCK));
                let mut total = 0.0;
                for (a, b) in a.zip(b) {
                    total += f64::from(sum_of([a, b], term));
                }
                *y += total as f32;
            }
        },
    );
}

/// `terms(offset, len)` gives a block of them.
fn add_column_sums(
    cpu: &Cpu,
    rows: usize,
    width: usize,
    y: &mut [f32],
    terms: impl Fn(usize, usize) -> Block + Sync,
) {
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
                                let terms = terms(corner + row * width + column, len);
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
