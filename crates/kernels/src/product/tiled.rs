//! A sweep in bf16 on tiles. `B` is rounded and packed once, and `A` a block's rows at a time, which then stay in L1.

use std::mem::MaybeUninit;

use super::SWEEP_DEPTH;
use super::sweep::Sweep;
use crate::Isa;
use crate::block::{BLOCK, each_block, lanes, load, padded, store};
use crate::math::{pair, to_bf16};
use crate::parts::PANEL;
use crate::scalar::relu;
use crate::tiles::{Factors, Operands, Row, SIDE, TILE, Tiles};
use crate::transpose::transpose_into;

const PAIRS: usize = SWEEP_DEPTH / 2;

/// The operands in bf16. Beyond the depth they hold zeros, up to a whole tile.
#[repr(C, align(64))]
struct Packed {
    a: [[u16; SWEEP_DEPTH]; SIDE],
    b: [Row; PAIRS],
    /// `A`'s pairs on their way, if its rows are what lies together.
    turned: [[u32; SIDE]; PAIRS],
    sums: [Row; SIDE],
}

/// Offsets that follow each other.
#[derive(Clone, Copy, Default)]
struct Run {
    /// The first one's place in its table.
    index: u16,
    len: u16,
}

fn runs<'a>(offsets: &[usize], list: &'a mut [Run]) -> &'a [Run] {
    let mut index = 0;
    let mut count = 0;
    for run in offsets.chunk_by(|a, b| a + 1 == *b) {
        list[count] = Run { index, len: run.len() as u16 };
        index += run.len() as u16;
        count += 1;
    }
    &list[..count]
}

/// Does what [`Sweep::run`] does once, with rounded factors.
///
/// # Safety
/// As for [`Sweep::run`].
#[inline(never)]
pub(super) unsafe fn run(isa: Isa, tiles: Tiles, sweep: &Sweep) {
    // SAFETY: zeros are valid numbers.
    let mut packed = unsafe { MaybeUninit::<Packed>::zeroed().assume_init() };
    let depth = sweep.depth.len();
    let mut depth_runs = [Run::default(); SWEEP_DEPTH];
    let depth_runs = runs(sweep.depth, &mut depth_runs);
    let tiles = tiles.set_up();
    isa.run(
        #[inline(always)]
        || {
            // SAFETY: the caller's promise.
            unsafe { packed.take_b(sweep) };
            for (a_rows, c_rows) in sweep.a_rows.chunks(SIDE).zip(sweep.c_rows.chunks(SIDE)) {
                let mut row_runs = [Run::default(); SIDE];
                let row_runs = runs(a_rows, &mut row_runs);
                // SAFETY: as above.
                unsafe {
                    match depth_runs.len() * a_rows.len() <= row_runs.len() * depth {
                        true => packed.take_a_along_depth(sweep, a_rows, depth_runs),
                        false => packed.take_a_along_rows(isa, sweep, a_rows, row_runs),
                    }
                }
                let operands = Operands {
                    a: bytemuck::cast_slice(packed.a.as_flattened()),
                    a_step: size_of_val(&packed.a[0]),
                    rows: SIDE,
                    b: &packed.b,
                    groups: depth.div_ceil(2),
                    columns: sweep.columns,
                    accumulate: false,
                };
                tiles.multiply(Factors::Bf16, operands, packed.sums.as_flattened_mut(), PANEL);
                // SAFETY: as above.
                unsafe { finish(sweep, c_rows, &packed.sums) };
            }
        },
    );
}

/// So many values of `A`.
///
/// # Safety
/// They must be among the sweep's.
#[inline(always)]
unsafe fn values<'a>(sweep: &Sweep<'a>, start: usize, run: &Run) -> &'a [f32] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(sweep.a.add(start), run.len.into()) }
}

impl Packed {
    #[inline(always)]
    unsafe fn take_b(&mut self, sweep: &Sweep) {
        let width = padded(sweep.columns);
        // SAFETY: `B` has a padded row for each step.
        let b = unsafe { std::slice::from_raw_parts(sweep.b, sweep.depth.len() * width) };
        for (index, steps) in b.chunks(2 * width).enumerate() {
            for tile in 0..width / TILE {
                let even = load(steps, tile * TILE, BLOCK);
                let odd =
                    if steps.len() > width { load(steps, width + tile * TILE, BLOCK) } else { [0.0; BLOCK] };
                let pairs = lanes(
                    #[inline(always)]
                    |i| f32::from_bits(pair(even[i], odd[i])),
                );
                store(&mut self.b[index], tile * TILE, BLOCK, pairs);
            }
        }
    }

    #[inline(always)]
    unsafe fn take_a_along_depth(&mut self, sweep: &Sweep, rows: &[usize], runs: &[Run]) {
        for (to, row) in self.a.iter_mut().zip(rows) {
            for run in runs {
                // SAFETY: a run of the depth, in one of the rows.
                let from = unsafe { values(sweep, row + sweep.depth[usize::from(run.index)], run) };
                for (to, &value) in to[run.index.into()..].iter_mut().zip(from) {
                    *to = to_bf16(value);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn take_a_along_rows(&mut self, isa: Isa, sweep: &Sweep, rows: &[usize], runs: &[Run]) {
        for (to, steps) in self.turned.iter_mut().zip(sweep.depth.chunks(2)) {
            // A last step with no partner is taken twice, and one half then cleared.
            let kept = if steps.len() == 2 { u32::MAX } else { 0xFFFF };
            for run in runs {
                let row = rows[usize::from(run.index)];
                // SAFETY: a run of the rows, at two of the steps.
                let (even, odd) = unsafe {
                    (values(sweep, row + steps[0], run), values(sweep, row + steps[steps.len() - 1], run))
                };
                for (to, (&even, &odd)) in to[run.index.into()..].iter_mut().zip(even.iter().zip(odd)) {
                    *to = pair(even, odd) & kept;
                }
            }
        }
        let size = [sweep.depth.len().div_ceil(2), SIDE];
        let from = bytemuck::cast_slice(self.turned.as_flattened());
        let to = bytemuck::cast_slice_mut(self.a.as_flattened_mut());
        transpose_into(isa, from, SIDE, size, to, (0..).step_by(PAIRS));
    }
}

/// Writes these rows of `C`.
#[inline(always)]
unsafe fn finish(sweep: &Sweep, rows: &[usize], sums: &[Row; SIDE]) {
    for (row, sums) in rows.iter().zip(sums) {
        each_block(
            sweep.columns,
            #[inline(always)]
            |start, len| {
                let at = row + start;
                let addend = match sweep.addend.is_null() {
                    true => [0.0; BLOCK],
                    // SAFETY: these columns of this row are the sweep's. The slice ends before the output's begins.
                    false => load(unsafe { std::slice::from_raw_parts(sweep.addend.add(at), len) }, 0, len),
                };
                let sums = load(sums, start, BLOCK);
                let bias = load(sweep.bias, start, BLOCK);
                let results = lanes(
                    #[inline(always)]
                    |i| {
                        let result = sums[i] + bias[i] + addend[i];
                        if sweep.relu { relu(result) } else { result }
                    },
                );
                // SAFETY: as above.
                store(unsafe { std::slice::from_raw_parts_mut(sweep.c.add(at), len) }, 0, len, results);
            },
        );
    }
}
