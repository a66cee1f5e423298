//! `dw += dyᵀ · x`, a sum over the rows of both.
//!
//! The rows can be very many, as the pixels of a batch are, so they are read once and in order, a chunk at a time. Both
//! sides of a chunk are packed: a product that walked down the columns of a wide matrix would meet a new line at each step.

use std::ops::Range;

use super::Linear;
use crate::ahead::{share, up_to};
use crate::block::{BLOCK, each_block, load, padded, store};
use crate::cpu::CHUNK;
use crate::elementwise::add_into;
use crate::parts::{PANEL, even_parts, panel_columns};
use crate::product::{Addend, Product, Walk};
use crate::shared::Shared;
use crate::{Cpu, Isa};

/// The most rows in a chunk: a panel of it nearly fits L1.
const CHUNK_ROWS: usize = 96;
/// The most outputs in one product, whose part of a chunk stays in L2 from panel to panel.
const PRODUCT_OUTPUTS: usize = 12 * BLOCK;
/// With so few inputs, each value of `dy` is used too seldom to pay for its packing.
const FEW_INPUTS: usize = 32;
/// The fewest rows in a group, which pay for storing its sums and adding them to the others.
const GROUP_ROWS: usize = 1024;
const MAX_GROUPS: usize = 16;
/// The most floats in the sums of all groups.
const MAX_SUMS: usize = 1 << 21;

impl Linear {
    pub(super) fn add_outer_products(&self, cpu: &Cpu, x: &[f32], dy: &[f32], dw: &mut [f32]) {
        let rows = x.len() / self.inputs;
        // The groups decide the order of summation, so their number follows from the shapes alone.
        let groups = 1 << (rows / GROUP_ROWS).min(MAX_SUMS / dw.len()).clamp(1, MAX_GROUPS).ilog2();
        if groups == 1 {
            return self.add_groups(cpu, x, dy, dw);
        }
        let mut workspace = cpu.workspace();
        let sums = workspace.first(groups * dw.len());
        crate::fill(cpu, sums, 0.0);
        self.add_groups(cpu, x, dy, sums);
        let len = dw.len();
        let sums = &*sums;
        cpu.for_chunks(
            dw,
            CHUNK / groups,
            #[inline(always)]
            |start, dw| sums.chunks(len).for_each(|group| add_into(&group[start..], dw)),
        );
    }

    /// Cuts the rows into a group for each gradient that `sums` has room for, and adds each group's products to its own.
    fn add_groups(&self, cpu: &Cpu, x: &[f32], dy: &[f32], sums: &mut [f32]) {
        let Self { inputs, outputs, .. } = *self;
        let rows = x.len() / inputs;
        let groups = sums.len() / (inputs * outputs);
        // With one group, a thread gets the weights that it also steps and reads going forward, so they stay in its cache.
        let blocks = outputs.div_ceil(BLOCK);
        let slabs = cpu.share_among(groups).min(blocks);
        let sums = Shared::new(sums);
        cpu.run(groups * slabs, CHUNK_ROWS * (padded(inputs) + padded(outputs)), |task, scratch| {
            let group = task / slabs;
            let slab = task % slabs;
            let own = slab * blocks / slabs * BLOCK..outputs.min((slab + 1) * blocks / slabs * BLOCK);
            // SAFETY: each task has its own outputs of its own group.
            let sums = unsafe { sums.part((group * outputs + own.start) * inputs, own.len() * inputs) };
            let first = group * rows / groups;
            for chunk in even_parts((group + 1) * rows / groups - first, CHUNK_ROWS) {
                let top = first + chunk.start;
                let chunk =
                    Chunk { layer: self, x: &x[top * inputs..], dy: &dy[top * outputs..], rows: chunk.len() };
                chunk.add_to(cpu.isa(), own.clone(), scratch, sums);
            }
        });
    }
}

/// Some rows. The slices go on to the rows that follow.
struct Chunk<'a> {
    layer: &'a Linear,
    x: &'a [f32],
    dy: &'a [f32],
    rows: usize,
}

impl Chunk<'_> {
    /// Adds to `sums`, which has a row for each of the `own` outputs.
    fn add_to(&self, isa: Isa, own: Range<usize>, scratch: &mut [f32], sums: &mut [f32]) {
        let Linear { inputs, outputs, .. } = *self.layer;
        let rows = self.rows;
        let (x_room, dy_room) = scratch.split_at_mut(CHUNK_ROWS * padded(inputs));
        let is_panel = inputs <= PANEL && inputs == padded(inputs);
        let x = if is_panel { self.x } else { self.pack::<PANEL>(isa, self.x, inputs, inputs, x_room) };
        // From one block of outputs to the next, and from one row to the next.
        let mut steps = [BLOCK, outputs];
        let mut dy = &self.dy[own.start..];
        if inputs > FEW_INPUTS {
            dy = self.pack::<BLOCK>(isa, dy, outputs, own.len(), dy_room);
            steps = [rows * BLOCK, BLOCK];
        }

        let (wider, width) = if inputs > outputs { (self.x, inputs) } else { (self.dy, outputs) };
        let next = up_to(wider, rows * width, rows * width);
        let sums = Shared::new(sums);
        // Whole blocks, a few at a time, and then any that is not whole.
        let whole = own.len() - own.len() % BLOCK;
        let parts =
            (0..whole).step_by(PRODUCT_OUTPUTS).map(|first| first..whole.min(first + PRODUCT_OUTPUTS));
        let panels = inputs.div_ceil(PANEL);
        for part in parts.chain(Some(whole..own.len()).filter(|rest| !rest.is_empty())) {
            let a = &dy[part.start / BLOCK * steps[0]..];
            let a_rows = Walk::grid((part.len().div_ceil(BLOCK), steps[0]), (part.len().min(BLOCK), 1));
            let walks = [a_rows, Walk::line(rows, steps[1])];
            let ahead = &next[part.start * next.len() / own.len()..part.end * next.len() / own.len()];
            for panel in 0..panels {
                let columns = panel_columns(panel, inputs);
                let product = Product {
                    addend: Addend::Output,
                    ahead: Some(share(ahead, panel, panels)),
                    ..Product::new(a, walks, &x[columns.start * rows..], columns.len())
                };
                let corner = part.start * inputs + columns.start;
                // SAFETY: `sums` is borrowed exclusively.
                unsafe { product.write(isa, &sums, corner, Walk::line(part.len(), inputs)) };
            }
        }
    }

    /// Copies the first `columns` of rows that lie `step` apart into strips of `WIDTH` columns, one strip after another.
    /// The last strip is padded to whole blocks.
    fn pack<'a, const WIDTH: usize>(
        &self,
        isa: Isa,
        from: &[f32],
        step: usize,
        columns: usize,
        to: &'a mut [f32],
    ) -> &'a [f32] {
        let rows = self.rows;
        isa.run(
            #[inline(always)]
            || {
                for row in 0..rows {
                    let from = &from[row * step..][..columns];
                    each_block(
                        columns,
                        #[inline(always)]
                        |column, len| {
                            let strip = column - column % WIDTH;
                            let width = WIDTH.min(padded(columns) - strip);
                            store(
                                to,
                                strip * rows + row * width + column % WIDTH,
                                BLOCK,
                                load(from, column, len),
                            );
                        },
                    );
                }
            },
        );
        to
    }
}
