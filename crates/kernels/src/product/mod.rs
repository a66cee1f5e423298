//! The matrix product under every linear layer and convolution: `C = A · B`, one panel of columns at a time.
//!
//! `A` is read one value at a time, so it is never packed, and its rows and its depth may each be a grid rather
//! than a line. That is what makes a convolution a product with no im2col: rows are the output's pixels, and
//! depth is a window's rows and the values along each. A weight gradient swaps the two.

#[cfg(target_arch = "x86_64")]
mod bf16;
mod sweep;
mod tiled;
mod walk;

use std::mem::MaybeUninit;
use std::ops::Range;

use pulp::{Simd, WithSimd};

use self::sweep::Sweep;
pub(crate) use self::walk::Walk;
use crate::Isa;
use crate::block::padded;
use crate::isa::Bf16Unit;
use crate::parts::{PANEL, even_parts};
use crate::shared::Shared;

/// The most steps of depth in one sweep over the rows.
const SWEEP_DEPTH: usize = 256;
/// The most rows in one sweep, so that their part of `C` stays in L2.
const SWEEP_ROWS: usize = 240;
/// The shortest sum that pays for packing in bf16.
pub(crate) const MIN_BF16_DEPTH: usize = 32;
/// The most floats in an output that is taken to stay in the last cache.
const CACHED: usize = 1 << 21;

/// What is added to a result.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Addend<'a> {
    #[default]
    None,
    /// What the output holds.
    Output,
    /// These values, which are laid out like the whole output.
    Other(&'a [f32]),
}

impl Addend<'_> {
    /// What the output holds, if `accumulate`.
    pub(crate) fn output_if(accumulate: bool) -> Self {
        if accumulate { Self::Output } else { Self::None }
    }

    /// The values that go with `range` of `output`, or null.
    #[inline(always)]
    pub(crate) fn pointer(self, output: &Shared, range: Range<usize>) -> *const f32 {
        match self {
            Self::None => std::ptr::null(),
            Self::Output => output.pointer(range),
            Self::Other(values) => values[range].as_ptr(),
        }
    }
}

const NO_BIAS: &[f32; PANEL] = &[0.0; PANEL];

/// `values`, or nothing, followed by zeros.
pub(crate) fn bias_row(values: Option<&[f32]>) -> [f32; PANEL] {
    let mut row = [0.0; PANEL];
    let values = values.unwrap_or_default();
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
    /// Added to every row.
    pub bias: &'a [f32; PANEL],
    pub addend: Addend<'a>,
    pub relu: bool,
    /// Memory that is needed next, to be brought into the cache a little at each step. By default it is what follows
    /// `B` in `b`.
    pub ahead: Option<&'a [f32]>,
    pub repeat: Repeat,
}

/// Several products of one shape, which share the cost of setting up.
#[derive(Clone, Copy)]
pub(crate) struct Repeat {
    pub count: usize,
    /// From one product to the next in `A`, `B` and `C`.
    pub steps: [usize; 3],
}

impl Repeat {
    const ONCE: Self = Self { count: 1, steps: [0; 3] };
}

impl<'a> Product<'a> {
    /// The plain product.
    #[inline(always)]
    pub(crate) fn new(a: &'a [f32], [rows, depth]: [Walk; 2], b: &'a [f32], columns: usize) -> Self {
        Self {
            a,
            rows,
            depth,
            b,
            columns,
            bias: NO_BIAS,
            addend: Addend::None,
            relu: false,
            ahead: None,
            repeat: Repeat::ONCE,
        }
    }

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
    pub(crate) unsafe fn write(&self, isa: Isa, c: &Shared, offset: usize, c_rows: Walk) {
        let width = padded(self.columns);
        let steps = self.depth.len();
        assert!((1..=PANEL).contains(&self.columns) && steps > 0 && self.rows.len() > 0);
        let [last_a, last_b, last_c] =
            self.repeat.steps.map(|step| self.repeat.count.saturating_sub(1).strict_mul(step));
        assert!(last_a.strict_add(self.rows.reach()).strict_add(self.depth.reach()) < self.a.len());
        assert!(last_b.strict_add(steps.strict_mul(width)) <= self.b.len());
        assert_eq!(c_rows.len(), self.rows.len());
        let range = offset..offset.strict_add(last_c).strict_add(c_rows.reach()).strict_add(self.columns);
        let is_far = c.len() > CACHED;
        let addend = self.addend.pointer(c, range.clone());
        let c = c.pointer(range);
        isa.run_with_simd(Checked { isa, product: self, c, c_rows, addend, is_far });
    }
}

/// A product whose every bound [`Product::write`] has checked.
struct Checked<'a> {
    isa: Isa,
    product: &'a Product<'a>,
    c: *mut f32,
    c_rows: Walk,
    addend: *const f32,
    is_far: bool,
}

impl WithSimd for Checked<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { product, c, .. } = self;
        let width = padded(product.columns);
        let steps = product.depth.len();
        let [mut a_table, mut c_table] = [[MaybeUninit::uninit(); SWEEP_ROWS]; 2];
        let mut depth_table = [MaybeUninit::uninit(); SWEEP_DEPTH];
        let mut a_cursor = product.rows.start();
        let mut c_cursor = self.c_rows.start();
        let count = product.rows.len();
        let bf16 = self.isa.bf16().filter(|_| steps >= MIN_BF16_DEPTH && product.repeat.count == 1);
        for rows in even_parts(count, SWEEP_ROWS) {
            let a_rows = a_cursor.take(rows.len(), &mut a_table);
            let c_rows = c_cursor.take(rows.len(), &mut c_table);
            let mut depth_cursor = product.depth.start();
            for part in even_parts(steps, SWEEP_DEPTH) {
                let (b, next) = product.b[part.start * width..].split_at(part.len() * width);
                let first = part.start == 0;
                let last = part.end == steps;
                let sweep = Sweep {
                    a: product.a.as_ptr(),
                    a_rows,
                    depth: depth_cursor.take(part.len(), &mut depth_table),
                    b: b.as_ptr(),
                    c,
                    c_rows,
                    columns: product.columns,
                    bias: if first { product.bias } else { NO_BIAS },
                    addend: if first { self.addend } else { c },
                    relu: product.relu && last,
                    is_far: self.is_far,
                };
                let ahead = match product.ahead {
                    Some(ahead) if first => {
                        &ahead[rows.start * ahead.len() / count..rows.end * ahead.len() / count]
                    }
                    _ => &next[..b.len().min(next.len())],
                };
                // SAFETY: the tables hold parts of the checked walks, and `b` has a row for each step. A unit vouches
                // for its instructions.
                unsafe {
                    match bf16 {
                        Some(Bf16Unit::Tiles(tiles)) => tiled::run(self.isa, tiles, &sweep),
                        #[cfg(target_arch = "x86_64")]
                        Some(Bf16Unit::Vectors(simd)) => bf16::run(simd, &sweep, ahead),
                        Some(Bf16Unit::Floats) | None => sweep.run(
                            simd,
                            product.repeat,
                            ahead,
                            #[inline(always)]
                            |sum, a, b| sum.plus(a, b),
                        ),
                    }
                }
            }
        }
    }
}
