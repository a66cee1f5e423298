//! From a piece of sums to the output.

use super::{IntegerConv, Levels, Stored};
use crate::Isa;
use crate::activation::Activation;
use crate::ahead::prefetch_run;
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
        // A byte cannot go below zero anyway, if that is its lowest level.
        let is_clamped =
            self.activation == Activation::Relu && self.result.is_some_and(|levels| levels.zero == 0);
        if is_clamped || self.activation == Activation::Identity {
            return isa.run(
                #[inline(always)]
                || {
                    let terms = Terms::new(self, header, addend, places);
                    // SAFETY: the caller's promise.
                    unsafe { write(Some(&terms), sums, self.result, places, y) };
                },
            );
        }
        isa.run(
            #[inline(always)]
            || Terms::new(self, header, addend, places).apply_in_place(sums, places),
        );
        self.activation.apply(isa, sums.as_flattened_mut());
        isa.run(
            #[inline(always)]
            // SAFETY: as above.
            || unsafe { write(None, sums, self.result, places, y) },
        );
    }
}

/// All that turns a panel's integer sums into the activation's inputs.
struct Terms<'a> {
    /// What the input's zero has added to each sum.
    offsets: [i32; PANEL],
    scales: Row,
    biases: Row,
    product: Option<Levels>,
    addend: Option<Stored<'a>>,
    lead: usize,
}

impl<'a> Terms<'a> {
    #[inline(always)]
    fn new(conv: &IntegerConv, header: &[Row], addend: Option<Stored<'a>>, places: Places) -> Self {
        let &[totals, mut scales, biases] = header else { unreachable!("a panel starts with these") };
        let mut offsets: [i32; PANEL] = bytemuck::cast(totals);
        for i in 0..PANEL {
            offsets[i] *= i32::from(conv.levels.zero);
            scales[i] *= conv.levels.scale();
        }
        Self { offsets, scales, biases, product: conv.product, addend, lead: places.lead }
    }

    /// For the row that goes to `at` in the output. `sums` has the bits of integers. Each choice is made for the whole row, which
    /// stays in registers.
    #[inline(always)]
    fn apply(&self, sums: &[f32], at: usize) -> Row {
        let len = sums.len();
        let mut numbers = [0.0; PANEL];
        for i in 0..len {
            let sum = (sums[i].to_bits() as i32).wrapping_sub(self.offsets[i]);
            numbers[i] = sum as f32 * self.scales[i] + self.biases[i];
        }
        if let Some(levels) = self.product {
            for i in 0..len {
                numbers[i] = levels.nearest(numbers[i]);
            }
        }
        match self.addend {
            Some(Stored::Floats(floats)) => {
                let floats = &floats[at..][..len];
                prefetch_run(floats.as_ptr().wrapping_add(self.lead), len);
                for i in 0..len {
                    numbers[i] += floats[i];
                }
            }
            Some(Stored::Bytes(bytes, levels)) => {
                let bytes = &bytes[at..][..len];
                prefetch_run(bytes.as_ptr().wrapping_add(self.lead), len);
                for i in 0..len {
                    numbers[i] += levels.number(bytes[i]);
                }
            }
            None => {}
        }
        numbers
    }

    #[inline(always)]
    fn apply_in_place(&self, rows: &mut [Row], places: Places) {
        places.each_row(
            rows,
            #[inline(always)]
            |at, row| row.copy_from_slice(&self.apply(row, at)[..row.len()]),
        );
        // The activation passes over whole rows, and stale numbers could slow it.
        if places.columns < PANEL {
            rows.iter_mut().for_each(|row| row[places.columns..].fill(0.0));
        }
    }
}

/// Writes `rows` to the output, with any `terms` applied on the way, and rounded to any `result` levels.
///
/// # Safety
/// As for [`IntegerConv::finish`].
#[inline(always)]
unsafe fn write(terms: Option<&Terms>, rows: &mut [Row], result: Option<Levels>, places: Places, y: &Output) {
    // SAFETY: the caller's promise.
    unsafe {
        match (y, result) {
            (Output::Bytes(y), Some(levels)) => write_as(
                terms,
                rows,
                places,
                y,
                #[inline(always)]
                |number| levels.nearest_byte(number),
            ),
            (Output::Bytes(_), None) => panic!("bytes need levels"),
            (Output::Floats(y), Some(levels)) => write_as(
                terms,
                rows,
                places,
                y,
                #[inline(always)]
                |number| levels.nearest(number),
            ),
            (Output::Floats(y), None) => write_as(terms, rows, places, y, |number| number),
        }
    }
}

/// [`write()`] for one type of output.
#[inline(always)]
unsafe fn write_as<T: Copy>(
    terms: Option<&Terms>,
    rows: &mut [Row],
    places: Places,
    y: &Shared<T>,
    round: impl Fn(f32) -> T,
) {
    places.each_row(
        rows,
        #[inline(always)]
        |at, row| {
            // SAFETY: the caller's promise.
            let to = unsafe { y.part(at, row.len()) };
            prefetch_run(to.as_ptr().wrapping_add(places.lead), row.len());
            let mut numbers = [0.0; PANEL];
            match terms {
                Some(terms) => numbers = terms.apply(row, at),
                None => numbers[..row.len()].copy_from_slice(row),
            }
            for (to, &number) in to.iter_mut().zip(&numbers) {
                *to = round(number);
            }
        },
    );
}
