//! Attention in bf16. Scores and their softmax are `f32`, and only those of a few queries exist at a time.

use super::matrices::{Left, Multiplier, Right, Sums, View, take};
use crate::block::{each_block, load, padded};
use crate::floats::SharedFloats;
use crate::narrow::Unit;
use crate::{Attention, Cpu, Floats, FloatsMut, Isa};

/// The most queries whose scores are held at once: whole strips of every unit.
const QUERIES: usize = 96;

/// An [`Attention`] whose inputs may be bf16, and are else rounded to it.
#[derive(Clone, Copy, Debug)]
pub struct Bf16Attention {
    attention: Attention,
    unit: Unit,
}

impl Bf16Attention {
    /// `None` if `isa` was not [asked](Cpu::with_precision) for bf16, or if `f32` is faster there.
    pub fn new(isa: Isa, attention: Attention) -> Option<Self> {
        Some(Self { attention, unit: Unit::for_bf16(isa)? })
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: Floats, y: FloatsMut) {
        let Attention { tokens, depth, .. } = self.attention;
        let isa = cpu.isa();
        let width = self.attention.width();
        let y = y.shared();
        let heads = self.attention.batch(x.len(), y.len()) * self.attention.heads;
        let band = tokens.div_ceil(cpu.share_among(heads));
        let bands = tokens.div_ceil(band);
        let scratch_len = Right::len([depth, tokens])
            + Right::len([tokens, depth])
            + Sums::len([QUERIES, tokens])
            + Sums::len([QUERIES, depth])
            + self.left_len();
        cpu.run(heads * bands, scratch_len, |task, mut scratch| {
            let (input, output) = self.attention.offsets(task / bands);
            let [q, k, v] = self.parts(x, input);
            let left_room = take(&mut scratch, self.left_len());
            let keys = self.transposed(isa, k, left_room, &mut scratch);
            let values = Right::new(isa, v, [tokens, depth], take(&mut scratch, Right::len([tokens, depth])));
            let mut weights = Sums::new([QUERIES, tokens], &mut scratch);
            let mut results = Sums::new([QUERIES, depth], &mut scratch);
            let multiplier = Multiplier::new(self.unit);
            let first = task % bands * band;
            let end = tokens.min(first + band);
            for top in (first..end).step_by(QUERIES) {
                let count = QUERIES.min(end - top);
                multiplier.set(&mut weights, Left::new(isa, q.from(top, 0), [count, depth], left_room), keys);
                self.attention.softmax(isa, &mut weights.values[..count * weights.step], weights.step);
                multiplier.set(
                    &mut results,
                    Left::new(isa, weights.view(), [count, padded(tokens)], left_room),
                    values,
                );
                // SAFETY: each task has its own band of rows in its own head's columns.
                unsafe { write(isa, &results, [count, depth], &y, output + top * width, width) };
            }
        });
    }

