//! `dw += dyᵀ · windows`, a sum over the pixels of a batch.
//!
//! A task keeps the sums of a tile of the weight in L2, and goes through its group of pixels a chunk at a time.

use std::ops::Range;

use super::matrices::{Left, Multiplier, Right, Sums, View, padded_groups, pair_rows, take};
use super::{Bf16Conv, input};
use crate::ahead::prefetch_run;
use crate::cpu::CHUNK;
use crate::elementwise::add_into;
use crate::narrow::Windows;
use crate::parts::PANEL;
use crate::shared::Shared;
use crate::tiles::{GROUP, SIDE};
use crate::transpose::transpose_into;
use crate::{Cpu, Floats, Isa};

/// The pixels in a chunk: a panel of it fits L1.
const CHUNK_PIXELS: usize = 256;
/// The pixels that are gathered at once: a tile of pairs.
const GATHERED: usize = SIDE;
/// About so many columns make a tile, and at most so many sums.
const TILE_COLUMNS: usize = 384;
const TILE_SUMS: usize = 80 << 10;
/// The fewest pixels in a group, which pay for storing its sums and adding them to the others.
const GROUP_PIXELS: usize = 1024;
/// Tasks to aim for. The groups decide the order of summation, so their number follows from the shapes alone.
const TASKS: usize = 16;

/// One task's part.
struct Tile {
    pixels: Range<usize>,
    inputs: Range<usize>,
    outputs: Range<usize>,
}

impl Bf16Conv {
    /// Adds to the weight's gradient.
    pub fn add_weight_gradient(&self, cpu: &Cpu, x: Floats, dy: Floats, dw: &mut [f32]) {
        self.conv.check_weight(dw, None);
        let windows = self.windows();
        let pixels = self.conv.input.batch(x.len(), self.conv.features, dy.len()) * windows.places();
        if pixels == 0 {
            return;
        }
        let taps = self.conv.taps();
        let inputs = self.conv.input.channels;
        let outputs = self.conv.features.channels;
        // The first of these makes whole panels with any window.
        let unit = if taps <= 9 { PANEL } else { SIDE / 2 };
        let span = inputs.div_ceil((inputs * taps).div_ceil(TILE_COLUMNS)).next_multiple_of(unit).min(inputs);
        let spans = inputs.div_ceil(span);
        let slabs = outputs.div_ceil((TILE_SUMS / (span * taps)).max(SIDE));
        let groups = 1 << (pixels / GROUP_PIXELS).min(TASKS / (spans * slabs)).max(1).ilog2();
        let slab =
            outputs.div_ceil(slabs * cpu.share_among(groups * spans * slabs)).next_multiple_of(SIDE / 2);
        let tiles = spans * outputs.div_ceil(slab);

        let mut workspace = cpu.workspace();
        let is_rounded_first = matches!(x, Floats::F32(_)) && !windows.is_pointwise();
        let rounded_len = if is_rounded_first { x.len().div_ceil(2) } else { 0 };
        let partials_len = if groups > 1 { groups * dw.len() } else { 0 };
        let (partials, rounded) = workspace.first(partials_len + rounded_len).split_at_mut(partials_len);
        let x = match is_rounded_first {
            true => Floats::Bf16(bytemuck::cast_slice(input(x).narrow_into(cpu, size_of::<u16>(), rounded))),
            false => x,
        };
        let len = dw.len();
        let to = Shared::new(if groups > 1 { &mut *partials } else { &mut *dw });
        let columns = span * taps;
        let scratch_len = Sums::len([slab, columns])
            + Left::len([slab, CHUNK_PIXELS])
            + Right::len([CHUNK_PIXELS, columns.max(slab)])
            + GATHERED * Windows::step_for(2 * columns) / GROUP;
        cpu.run(groups * tiles, scratch_len, |task, mut scratch| {
            let group = task / tiles;
            let first_input = task % spans * span;
            let first_output = task % tiles / spans * slab;
            let tile = Tile {
                pixels: group * pixels / groups..(group + 1) * pixels / groups,
                inputs: first_input..inputs.min(first_input + span),
                outputs: first_output..outputs.min(first_output + slab),
            };
            let mut sums = Sums::new([slab, columns], &mut scratch);
            self.sum_tile(cpu.isa(), x, dy, &tile, &mut sums, scratch);
            for (output, sums) in tile.outputs.zip(sums.values.chunks(sums.step)) {
                let start = group * len + (output * inputs + first_input) * taps;
                // SAFETY: each task has its own tile of its own group.
                let to = unsafe { to.part(start, tile.inputs.len() * taps) };
                prefetch_run(to.as_ptr().wrapping_add(2 * inputs * taps), to.len());
                if groups > 1 {
                    to.fill(0.0);
                }
                add_by_channel(cpu.isa(), sums, taps, scratch, to);
            }
        });
        if groups > 1 {
            let partials = &*partials;
            cpu.for_chunks(
                dw,
                CHUNK / groups,
                #[inline(always)]
                |start, dw| partials.chunks(len).for_each(|group| add_into(&group[start..], dw)),
            );
        }
    }

