//! The innermost loops of the product, with all sums in registers.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use pulp::Simd;

use super::Repeat;
use crate::ahead::{prefetch, prefetch_near};
use crate::block::{BLOCK, padded};
use crate::parts::{PANEL, even_parts};
use crate::simd::Lanes;

/// How many floats ahead a narrow tile asks for its part of `B`, which is not contiguous: whole rows of any width.
const B_LEAD: usize = 6 * PANEL;
/// A tile with fewer steps ends before memory answers, so it asks for the outputs of [`C_LEAD`] rows further down.
const SHALLOW: usize = 96;
const C_LEAD: usize = 24;

/// A loop of at most eight turns, written out. The optimizer unrolls a real one too late to move the sums into
/// registers, unless it runs twice, as it does not with `codegen-units = 1` or `lto = "off"`.
macro_rules! unrolled {
    ($index:ident in $count:ident, $body:block) => {
        unrolled!($index in $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident in $count:ident, $body:block, $($turn:literal)*) => {
        $(if const { $turn < $count } {
            let $index: usize = $turn;
            $body
        })*
    };
}

/// One pass of some rows of `A` over some rows of `B`.
#[derive(Clone, Copy)]
pub(super) struct Sweep<'a> {
    pub a: *const f32,
    pub a_rows: &'a [usize],
    pub depth: &'a [usize],
    pub b: *const f32,
    pub c: *mut f32,
    pub c_rows: &'a [usize],
    pub columns: usize,
    pub bias: &'a [f32; PANEL],
    /// Null, or laid out like `c`.
    pub addend: *const f32,
    pub relu: bool,
    /// Whether the whole output is too large for the caches.
    pub is_far: bool,
}

/// `sum + a * b`.
pub(super) trait MultiplyAdd<S: Simd>: Fn(Lanes<S>, f32, Lanes<S>) -> Lanes<S> + Copy {}

impl<S: Simd, F: Fn(Lanes<S>, f32, Lanes<S>) -> Lanes<S> + Copy> MultiplyAdd<S> for F {}

/// What the tiles of a sweep ask for before it is needed.
struct Ahead {
    /// The next byte of the caller's choice, and the bytes to go on at each step of depth.
    next: *const u8,
    step: usize,
    /// From a tile's own outputs to those that it asks for.
    outputs: usize,
}

