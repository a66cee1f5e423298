//! From a block of sums to the output.

use super::weights::Columns;
use super::{IntegerConv, Stored};
use crate::Isa;
use crate::shared::Shared;
use crate::tiles::{SIDE, Sums};

/// The whole output, which tasks write at once.
pub(super) enum Output<'a> {
    Floats(Shared<'a>),
    Bytes(Shared<'a, u8>),
}

/// Where a block lies in the output.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub start: usize,
    pub columns: usize,
}

impl IntegerConv {
    /// # Safety
    /// Nothing else may touch this block of `y` meanwhile.
    pub(super) unsafe fn finish(
        &self,
        isa: Isa,
        sums: &mut [Sums],
        columns: &Columns,
        addend: Option<Stored<'_>>,
        y: &Output<'_>,
        place: Place,
    ) {
        let rows: &mut [[f32; SIDE]] = bytemuck::cast_slice_mut(sums);
        isa.run(
            #[inline(always)]
            || {
                self.rescale(rows, columns);
                if let Some(addend) = addend {
                    self.each_row(
                        rows,
                        place,
                        #[inline(always)]
                        |at, row| add(addend, at, row),
                    );
                }
            },
        );
        self.activation.apply(isa, rows.as_flattened_mut());
        isa.run(
            #[inline(always)]
            || match (y, self.result) {
                (Output::Bytes(y), Some(levels)) => self.each_row(
                    rows,
                    place,
                    #[inline(always)]
                    |at, row| {
                        // SAFETY: the caller's promise.
                        for (y, &number) in unsafe { y.part(at, row.len()) }.iter_mut().zip(&*row) {
                            *y = levels.nearest_byte(number);
                        }
                    },
                ),
                (Output::Bytes(_), None) => panic!("bytes need levels"),
                (Output::Floats(y), levels) => {
                    if let Some(levels) = levels {
                        for number in rows.as_flattened_mut() {
                            *number = levels.nearest(*number);
                        }
                    }
                    self.each_row(
                        rows,
                        place,
                        #[inline(always)]
                        |at, row| {
                            // SAFETY: the caller's promise.
                            unsafe { y.part(at, row.len()) }.copy_from_slice(row);
                        },
                    );
                }
            },
        );
    }

    /// Turns the bits of integer sums into the numbers that they stand for.
    #[inline(always)]
    fn rescale(&self, rows: &mut [[f32; SIDE]], columns: &Columns) {
        let Columns { mut totals, mut scales, biases } = *columns;
        for i in 0..SIDE {
            totals[i] *= i32::from(self.levels.zero);
            scales[i] *= self.levels.scale();
        }
        for row in rows.iter_mut() {
            for i in 0..SIDE {
                row[i] = (row[i].to_bits() as i32).wrapping_sub(totals[i]) as f32 * scales[i] + biases[i];
            }
        }
        if let Some(levels) = self.product {
            for number in rows.as_flattened_mut() {
                *number = levels.nearest(*number);
            }
        }
    }

    /// Calls `visit` with each row's offset in the output, and its columns. A whole row has a constant length there.
    #[inline(always)]
    fn each_row(&self, rows: &mut [[f32; SIDE]], place: Place, visit: impl Fn(usize, &mut [f32])) {
        for (index, row) in rows.iter_mut().enumerate() {
            let at = place.start + index * self.output.channels;
            match place.columns {
                SIDE => visit(at, row),
                columns => visit(at, &mut row[..columns]),
            }
        }
    }
}

#[inline(always)]
fn add(addend: Stored<'_>, at: usize, row: &mut [f32]) {
    match addend {
        Stored::Floats(floats) => {
            for (term, number) in floats[at..][..row.len()].iter().zip(row) {
                *number += term;
            }
        }
        Stored::Bytes(bytes, levels) => {
            for (&byte, number) in bytes[at..][..row.len()].iter().zip(row) {
                *number += levels.number(byte);
            }
        }
    }
}
