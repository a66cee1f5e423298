use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::transforms;
use super::{POINTS, Points};
use crate::conv::Conv;
use crate::parts::{PANEL, even_parts};
use crate::product::{Addend, Product, Repeat, Walk};
use crate::separable::{both_axes, inlined};
use crate::simd::Lanes;
use crate::{Cpu, Isa};

/// The fewest tiles in a group, which pay for transforming its sums back.
const GROUP_TILES: usize = 128;
/// The tiles that are transformed at once, and the input channels of a task. Their points fit a 1 MiB L2 cache.
const TILES: usize = 32;
const SPAN: usize = 64;

impl Conv {
    /// Adds to the weight's gradient, given that of the features.
    pub(in crate::conv) fn winograd_weight_gradient(&self, cpu: &Cpu, x: &[f32], dy: &[f32], dw: &mut [f32]) {
        let isa = cpu.isa().exact();
        let tiles = x.len() / self.input.size() * self.tiles_per_sample();
        let sums_len = Points::len(SPAN, PANEL);
        let rest = Points::len(TILES, SPAN) + Points::len(TILES, PANEL);
        self.add_parts(
            cpu,
            [SPAN, tiles.div_ceil(GROUP_TILES), sums_len + rest],
            dw,
            |part, scratch, taps| {
                let (sums, scratch) = scratch.split_at_mut(sums_len);
                let share = part.share(tiles);
                let mut sums = Points::new(sums, part.inputs.len(), part.outputs.len());
                for block in even_parts(share.len(), TILES) {
                    let first = block.start == 0;
                    let tiles = share.start + block.start..share.start + block.end;
                    let channels = [part.inputs.clone(), part.outputs.clone()];
                    isa.run_with_simd(Block {
                        conv: self,
                        isa,
                        x,
                        dy,
                        first,
                        tiles,
                        channels,
                        scratch,
                        sums: &mut sums,
                    });
                }
                isa.run_with_simd(ToTaps { sums, inputs: part.inputs.len(), part: taps });
            },
        );
    }
}

/// Adds some tiles to the sums at each point, for some input and some output channels.
struct Block<'a, 'b> {
    conv: &'a Conv,
    isa: Isa,
    x: &'a [f32],
    dy: &'a [f32],
    first: bool,
    tiles: Range<usize>,
    channels: [Range<usize>; 2],
    scratch: &'a mut [f32],
    sums: &'a mut Points<'b>,
}

impl WithSimd for Block<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { conv, tiles, channels: [inputs, outputs], sums, .. } = self;
        let (a, b) = self.scratch.split_at_mut(Points::len(tiles.len(), inputs.len()));
        let mut a = Points::new(a, tiles.len(), inputs.len());
        let mut b = Points::new(b, tiles.len(), outputs.len());
        let walks = [Walk::line(inputs.len(), 1), Walk::line(tiles.len(), a.width)];
        let tiles = tiles.map(|tile| conv.tile(tile));
        let columns = outputs.len();
        a.transform(
            simd,
            (self.x, conv.input, conv.window.padding),
            tiles.clone(),
            inputs,
            inlined!(transforms::input),
        );
        b.transform(
            simd,
            (self.dy, conv.features, [0, 0]),
            tiles,
            outputs,
            inlined!(transforms::output_gradient),
        );
        let repeat = Repeat { count: POINTS * POINTS, steps: [a.step, b.step, sums.step] };
        let product =
            Product { repeat, ahead: Some(&[]), ..Product::new(a.values, walks, b.values, columns) };
        Product { addend: Addend::output_if(!self.first), ..product }.write_padded(self.isa, sums.values);
    }
}

/// Turns the sums at each point into `part`: `[input channel, tap, padded output channels]`.
struct ToTaps<'a> {
    sums: Points<'a>,
    inputs: usize,
    part: &'a mut [f32],
}

impl WithSimd for ToTaps<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let vectors = self.sums.width / S::F32_LANES;
        for (input, part) in
            S::as_mut_simd_f32s(self.part).0.chunks_exact_mut(9 * vectors).take(self.inputs).enumerate()
        {
            for vector in 0..vectors {
                let cell = self.sums.cell(simd, input, vector * S::F32_LANES);
                both_axes(
                    Lanes::zero(simd),
                    inlined!(transforms::weight_gradient),
                    #[inline(always)]
                    |i, j| cell.get(i, j),
                    #[inline(always)]
                    |i, j, value: Lanes<S>| part[(3 * i + j) * vectors + vector] = value.values,
                );
            }
        }
    }
}
