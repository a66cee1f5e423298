//! The matrix product under every linear layer and convolution: `C = A · B`, one panel of columns at a time.
//!
//! `A` is read one value at a time, so it is never packed, and its rows and its depth may each be a grid rather
//! than a line. That is what makes a convolution a product with no im2col: rows are the output's pixels, and
//! depth is a window's rows and the values along each. A weight gradient swaps the two.

use pulp::{Simd, WithSimd};

use crate::Isa;
use crate::block::{BLOCK, padded};
use crate::shared::Shared;

/// The most columns in one product: four AVX-512 registers.
pub(crate) const PANEL: usize = 64;
/// Floats of `B` that one sweep over the rows uses, so that they stay in a 32 KiB L1 cache.
const SWEEP_FLOATS: usize = 6144;

/// The columns of panel number `panel`, in a matrix that has `columns`.
pub(crate) fn panel_columns(panel: usize, columns: usize) -> std::ops::Range<usize> {
    panel * PANEL..columns.min((panel + 1) * PANEL)
}

/// The offsets `i * outer_step + j * inner_step`, in the order of two nested loops.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Walk {
    outer: usize,
    outer_step: usize,
    inner: usize,
    inner_step: usize,
}

impl Walk {
    pub(crate) fn line(count: usize, step: usize) -> Self {
        Self::grid((1, 0), (count, step))
    }

    /// Each argument is a count and a step.
    pub(crate) fn grid((outer, outer_step): (usize, usize), (inner, inner_step): (usize, usize)) -> Self {
        if outer_step == inner * inner_step {
            return Self { outer: 1, outer_step: 0, inner: outer * inner, inner_step };
        }
        Self { outer, outer_step, inner, inner_step }
    }

    pub(crate) fn len(self) -> usize {
        self.outer * self.inner
    }

    /// The largest offset of a walk that is not empty.
    fn reach(self) -> usize {
        (self.outer - 1) * self.outer_step + (self.inner - 1) * self.inner_step
    }

    /// Consecutive, nearly equal parts of at most `limit` offsets, each with its first offset.
    fn parts(self, limit: usize) -> impl Iterator<Item = (usize, Self)> {
        let even = |count: usize, limit: usize| count.div_ceil(count.div_ceil(limit.max(1)));
        let (outer, inner) = (even(self.outer, limit / self.inner), even(self.inner, limit));
        (0..self.outer).step_by(outer).flat_map(move |i| {
            (0..self.inner).step_by(inner).map(move |j| {
                let part =
                    Self { outer: outer.min(self.outer - i), inner: inner.min(self.inner - j), ..self };
                (i * self.outer_step + j * self.inner_step, part)
            })
        })
    }
}

/// A position on a [`Walk`].
struct Cursor {
    walk: Walk,
    line: usize,
    along: usize,
}

impl Cursor {
    /// The next `count` offsets from `base`; the rest of the array repeats the last of them.
    #[inline(always)]
    fn take<const N: usize>(&mut self, base: *const f32, count: usize) -> [*const f32; N] {
        let mut pointers = [base; N];
        if count == N && self.along + N < self.walk.inner {
            for (i, pointer) in pointers.iter_mut().enumerate() {
                *pointer = base.wrapping_add(self.line + (self.along + i) * self.walk.inner_step);
            }
            self.along += N;
            return pointers;
        }
        let mut last = base;
        for (i, pointer) in pointers.iter_mut().enumerate() {
            if i < count {
                last = base.wrapping_add(self.line + self.along * self.walk.inner_step);
                self.along += 1;
                if self.along == self.walk.inner {
                    (self.line, self.along) = (self.line + self.walk.outer_step, 0);
                }
            }
            *pointer = last;
        }
        pointers
    }
}

/// What the sums start from.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    /// This row, for every row of `C`: a bias, or zeros.
    Row(&'a [f32; PANEL]),
    /// What `C` holds.
    Output,
}

impl Start<'_> {
    pub(crate) const ZERO: Self = Self::Row(&[0.0; PANEL]);
}

/// `values`, or nothing, followed by zeros.
pub(crate) fn start_row(values: Option<&[f32]>) -> [f32; PANEL] {
    let (mut row, values) = ([0.0; PANEL], values.unwrap_or_default());
    row[..values.len()].copy_from_slice(values);
    row
}

#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    /// `A[i][k]` is `a[rows[i] + depth[k]]`. Neither walk is empty.
    pub a: &'a [f32],
    pub rows: Walk,
    pub depth: Walk,
    /// A row for each step of depth: `columns` values, padded to whole blocks.
    pub b: &'a [f32],
    /// From 1 to [`PANEL`].
    pub columns: usize,
    pub start: Start<'a>,
    pub relu: bool,
}

impl Product<'_> {
    /// Writes rows that are padded like those of `B`.
    pub(crate) fn write_padded(self, isa: Isa, c: &mut [f32]) {
        let columns = padded(self.columns);
        // SAFETY: `c` is borrowed exclusively.
        unsafe {
            Self { columns, ..self }.write(isa, &Shared::new(c), 0, Walk::line(self.rows.len(), columns))
        };
    }

    /// Writes row `i` from `c[offset + c_rows[i]]` on.
    ///
    /// # Safety
    /// Nothing else may touch those elements of `c` meanwhile.
    pub(crate) unsafe fn write(self, isa: Isa, c: &Shared, offset: usize, c_rows: Walk) {
        let (width, steps) = (padded(self.columns), self.depth.len());
        assert!((1..=PANEL).contains(&self.columns) && steps > 0 && self.rows.len() > 0);
        assert!(self.rows.reach() + self.depth.reach() < self.a.len() && steps * width <= self.b.len());
        assert_eq!(c_rows.len(), self.rows.len());
        let c = c.pointer(offset..offset + c_rows.reach() + self.columns);

        let mut done = 0;
        for (first, depth) in self.depth.parts(SWEEP_FLOATS / width) {
            let product = Self {
                a: &self.a[first..],
                depth,
                b: &self.b[done * width..],
                start: if done == 0 { self.start } else { Start::Output },
                relu: self.relu && done + depth.len() == steps,
                ..self
            };
            isa.run_with_simd(Sweep { product, c, c_rows });
            done += depth.len();
        }
    }
}