impl Sweep<'_> {
    /// Picks the tile that fills the registers.
    ///
    /// # Safety
    /// `a` must be valid at each sum of a row and a depth, `b` for a padded row for each depth, and `c` and any
    /// `addend` for `columns` values at each of `c_rows`, in each repetition.
    #[inline(always)]
    pub(super) unsafe fn run<S: Simd>(
        &self,
        simd: S,
        repeat: Repeat,
        ahead: &[f32],
        plus: impl MultiplyAdd<S>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let all = 0..self.columns;
            match (S::F32_LANES, padded(self.columns) / BLOCK) {
                (16, 4) => self.strips::<S, 6, 4>(simd, all, repeat, ahead, plus),
                (16, 3) => self.strips::<S, 8, 3>(simd, all, repeat, ahead, plus),
                (16, 2) => self.strips::<S, 8, 2>(simd, all, repeat, ahead, plus),
                (16, _) => self.strips::<S, 8, 1>(simd, all, repeat, ahead, plus),
                (4, _) if S::REGISTER_COUNT >= 32 => self.strips::<S, 6, 4>(simd, all, repeat, ahead, plus),
                // One row needs as many sums as several, or each would wait for its last addition.
                (8, 4) if self.a_rows.len() == 1 => self.strips::<S, 1, 8>(simd, all, repeat, ahead, plus),
                (8, _) if self.columns <= 8 => self.strips::<S, 8, 1>(simd, all, repeat, ahead, plus),
                _ => {
                    // An odd number of AVX2's registers ends in a tile of three, so that none is idle.
                    let is_odd = S::F32_LANES == 8 && !self.columns.div_ceil(8).is_multiple_of(2);
                    let pairs = if is_odd { self.columns.next_multiple_of(8) - 24 } else { self.columns };
                    self.strips::<S, 6, 2>(simd, 0..pairs, repeat, ahead, plus);
                    if is_odd {
                        let ahead = if pairs == 0 { ahead } else { &[] };
                        self.strips::<S, 4, 3>(simd, pairs..self.columns, repeat, ahead, plus);
                    }
                }
            }
        }
    }

    /// Cuts the rows into nearly equal strips of at most `MOST`, so that none is too low to keep the units busy.
    #[inline(always)]
    unsafe fn strips<S: Simd, const MOST: usize, const VECTORS: usize>(
        mut self,
        simd: S,
        columns: Range<usize>,
        repeat: Repeat,
        ahead: &[f32],
        plus: impl MultiplyAdd<S>,
    ) {
        let count = self.a_rows.len();
        let width = VECTORS * S::F32_LANES;
        let steps = repeat.count * count.div_ceil(MOST) * columns.len().div_ceil(width) * self.depth.len();
        let ahead = &mut Ahead {
            // An empty slice may point nowhere, and asking for such an address costs a walk of the page table.
            next: if ahead.is_empty() { self.bias.as_ptr() } else { ahead.as_ptr() }.cast(),
            step: size_of_val(ahead).div_ceil(steps.max(1)).min(64),
            outputs: match *self.c_rows {
                [first, second, ..] if self.is_far && self.depth.len() < SHALLOW => {
                    second.wrapping_sub(first).wrapping_mul(C_LEAD)
                }
                _ => 0,
            },
        };
        let strips = even_parts(count, MOST);
        let [a_step, b_step, c_step] = repeat.steps;
        let addend_step = if self.addend.is_null() { 0 } else { c_step };
        for _ in 0..repeat.count {
            for rows in strips.clone() {
                for column in columns.clone().step_by(width) {
                    macro_rules! by_height {
                    ($($height:literal)*) => {
                        match rows.len() {
                            // SAFETY: as for `run`; the tiles end within the padded width.
                            $($height if $height <= MOST => unsafe {
                                self.tile::<S, $height, VECTORS>(simd, rows.start, column, ahead, plus)
                            },)*
                            _ => unreachable!(),
                        }
                    };
                }
                    by_height!(1 2 3 4 5 6 7 8);
                }
            }
            (self.a, self.b) = (self.a.wrapping_add(a_step), self.b.wrapping_add(b_step));
            (self.c, self.addend) = (self.c.wrapping_add(c_step), self.addend.wrapping_add(addend_step));
        }
    }

    #[inline(always)]
    // The lint sees the turns that `unrolled!` leaves out.
    #[allow(unconditional_panic)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        top: usize,
        column: usize,
        ahead: &mut Ahead,
        plus: impl MultiplyAdd<S>,
    ) {
        let a_rows = &self.a_rows[top..top + ROWS];
        let c_rows = &self.c_rows[top..top + ROWS];
        let lanes = S::F32_LANES;
        let zero = Lanes::zero(simd);
        let mut sums = [[zero; VECTORS]; ROWS];
        let mut a = [self.a; ROWS];
        // An addend is waited for, where an output is only written.
        let wanted = if self.addend.is_null() { self.c.cast_const() } else { self.addend };
        let wanted = wanted.wrapping_add(ahead.outputs).wrapping_add(column);
        unrolled!(i in ROWS, {
            for line in 0..(VECTORS * lanes).div_ceil(BLOCK) {
                prefetch_near(wanted.wrapping_add(c_rows[i] + line * BLOCK));
            }
        });
        // SAFETY: as for `run`.
        unsafe {
            unrolled!(i in ROWS, {
                a[i] = self.a.add(a_rows[i]);
                unrolled!(v in VECTORS, {
                    sums[i][v] = Lanes::read(simd, self.bias.as_ptr().add(column + v * lanes), lanes);
                });
            });
            let width = padded(self.columns);
            let mut b = self.b.add(column);
            let Ahead { mut next, step, .. } = *ahead;
            for &k in self.depth {
                let mut row = [zero; VECTORS];
                unrolled!(v in VECTORS, {
                    row[v] = Lanes::read(simd, b.add(v * lanes), lanes);
                });
                unrolled!(i in ROWS, {
                    let value = *a[i].add(k);
                    if (ROWS + 1) * VECTORS + 1 == S::REGISTER_COUNT {
                        // With every register in use the compiler may spill a sum, which halves the speed. So one
                        // vector is read again for each row.
                        compiler_fence(SeqCst);
                        row[VECTORS - 1] = Lanes::read(simd, b.add((VECTORS - 1) * lanes), lanes);
                    }
                    unrolled!(v in VECTORS, {
                        sums[i][v] = plus(sums[i][v], value, row[v]);
                    });
                });
                if VECTORS * lanes < 2 * BLOCK {
                    prefetch_near(b.wrapping_add(B_LEAD));
                }
                prefetch(next);
                (b, next) = (b.wrapping_add(width), next.wrapping_add(step));
            }
            ahead.next = next;

            if column + VECTORS * lanes > self.columns {
                let copy = sums;
                return self.finish_edge(copy.as_flattened(), VECTORS, c_rows, column);
            }
            if !self.addend.is_null() {
                unrolled!(i in ROWS, {
                    unrolled!(v in VECTORS, {
                        let from = self.addend.add(c_rows[i] + column + v * lanes);
                        sums[i][v] = sums[i][v] + Lanes::read(simd, from, lanes);
                    });
                });
            }
            if self.relu {
                unrolled!(i in ROWS, {
                    unrolled!(v in VECTORS, {
                        sums[i][v] = sums[i][v].relu();
                    });
                });
            }
            unrolled!(i in ROWS, {
                let to = self.c.add(c_rows[i] + column);
                unrolled!(v in VECTORS, {
                    sums[i][v].write(to.add(v * lanes), lanes);
                });
            });
        }
    }

    /// The end of a tile that overhangs the last column, with `vectors` sums for each row.
    #[inline(always)]
    unsafe fn finish_edge<S: Simd>(
        &self,
        sums: &[Lanes<S>],
        vectors: usize,
        c_rows: &[usize],
        column: usize,
    ) {
        // Hidden from the optimizer, which would unroll this rare case for every tile.
        for (sums, row) in std::hint::black_box(sums).chunks(vectors).zip(c_rows) {
            for (&sum, column) in sums.iter().zip((column..self.columns).step_by(S::F32_LANES)) {
                let at = row + column;
                let len = S::F32_LANES.min(self.columns - column);
                // SAFETY: as for `run`.
                unsafe { sum.finish(self.addend, self.relu, self.c, at, len) };
            }
        }
    }
}
