//! `dw += dyᵀ · windows`, a sum over the pixels of a batch.
//!
//! A task keeps the sums of a tile of the weight in L2, and goes through its group of pixels a chunk at a time.

use std::ops::Range;

use super::matrices::{Left, Multiplier, Right, Sums, View, padded_groups, pair_rows, take};
use super::part::Part;
use super::winograd::Winograd;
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

impl Bf16Conv {
    /// Adds to the weight's gradient.
    pub fn add_weight_gradient(&self, cpu: &Cpu, x: Floats, dy: Floats, dw: &mut [f32]) {
        self.conv.check_weight(dw, None);
        let windows = self.windows();
        let samples = self.conv.input.batch(x.len(), self.conv.features, dy.len());
        let pixels = samples * windows.places();
        if pixels == 0 {
            return;
        }
        let winograd = self.winograd();
        let places = winograd.map_or(pixels, |winograd| samples * winograd.tiles_per_sample());
        let taps = self.conv.taps();
        let inputs = self.conv.input.channels;
        let outputs = self.conv.features.channels;
        // The first of these makes whole panels with any window.
        let unit = if taps <= 9 { PANEL } else { SIDE / 2 };
        let span = inputs.div_ceil((inputs * taps).div_ceil(TILE_COLUMNS)).next_multiple_of(unit).min(inputs);
        let spans = inputs.div_ceil(span);
        let most_outputs = if winograd.is_some() { PANEL } else { (TILE_SUMS / (span * taps)).max(SIDE) };
        let slabs = outputs.div_ceil(most_outputs);
        let groups = 1 << (pixels / GROUP_PIXELS).min(TASKS / (spans * slabs)).max(1).ilog2();
        let slab =
            outputs.div_ceil(slabs * cpu.share_among(groups * spans * slabs)).next_multiple_of(SIDE / 2);
        let tiles = spans * outputs.div_ceil(slab);

        let mut workspace = cpu.workspace();
        let x_room = if windows.is_pointwise() { 0 } else { room_to_round(x) };
        let dy_room = if winograd.is_some() { room_to_round(dy) } else { 0 };
        let partials_len = if groups > 1 { groups * dw.len() } else { 0 };
        let mut room = workspace.first(partials_len + x_room + dy_room);
        let partials = take(&mut room, partials_len);
        let x = rounded(cpu, x, take(&mut room, x_room));
        let dy = rounded(cpu, dy, take(&mut room, dy_room));
        let len = dw.len();
        let to = Shared::new(if groups > 1 { &mut *partials } else { &mut *dw });
        let columns = span * taps;
        let direct_scratch = Left::len([slab, CHUNK_PIXELS])
            + Right::len([CHUNK_PIXELS, columns.max(slab)])
            + GATHERED * Windows::step_for(2 * columns) / GROUP;
        let scratch_len = Sums::len([slab, columns])
            + if winograd.is_some() { Winograd::part_scratch() } else { direct_scratch };
        cpu.run(groups * tiles, scratch_len, |task, mut scratch| {
            let group = task / tiles;
            let first_input = task % spans * span;
            let first_output = task % tiles / spans * slab;
            let part = Part {
                places: group * places / groups..(group + 1) * places / groups,
                inputs: first_input..inputs.min(first_input + span),
                outputs: first_output..outputs.min(first_output + slab),
            };
            let mut sums = Sums::new([slab, columns], &mut scratch);
            match (winograd, x, dy) {
                (Some(winograd), Floats::Bf16(x), Floats::Bf16(dy)) => {
                    winograd.sum_part(cpu.isa(), x, dy, &part, &mut sums, scratch);
                }
                (Some(_), ..) => unreachable!("both were rounded"),
                (None, ..) => self.sum_part(cpu.isa(), x, dy, &part, &mut sums, scratch),
            }
            for (output, sums) in part.outputs.clone().zip(sums.values.chunks(sums.step)) {
                let start = group * len + (output * inputs + first_input) * taps;
                // SAFETY: each task has its own tile of its own group.
                let to = unsafe { to.part(start, part.inputs.len() * taps) };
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

    /// Overwrites `sums` with a row for each of the part's outputs, which has tap after tap.
    fn sum_part(
        &self,
        isa: Isa,
        x: Floats,
        dy: Floats,
        part: &Part,
        sums: &mut Sums,
        mut scratch: &mut [f32],
    ) {
        let windows = self.windows();
        let inputs = self.conv.input.channels;
        let outputs = self.conv.features.channels;
        let columns = part.inputs.len() * self.conv.taps();
        let left_room = take(&mut scratch, Left::len([part.outputs.len(), CHUNK_PIXELS]));
        let right_room = take(&mut scratch, Right::len([CHUNK_PIXELS, columns.max(part.outputs.len())]));
        let multiplier = Multiplier::new(self.unit);
        for first in part.places.clone().step_by(CHUNK_PIXELS) {
            let count = CHUNK_PIXELS.min(part.places.end - first);
            let gradients = View { values: dy, step: outputs }.from(first, part.outputs.start);
            let paired = Right::new(isa, gradients, [count, part.outputs.len()], right_room);
            let left = Left::transposing(isa, paired, left_room);
            let right = if windows.is_pointwise() {
                let pixels = View { values: x, step: inputs }.from(first, part.inputs.start);
                Right::new(isa, pixels, [count, columns], right_room)
            } else {
                self.pair_windows(isa, x, first..first + count, part.inputs.clone(), scratch, right_room)
            };
            // Only a part that has all channels finds its next pixels in one run.
            let next = |tensor: Floats<'_>, width: usize, is_whole: bool| {
                if is_whole {
                    (first + count) * width..(first + 2 * count) * width
                } else {
                    tensor.len()..tensor.len()
                }
            };
            let next_x = next(x, inputs, part.inputs.len() == inputs && windows.window.stride == [1, 1]);
            let next_dy = next(dy, outputs, part.outputs.len() == outputs);
            let next =
                [x.up_to(next_x.start, next_x.len()).bytes(), dy.up_to(next_dy.start, next_dy.len()).bytes()];
            multiplier.add_if(first > part.places.start, sums, left, right, next);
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

/// The floats that `values` take in bf16, unless they are in it already.
fn room_to_round(values: Floats) -> usize {
    if matches!(values, Floats::F32(_)) { values.len().div_ceil(2) } else { 0 }
}

/// `values` in bf16 if there is `room` to round them, and otherwise as they are.
fn rounded<'a>(cpu: &Cpu, values: Floats<'a>, room: &'a mut [f32]) -> Floats<'a> {
    if room.is_empty() {
        return values;
    }
    Floats::Bf16(bytemuck::cast_slice(input(values).narrow_into(cpu, size_of::<u16>(), room)))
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
