use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::transforms;
use super::weights::{Taps, are_few};
use super::{POINTS, Points, SIDE, Tile};
use crate::block::padded;
use crate::conv::{Conv, Destination};
use crate::parts::{PANEL, even_parts, panel_columns};
use crate::product::{Addend, Product, Repeat, Walk};
use crate::separable::{both_axes, inlined};
use crate::simd::Lanes;
use crate::{Cpu, Isa};

/// The most tiles in a task, and the input channels that it transforms at once. Their points fit a 1 MiB L2 cache.
const TILES: usize = 48;
const DEPTH: usize = 32;

impl Conv {
    /// [`Conv::forward`], given packed weights.
    pub(in crate::conv) fn winograd(&self, cpu: &Cpu, x: &[f32], packed: &[f32], to: &Destination) {
        let tiles = x.len() / self.input.size() * self.tiles_per_sample();
        let panels = self.features.channels.div_ceil(PANEL);
        let blocks = tiles.div_ceil(TILES).next_multiple_of(cpu.share_among(panels)).min(tiles);
        let most = tiles.div_ceil(blocks.max(1));
        let lens = [Points::len(most, DEPTH), Points::len(most, PANEL), POINTS * Points::step(DEPTH, PANEL)];
        cpu.run(panels * blocks, lens.iter().sum(), |task, scratch| {
            let (panel, block) = if tiles > self.features.channels {
                (task % panels, task / panels)
            } else {
                (task / blocks, task % blocks)
            };
            let (inputs, rest) = scratch.split_at_mut(lens[0]);
            let (sums, weights) = rest.split_at_mut(lens[1]);
            cpu.isa().run_with_simd(Task {
                conv: self,
                isa: cpu.isa().exact(),
                x,
                packed: &packed[panel * self.panel_len()..][..self.panel_len()],
                to,
                tiles: block * tiles / blocks..(block + 1) * tiles / blocks,
                channels: panel_columns(panel, self.features.channels),
                scratch: [inputs, sums, weights],
            });
        });
    }
}

/// Some tiles of a panel of output channels.
struct Task<'a> {
    conv: &'a Conv,
    isa: Isa,
    x: &'a [f32],
    packed: &'a [f32],
    to: &'a Destination<'a>,
    tiles: Range<usize>,
    channels: Range<usize>,
    scratch: [&'a mut [f32]; 3],
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { conv, isa, x, tiles, channels, scratch: [inputs, sums, weights], .. } = self;
        let (bias, packed) = self.packed.split_at(PANEL);
        let width = padded(channels.len());
        let mut sums = Points::new(sums, tiles.len(), channels.len());
        for part in even_parts(conv.input.channels, DEPTH) {
            let mut inputs = Points::new(inputs, tiles.len(), part.len());
            let source = (x, conv.input, conv.window.padding);
            let each = tiles.clone().map(|tile| conv.tile(tile));
            inputs.transform(simd, source, each, part.clone(), inlined!(transforms::input));
            let (taps, next) = packed[part.start * 9 * width..].split_at(part.len() * 9 * width);
            let step = Points::step(part.len(), width);
            let share = taps.len().min(next.len()) / POINTS;
            let taps = Taps::new(taps, width);
            if are_few::<S>(tiles.len()) {
                taps.multiply(simd, tiles.len(), &inputs, &mut sums, part.start == 0);
                continue;
            }
            let walks = [Walk::line(tiles.len(), inputs.width), Walk::line(part.len(), 1)];
            let repeat = Repeat { count: POINTS, steps: [inputs.step, step, sums.step] };
            for row in 0..POINTS {
                taps.transform(simd, row, weights, step);
                let product = Product::new(inputs.from(row * POINTS), walks, weights, width);
                let addend = Addend::output_if(part.start > 0);
                let ahead = Some(&next[row * share..][..share]);
                Product { addend, ahead, repeat, ..product }.write_padded(isa, sums.from(row * POINTS));
            }
        }
        for (row, tile) in tiles.enumerate() {
            let tile = conv.tile(tile);
            for channel in channels.clone().step_by(S::F32_LANES) {
                let column = channel - channels.start;
                let mut values = [[Lanes::zero(simd); SIDE]; SIDE];
                let cell = sums.cell(simd, row, column);
                let bias = S::as_simd_f32s(&bias[column..]).0[0];
                both_axes(
                    Lanes::zero(simd),
                    inlined!(transforms::output),
                    #[inline(always)]
                    |i, j| cell.get(i, j),
                    #[inline(always)]
                    |i, j, value| values[i][j] = value + Lanes::new(simd, bias),
                );
                let len = S::F32_LANES.min(channels.end - channel);
                // SAFETY: each task has its own channels of its own tiles.
                unsafe { conv.store_tile(simd, &values, tile, channel..channel + len, self.to) };
            }
        }
    }
}

impl Conv {
    /// Finishes a register of channels of a tile, and writes the part of it that lies in the image.
    ///
    /// # Safety
    /// Nothing else may touch those outputs meanwhile.
    #[inline(always)]
    unsafe fn store_tile<S: Simd>(
        &self,
        simd: S,
        values: &[[Lanes<S>; SIDE]; SIDE],
        tile: Tile,
        channels: Range<usize>,
        to: &Destination,
    ) {
        let output = self.output();
        let shrink = usize::from(self.pool.is_some());
        let top = tile.top >> shrink;
        let left = tile.left >> shrink;
        let side = SIDE >> shrink;
        let rows = side.min(output.height - top);
        let columns = side.min(output.width - left);
        let first =
            tile.sample * output.size() + top * output.row() + left * output.channels + channels.start;
        let range =
            first..first + (rows - 1) * output.row() + (columns - 1) * output.channels + channels.len();
        let addend = to.addend.pointer(&to.y, range.clone());
        let y = to.y.pointer(range);
        for i in 0..rows {
            for j in 0..columns {
                let at = i * output.row() + j * output.channels;
                if self.pool.is_none() {
                    // SAFETY: `range` was checked, and the caller vouches for the rest.
                    unsafe { values[i][j].finish(addend, self.relu, y, at, channels.len()) };
                    continue;
                }
                let upper = &values[2 * i];
                let lower = &values[2 * i + 1];
                let square = [upper[2 * j], upper[2 * j + 1], lower[2 * j], lower[2 * j + 1]];
                // SAFETY: the caller's promise.
                unsafe { to.write_pooled(simd, square, self.relu, first + at, channels.len()) };
            }
        }
    }
}