    /// Overwrites `dx` with the input's gradient. The attention weights are computed again, not stored.
    pub fn backward(&self, cpu: &Cpu, x: Floats, dy: Floats, dx: FloatsMut) {
        let Attention { tokens, depth, .. } = self.attention;
        let isa = cpu.isa();
        let width = self.attention.width();
        let dx = dx.shared();
        assert_eq!(x.len(), dx.len(), "slices differ in length");
        let right_len = Right::len([QUERIES, tokens.max(depth)]);
        let scratch_len = 2
            * (Right::len([depth, tokens]) + Sums::len([QUERIES, tokens]) + Sums::len([tokens, depth]))
            + Right::len([tokens, depth])
            + Sums::len([QUERIES, depth])
            + self.left_len()
            + right_len;
        cpu.run(
            self.attention.batch(x.len(), dy.len()) * self.attention.heads,
            scratch_len,
            |head, mut scratch| {
                let (input, output) = self.attention.offsets(head);
                let [q, k, v] = self.parts(x, input);
                let dy = View { values: dy, step: width }.from(0, output);
                let left_room = take(&mut scratch, self.left_len());
                let right_room = take(&mut scratch, right_len);
                let keys = self.transposed(isa, k, left_room, &mut scratch);
                let values = self.transposed(isa, v, left_room, &mut scratch);
                let key_rows =
                    Right::new(isa, k, [tokens, depth], take(&mut scratch, Right::len([tokens, depth])));
                let mut weights = Sums::new([QUERIES, tokens], &mut scratch);
                let mut gradient = Sums::new([QUERIES, tokens], &mut scratch);
                let mut dq = Sums::new([QUERIES, depth], &mut scratch);
                let mut dk = Sums::new([tokens, depth], &mut scratch);
                let mut dv = Sums::new([tokens, depth], &mut scratch);
                let multiplier = Multiplier::new(self.unit);
                for top in (0..tokens).step_by(QUERIES) {
                    let count = QUERIES.min(tokens - top);
                    let len = count * weights.step;
                    multiplier.set(
                        &mut weights,
                        Left::new(isa, q.from(top, 0), [count, depth], left_room),
                        keys,
                    );
                    self.attention.softmax(isa, &mut weights.values[..len], weights.step);
                    multiplier.set(
                        &mut gradient,
                        Left::new(isa, dy.from(top, 0), [count, depth], left_room),
                        values,
                    );
                    self.attention.softmax_backward(
                        isa,
                        &weights.values[..len],
                        gradient.values,
                        weights.step,
                    );
                    multiplier.set(
                        &mut dq,
                        Left::new(isa, gradient.view(), [count, padded(tokens)], left_room),
                        key_rows,
                    );
                    // SAFETY: each task has its own head's columns in its own sample's rows.
                    unsafe { write(isa, &dq, [count, depth], &dx, input + 3 * top * width, 3 * width) };
                    for (sums, scores, rows) in [(&mut dk, &gradient, q), (&mut dv, &weights, dy)] {
                        let paired = Right::new(isa, scores.view(), [count, padded(tokens)], right_room);
                        let left = Left::transposing(isa, Right { columns: tokens, ..paired }, left_room);
                        let right = Right::new(isa, rows.from(top, 0), [count, depth], right_room);
                        multiplier.add_if(top > 0, sums, left, right, [&[]; 2]);
                    }
                }
                for (part, sums) in [(1, &dk), (2, &dv)] {
                    // SAFETY: as above.
                    unsafe { write(isa, sums, [tokens, depth], &dx, input + part * width, 3 * width) };
                }
            },
        );
    }

    /// The floats in the largest left side of any product here.
    fn left_len(&self) -> usize {
        let Attention { tokens, depth, .. } = self.attention;
        Left::len([QUERIES, tokens.max(depth)]).max(Left::len([tokens, QUERIES.max(depth)]))
    }

    /// The queries, keys and values of the head that starts there.
    fn parts<'a>(&self, x: Floats<'a>, start: usize) -> [View<'a>; 3] {
        let width = self.attention.width();
        [0, 1, 2].map(|part| View { values: x, step: 3 * width }.from(0, start + part * width))
    }

    /// A head's keys or values with a column for each token, taken off the start of `scratch`.
    fn transposed<'a>(
        &self,
        isa: Isa,
        part: View,
        left_room: &mut [f32],
        scratch: &mut &'a mut [f32],
    ) -> Right<'a> {
        let Attention { tokens, depth, .. } = self.attention;
        let rows = Left::new(isa, part, [tokens, depth], left_room);
        Right::transposing(isa, rows, depth, take(scratch, Right::len([depth, tokens])))
    }
}

/// Writes `sums` into `y` from `start` on, with its rows `step` apart.
///
/// # Safety
/// Nothing else may touch those elements meanwhile.
unsafe fn write(
    isa: Isa,
    sums: &Sums,
    [rows, columns]: [usize; 2],
    y: &SharedFloats,
    start: usize,
    step: usize,
) {
    isa.run_converting(
        #[inline(always)]
        |converter| {
            for (row, sums) in sums.values.chunks(sums.step).take(rows).enumerate() {
                // SAFETY: the caller's promise.
                let mut to = unsafe { y.part(start + row * step, columns) };
                each_block(
                    columns,
                    #[inline(always)]
                    |column, len| to.store(converter, column, len, load(sums, column, len)),
                );
            }
        },
    );
}
