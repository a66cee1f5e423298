//! The right side of a product, of any width, in the order that [`Product`] reads it.

use crate::Isa;
use crate::block::{each_block, load, padded, store};
use crate::parts::{PANEL, panel_columns};
use crate::product::{Addend, Product, Walk};
use crate::shared::Shared;
use crate::transpose::transpose_into;

/// A matrix, from its first element on.
#[derive(Clone, Copy)]
pub(crate) enum Matrix<'a> {
    /// With each row so far after the one before.
    Rows(&'a [f32], usize),
    /// With each column so far after the one before.
    Columns(&'a [f32], usize),
}

impl<'a> Matrix<'a> {
    /// The part from this row and column on.
    pub(crate) fn from(self, row: usize, column: usize) -> Self {
        match self {
            Self::Rows(values, step) => Self::Rows(&values[row * step + column..], step),
            Self::Columns(values, step) => Self::Columns(&values[column * step + row..], step),
        }
    }

    pub(crate) fn transposed(self) -> Self {
        match self {
            Self::Rows(values, step) => Self::Columns(values, step),
            Self::Columns(values, step) => Self::Rows(values, step),
        }
    }

    /// The product of the first `rows` and `depth` columns with a panel that [`Matrix::pack`] made.
    pub(crate) fn times(self, [rows, depth]: [usize; 2], panel: &'a [f32], columns: usize) -> Product<'a> {
        let (values, row_step, depth_step) = match self {
            Self::Rows(values, step) => (values, step, 1),
            Self::Columns(values, step) => (values, 1, step),
        };
        Product::new(values, [Walk::line(rows, row_step), Walk::line(depth, depth_step)], panel, columns)
    }

    /// Copies the first `rows` and `columns` into padded rows. What the padding holds reaches no result.
    pub(crate) fn pack(self, isa: Isa, [rows, columns]: [usize; 2], panel: &mut [f32]) {
        let width = padded(columns);
        match self {
            Self::Columns(values, step) => {
                transpose_into(isa, values, step, [columns, rows], panel, (0..).step_by(width));
            }
            Self::Rows(values, step) => isa.run(
                #[inline(always)]
                || {
                    for (row, to) in panel.chunks_exact_mut(width).take(rows).enumerate() {
                        let from = &values[row * step..];
                        each_block(
                            columns,
                            #[inline(always)]
                            |start, len| store(to, start, len, load(from, start, len)),
                        );
                    }
                },
            ),
        }
    }
}

/// A whole matrix, packed panel after panel.
#[derive(Clone, Copy)]
pub(crate) struct Panels<'a> {
    values: &'a [f32],
    size: [usize; 2],
}

impl<'a> Panels<'a> {
    /// The floats that a matrix of this size takes.
    pub(crate) fn len([rows, columns]: [usize; 2]) -> usize {
        rows * padded(columns)
    }

    /// Packs `matrix` into the start of `scratch`, and takes that part off.
    pub(crate) fn new(isa: Isa, matrix: Matrix, size: [usize; 2], scratch: &mut &'a mut [f32]) -> Self {
        let values = scratch.split_off_mut(..Self::len(size)).expect("the scratch memory has room");
        for (index, panel) in values.chunks_mut(size[0] * PANEL).enumerate() {
            matrix.from(0, index * PANEL).pack(isa, [size[0], panel_columns(index, size[1]).len()], panel);
        }
        Self { values, size }
    }

    /// Multiplies `rows` of `a` by this, into `c` from `offset` on, with its rows `step` apart.
    ///
    /// # Safety
    /// Nothing else may touch those elements of `c` meanwhile.
    pub(crate) unsafe fn multiply(
        self,
        isa: Isa,
        (a, rows): (Matrix, usize),
        addend: Addend,
        (c, offset, step): (&Shared, usize, usize),
    ) {
        let [depth, columns] = self.size;
        for (index, panel) in self.values.chunks(depth * PANEL).enumerate() {
            let product =
                Product { addend, ..a.times([rows, depth], panel, panel_columns(index, columns).len()) };
            // SAFETY: the caller's promise.
            unsafe { product.write(isa, c, offset + index * PANEL, Walk::line(rows, step)) };
        }
    }

    /// Overwrites `c` with `rows` of `a` times this, in padded rows.
    pub(crate) fn multiply_padded(self, isa: Isa, a: (Matrix, usize), c: &mut [f32]) {
        let depth = self.size[0];
        let columns = padded(self.size[1]);
        let whole = Self { size: [depth, columns], ..self };
        // SAFETY: `c` is borrowed exclusively.
        unsafe { whole.multiply(isa, a, Addend::None, (&Shared::new(c), 0, columns)) };
    }
}