    /// Overwrites `sums` with a row for each of the tile's outputs, which has tap after tap.
    fn sum_tile(
        &self,
        isa: Isa,
        x: Floats,
        dy: Floats,
        tile: &Tile,
        sums: &mut Sums,
        mut scratch: &mut [f32],
    ) {
        let windows = self.windows();
        let inputs = self.conv.input.channels;
        let outputs = self.conv.features.channels;
        let columns = tile.inputs.len() * self.conv.taps();
        let left_room = take(&mut scratch, Left::len([tile.outputs.len(), CHUNK_PIXELS]));
        let right_room = take(&mut scratch, Right::len([CHUNK_PIXELS, columns.max(tile.outputs.len())]));
        let multiplier = Multiplier::new(self.unit);
        for first in tile.pixels.clone().step_by(CHUNK_PIXELS) {
            let count = CHUNK_PIXELS.min(tile.pixels.end - first);
            let gradients = View { values: dy, step: outputs }.from(first, tile.outputs.start);
            let paired = Right::new(isa, gradients, [count, tile.outputs.len()], right_room);
            let left = Left::transposing(isa, paired, left_room);
            let right = if windows.is_pointwise() {
                let pixels = View { values: x, step: inputs }.from(first, tile.inputs.start);
                Right::new(isa, pixels, [count, columns], right_room)
            } else {
                self.pair_windows(isa, x, first..first + count, tile.inputs.clone(), scratch, right_room)
            };
            // Only a tile that has all channels finds its next pixels in one run.
            let next = |tensor: Floats<'_>, width: usize, is_whole: bool| {
                if is_whole {
                    (first + count) * width..(first + 2 * count) * width
                } else {
                    tensor.len()..tensor.len()
                }
            };
            let next_x = next(x, inputs, tile.inputs.len() == inputs && windows.window.stride == [1, 1]);
            let next_dy = next(dy, outputs, tile.outputs.len() == outputs);
            let next =
                [x.up_to(next_x.start, next_x.len()).bytes(), dy.up_to(next_dy.start, next_dy.len()).bytes()];
            multiplier.add_if(first > tile.pixels.start, sums, left, right, next);
        }
    }

    /// The windows of these pixels in `x`, which is bf16, with the pixels as the depth.
    fn pair_windows<'a>(
        &self,
        isa: Isa,
        x: Floats,
        pixels: Range<usize>,
        channels: Range<usize>,
        scratch: &mut [f32],
        room: &'a mut [f32],
    ) -> Right<'a> {
        let columns = channels.len() * self.conv.taps();
        let step = Windows::step_for(2 * columns);
        let rows = room.as_chunks_mut().0;
        for first in pixels.clone().step_by(GATHERED) {
            let part = first..pixels.end.min(first + GATHERED);
            self.windows().gather(
                isa,
                x.bytes(),
                part.clone(),
                channels.clone(),
                bytemuck::cast_slice_mut(scratch),
                step,
            );
            let gathered = View { values: Floats::Bf16(bytemuck::cast_slice(scratch)), step: step / 2 };
            let to = &mut rows[(first - pixels.start) / 2..];
            pair_rows(isa, gathered, [part.len(), columns], to, padded_groups(pixels.len()));
        }
        Right { rows, depth: pixels.len(), columns }
    }
}

/// Adds sums that lie tap after tap to weights that lie channel after channel.
fn add_by_channel(isa: Isa, sums: &[f32], taps: usize, scratch: &mut [f32], weights: &mut [f32]) {
    let channels = weights.len() / taps;
    if taps > 1 {
        transpose_into(isa, sums, channels, [taps, channels], scratch, (0..).step_by(taps));
    }
    isa.run(
        #[inline(always)]
        || add_into(if taps > 1 { scratch } else { sums }, weights),
    );
}