/// One pass over all rows. Only [`Product::write`] makes one, after it has checked every bound.
struct Sweep<'a> {
    product: Product<'a>,
    c: *mut f32,
    c_rows: Walk,
}

impl WithSimd for Sweep<'_> {
    type Output = ();

    /// Picks the tile that fills the registers: rows, rows of the half tile for what is left, and vectors.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match (S::F32_LANES, padded(self.product.columns) / BLOCK) {
            (16, 4) => self.run::<S, 6, 3, 4>(simd),
            (16, 3) => self.run::<S, 8, 4, 3>(simd),
            (16, 2) => self.run::<S, 10, 5, 2>(simd),
            (16, _) => self.run::<S, 10, 5, 1>(simd),
            (4, _) if S::REGISTER_COUNT >= 32 => self.run::<S, 6, 3, 4>(simd),
            _ => self.run::<S, 6, 3, 2>(simd),
        }
    }
}

impl Sweep<'_> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const HALF: usize, const VECTORS: usize>(self, simd: S) {
        let mut cursors = [self.product.rows, self.c_rows].map(|walk| Cursor { walk, line: 0, along: 0 });
        let mut left = self.product.rows.len();
        while left > HALF {
            self.strip::<S, ROWS, VECTORS>(simd, &mut cursors, left.min(ROWS));
            left -= left.min(ROWS);
        }
        if left > 0 {
            self.strip::<S, HALF, VECTORS>(simd, &mut cursors, left);
        }
    }

    /// All columns of the next `count` rows. A tile's spare rows repeat the last one, and store the same values.
    #[inline(always)]
    fn strip<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        [a_cursor, c_cursor]: &mut [Cursor; 2],
        count: usize,
    ) {
        let Product { a, columns, start, .. } = self.product;
        let a = a_cursor.take::<ROWS>(a.as_ptr(), count);
        let c = c_cursor.take::<ROWS>(self.c, count);
        let width = VECTORS * S::F32_LANES;
        let mut column = 0;
        while column < columns {
            // A tile that overhangs the last column works on a copy.
            let mut copy = [const { std::mem::MaybeUninit::<[f32; PANEL]>::uninit() }; ROWS];
            let (mut target, kept) = ([self.c; ROWS], width.min(columns - column));
            for i in 0..ROWS {
                target[i] = c[i].cast_mut().wrapping_add(column);
            }
            if kept < width {
                for i in 0..ROWS {
                    let row = copy[i].write([0.0; PANEL]).as_mut_ptr();
                    if matches!(start, Start::Output) {
                        // SAFETY: `kept` columns from here lie in a row of `C`, and fit in `copy`.
                        unsafe { row.copy_from_nonoverlapping(target[i], kept) };
                    }
                    target[i] = row;
                }
            }
            // SAFETY: `a` holds rows of `A`, each target has `width` floats, and `width` divides the padded width.
            unsafe { self.tile::<S, ROWS, VECTORS>(simd, a, column, target) };
            if kept < width {
                for i in 0..count {
                    // SAFETY: as for the copy in.
                    unsafe { c[i].cast_mut().add(column).copy_from_nonoverlapping(target[i], kept) };
                }
            }
            column += width;
        }
    }

    /// The innermost loop, with all sums in registers.
    ///
    /// # Safety
    /// `a` must point at rows of `A`; `VECTORS` vectors must fit at each of `c`, and in `B` from `column` on.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        a: [*const f32; ROWS],
        column: usize,
        c: [*mut f32; ROWS],
    ) {
        let Product { depth, b, columns, start, relu, .. } = self.product;
        let zero = simd.splat_f32s(0.0);
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: the caller vouches for the pointers, and `Product::write` checked the walks against `A` and `B`.
        unsafe {
            for i in 0..ROWS {
                let from = match start {
                    Start::Row(row) => row.as_ptr().add(column),
                    Start::Output => c[i].cast_const(),
                };
                for (v, sum) in sums[i].iter_mut().enumerate() {
                    *sum = from.cast::<S::f32s>().add(v).read_unaligned();
                }
            }
            let (mut b, width) = (b.as_ptr().add(column), padded(columns));
            for outer in 0..depth.outer {
                let mut k = outer * depth.outer_step;
                for _ in 0..depth.inner {
                    let mut row = [zero; VECTORS];
                    for (v, vector) in row.iter_mut().enumerate() {
                        *vector = b.cast::<S::f32s>().add(v).read_unaligned();
                    }
                    for i in 0..ROWS {
                        let value = simd.splat_f32s(*a[i].add(k));
                        for v in 0..VECTORS {
                            sums[i][v] = simd.mul_add_e_f32s(value, row[v], sums[i][v]);
                        }
                    }
                    (k, b) = (k + depth.inner_step, b.wrapping_add(width));
                }
            }
            if relu {
                for sum in sums.as_flattened_mut() {
                    // Not `max`, which may drop a NaN.
                    *sum = simd.select_f32s(simd.less_than_f32s(*sum, zero), zero, *sum);
                }
            }
            for i in 0..ROWS {
                for (v, &sum) in sums[i].iter().enumerate() {
                    c[i].cast::<S::f32s>().add(v).write_unaligned(sum);
                }
            }
        }
    }
}
