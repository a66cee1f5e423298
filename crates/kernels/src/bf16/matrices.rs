//! The two sides of a product in bf16, packed from matrices of either precision.

use crate::ahead::{Streams, prefetch_run};
use crate::block::{BLOCK, Block, each_block, load, store};
use crate::convert::Converter;
use crate::isa::inlined;
use crate::narrow::{Unit, Windows};
use crate::parts::{PANEL, panel_columns};
use crate::tiles::{GROUP, Operands, Ready, Row, SIDE, TILE, TILE_ROW};
use crate::transpose::transpose_into;
use crate::{Floats, Isa};

/// How many rows ahead the packing asks for memory.
const LEAD: usize = 8;

/// A matrix from its first element on, with each row `step` after the one before.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub values: Floats<'a>,
    pub step: usize,
}

impl View<'_> {
    /// The part from this row and column on.
    pub(super) fn from(self, row: usize, column: usize) -> Self {
        Self { values: self.values.up_to(row * self.step + column, self.values.len()), ..self }
    }
}

/// The groups in so much depth, with the zeros up to a whole tile.
pub(super) fn padded_groups(depth: usize) -> usize {
    depth.div_ceil(2).next_multiple_of(TILE)
}

/// Joins each two rows of `matrix` into one, in panels that lie `height` apart in `to`. Zeros follow up to a whole tile.
#[inline(never)]
pub(super) fn pair_rows(isa: Isa, matrix: View, [rows, columns]: [usize; 2], to: &mut [Row], height: usize) {
    let size = [rows, columns];
    isa.run_converting(
        #[inline(always)]
        |converter| match matrix.values {
            Floats::F32(values) => {
                let round = inlined(
                    #[inline(always)]
                    |block| converter.round(block),
                );
                interleave_rows(converter, values, matrix.step, size, round, to, height);
            }
            Floats::Bf16(values) => {
                interleave_rows(converter, values, matrix.step, size, |block| block, to, height)
            }
        },
    );
    for panel in 0..columns.div_ceil(PANEL) {
        to[panel * height..][rows.div_ceil(2)..padded_groups(rows)].fill([0.0; PANEL]);
    }
}

/// [`pair_rows`] for `values` whose blocks become bf16 through `halves`.
#[inline(always)]
fn interleave_rows<T: Copy + Default>(
    converter: Converter,
    values: &[T],
    step: usize,
    [rows, columns]: [usize; 2],
    halves: impl Fn(Block<T>) -> Block<u16>,
    to: &mut [Row],
    height: usize,
) {
    let zeros = [T::default(); PANEL];
    let interleave = inlined(
        #[inline(always)]
        |even: &[T], odd: &[T], to: &mut Row| {
            prefetch_run(even.as_ptr().wrapping_add(LEAD * step), even.len());
            prefetch_run(even.as_ptr().wrapping_add((LEAD + 1) * step), even.len());
            each_block(
                even.len(),
                #[inline(always)]
                |column, len| {
                    let pairs =
                        converter.interleave(halves(load(even, column, len)), halves(load(odd, column, len)));
                    store(to, column, BLOCK, bytemuck::cast(pairs));
                },
            );
        },
    );
    for group in 0..rows.div_ceil(2) {
        let even = &values[2 * group * step..][..columns];
        let odd = (2 * group + 1 < rows).then(|| &values[(2 * group + 1) * step..][..columns]);
        for (panel, even) in even.chunks(PANEL).enumerate() {
            let odd = odd.map_or(&zeros[..], |odd| &odd[panel * PANEL..]);
            let to = &mut to[panel * height + group];
            match even.first_chunk::<PANEL>() {
                Some(whole) => interleave(whole, &odd[..PANEL], to),
                None => interleave(even, odd, to),
            }
        }
    }
}

/// Takes so many floats off the start of `scratch`.
pub(super) fn take<'a>(scratch: &mut &'a mut [f32], len: usize) -> &'a mut [f32] {
    scratch.split_off_mut(..len).expect("the scratch memory has room")
}

/// The left side: rows with their depth in order.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    groups: &'a [f32],
    step: usize,
    rows: usize,
}

impl<'a> Left<'a> {
    fn step(depth: usize) -> usize {
        Windows::step_for(2 * depth) / GROUP
    }

    /// The floats that one of this size takes.
    pub(super) fn len([rows, depth]: [usize; 2]) -> usize {
        rows.next_multiple_of(SIDE) * Self::step(depth)
    }

