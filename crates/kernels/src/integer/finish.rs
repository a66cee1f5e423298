//! From a piece of sums to the output.

use super::{IntegerConv, Stored};
use crate::Isa;
use crate::activation::Activation;
use crate::ahead::{prefetch, prefetch_run};
use crate::block::{each_block, lanes, load, store};
use crate::elementwise::add_into;
use crate::narrow::{Piece, Places};
use crate::parts::PANEL;
use crate::shared::Shared;
use crate::tiles::Row;

/// The whole output, which tasks write at once.
pub(super) enum Output<'a> {
    Floats(Shared<'a>),
    Bytes(Shared<'a, u8>),
}

impl IntegerConv {
    /// # Safety
    /// Nothing else may touch the piece's places in `y` meanwhile.
    pub(super) unsafe fn finish(&self, isa: Isa, piece: Piece, addend: Option<Stored<'_>>, y: &Output<'_>) {
        let Piece { sums, header, places } = piece;
        isa.run(
            #[inline(always)]
            || {
                self.rescale(sums, header);
                if let Some(addend) = addend {
                    add(addend, places, sums);
                }
            },
        );
        // A byte cannot go below zero anyway, if that is its lowest level.
        let is_clamped =
            self.activation == Activation::Relu && self.result.is_some_and(|levels| levels.zero == 0);
        if !is_clamped {
            self.activation.apply(isa, sums.as_flattened_mut());
        }
        isa.run(
            #[inline(always)]
            || match (y, self.result) {
                (Output::Bytes(y), Some(levels)) => places.each_row(
                    sums,
                    #[inline(always)]
                    |at, row| {
                        // SAFETY: the caller's promise.
                        let to = unsafe { y.part(at, row.len()) };
                        prefetch(to.as_ptr().wrapping_add(places.lead));
                        each_block(
                            row.len(),
                            #[inline(always)]
                            |column, len| {
                                store(to, column, len, levels.nearest_bytes(load(row, column, len)))
                            },
                        );
                    },
                ),
                (Output::Bytes(_), None) => panic!("bytes need levels"),
                (Output::Floats(y), levels) => {
                    if let Some(levels) = levels {
                        for number in sums.as_flattened_mut() {
                            *number = levels.nearest(*number);
                        }
                    }
                    places.each_row(
                        sums,
                        #[inline(always)]
                        |at, row| {
                            // SAFETY: the caller's promise.
                            let to = unsafe { y.part(at, row.len()) };
                            prefetch_run(to.as_ptr().wrapping_add(places.lead), row.len());
                            to.copy_from_slice(row);
                        },
                    );
                }
            },
        );
    }

    /// Turns the bits of integer sums into the numbers that they stand for.
    #[inline(always)]
    fn rescale(&self, rows: &mut [Row], header: &[Row]) {
        let &[totals, mut scales, biases] = header else { unreachable!("a panel starts with these") };
        let mut offsets: [i32; PANEL] = bytemuck::cast(totals);
        for i in 0..scales.len() {
            offsets[i] *= i32::from(self.levels.zero);
            scales[i] *= self.levels.scale();
        }
        for row in rows.iter_mut() {
            for i in 0..row.len() {
                row[i] = (row[i].to_bits() as i32).wrapping_sub(offsets[i]) as f32 * scales[i] + biases[i];
            }
        }
        if let Some(levels) = self.product {
            for number in rows.as_flattened_mut() {
                *number = levels.nearest(*number);
            }
        }
    }
}

#[inline(always)]
fn add(addend: Stored<'_>, places: Places, rows: &mut [Row]) {
    match addend {
        Stored::Floats(floats) => places.each_row(
            rows,
            #[inline(always)]
            |at, row| {
                prefetch_run(floats.as_ptr().wrapping_add(at + places.lead), row.len());
                add_into(&floats[at..][..row.len()], row);
            },
        ),
        Stored::Bytes(bytes, levels) => places.each_row(
            rows,
            #[inline(always)]
            |at, row| {
                let bytes = &bytes[at..][..row.len()];
                prefetch(bytes.as_ptr().wrapping_add(places.lead));
                each_block(
                    row.len(),
                    #[inline(always)]
                    |column, len| {
                        let sums = load(row, column, len);
                        let bytes = load(bytes, column, len);
                        store(row, column, len, lanes(|i| sums[i] + levels.number(bytes[i])));
                    },
                );
            },
        ),
    }
}