    pub(super) fn new(isa: Isa, matrix: View, [rows, depth]: [usize; 2], room: &'a mut [f32]) -> Self {
        let step = Self::step(depth);
        isa.run_converting(
            #[inline(always)]
            |converter| {
                for (row, to) in room.chunks_exact_mut(step).take(rows).enumerate() {
                    let (to, rest) = bytemuck::cast_slice_mut::<f32, u16>(to).split_at_mut(depth);
                    match matrix.values.part(row * matrix.step..row * matrix.step + depth) {
                        Floats::F32(from) => converter.round_into(from, to),
                        Floats::Bf16(from) => to.copy_from_slice(from),
                    }
                    rest[..TILE_ROW / 2].fill(0);
                }
            },
        );
        Self { groups: room, step, rows }
    }

    /// The transpose of a right side.
    pub(super) fn transposing(isa: Isa, right: Right, room: &'a mut [f32]) -> Self {
        let step = Self::step(right.depth);
        for (index, panel) in right.panels().enumerate() {
            let rows = panel_columns(index, right.columns);
            let places = (rows.start * step..).step_by(step);
            transpose_into(isa, panel.as_flattened(), PANEL, [panel.len(), rows.len()], room, places);
        }
        Self { groups: room, step, rows: right.columns }
    }
}

/// The right side: panels with a row for each group of depth.
#[derive(Clone, Copy)]
pub(super) struct Right<'a> {
    pub rows: &'a [Row],
    pub depth: usize,
    pub columns: usize,
}

impl<'a> Right<'a> {
    /// The floats that one of this size takes.
    pub(super) fn len([depth, columns]: [usize; 2]) -> usize {
        padded_groups(depth) * columns.next_multiple_of(PANEL)
    }

    pub(super) fn new(isa: Isa, matrix: View, [depth, columns]: [usize; 2], room: &'a mut [f32]) -> Self {
        let rows = room.as_chunks_mut().0;
        pair_rows(isa, matrix, [depth, columns], rows, padded_groups(depth));
        Self { rows, depth, columns }
    }

    /// The transpose of a left side with so much `depth`.
    pub(super) fn transposing(isa: Isa, left: Left, depth: usize, room: &'a mut [f32]) -> Self {
        let height = padded_groups(depth);
        for (index, panel) in room.chunks_mut(height * PANEL).take(left.rows.div_ceil(PANEL)).enumerate() {
            let columns = panel_columns(index, left.rows);
            let from = &left.groups[columns.start * left.step..];
            transpose_into(isa, from, left.step, [columns.len(), height], panel, (0..).step_by(PANEL));
        }
        Self { rows: room.as_chunks().0, depth, columns: left.rows }
    }

    fn panels(self) -> impl Iterator<Item = &'a [Row]> {
        self.rows.chunks(padded_groups(self.depth)).take(self.columns.div_ceil(PANEL))
    }
}

/// The result of a product, in rows that have room for whole panels.
pub(super) struct Sums<'a> {
    pub values: &'a mut [f32],
    pub step: usize,
}

impl<'a> Sums<'a> {
    /// An odd number of cache lines.
    pub(super) fn step(columns: usize) -> usize {
        columns.next_multiple_of(PANEL) + BLOCK
    }

    /// The floats that those of this size take.
    pub(super) fn len([rows, columns]: [usize; 2]) -> usize {
        rows.next_multiple_of(SIDE) * Self::step(columns)
    }

    pub(super) fn new(size: [usize; 2], scratch: &mut &'a mut [f32]) -> Self {
        Self { values: take(scratch, Self::len(size)), step: Self::step(size[1]) }
    }

    pub(super) fn view(&self) -> View<'_> {
        View { values: Floats::F32(self.values), step: self.step }
    }
}

/// A unit, set up on this thread.
pub(super) struct Multiplier {
    unit: Unit,
    ready: Ready,
}

impl Multiplier {
    pub(super) fn new(unit: Unit) -> Self {
        Self { unit, ready: unit.set_up() }
    }

    /// Overwrites `sums` with the product.
    pub(super) fn set(&self, sums: &mut Sums, left: Left, right: Right) {
        self.add_if(false, sums, left, right, [&[]; 2]);
    }

    /// The same or, if it is to `accumulate`, adds to them. Meanwhile it asks for the memory that is needed `next`.
    pub(super) fn add_if(
        &self,
        accumulate: bool,
        sums: &mut Sums,
        left: Left,
        right: Right,
        next: [&[u8]; 2],
    ) {
        let groups = right.depth.div_ceil(2);
        let mut ahead =
            Streams::new(next, right.columns.div_ceil(PANEL) * self.unit.steps(left.rows, groups));
        for (panel, b) in right.panels().enumerate() {
            let operands = Operands {
                a: bytemuck::cast_slice(left.groups),
                a_step: left.step * GROUP,
                rows: left.rows.next_multiple_of(self.unit.strip()),
                b,
                groups,
                columns: panel_columns(panel, right.columns).len(),
                accumulate,
            };
            self.unit.multiply(
                &self.ready,
                operands,
                &mut ahead,
                &mut sums.values[panel * PANEL..],
                sums.step,
            );
        }
    }
}
