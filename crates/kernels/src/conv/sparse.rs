//! The backward pass of a pooled convolution, visiting only the windows whose output won.
//!
//! After 2×2 pooling three quarters of the features have no gradient, and ReLU clears about half of the rest. What is
//! left is one short sum of scaled rows for each channel (the weight's gradient) or each window (the input's).

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::bands::Band;
use super::{Conv, ConvGradient};
use crate::Cpu;
use crate::block::{BLOCK, each_block, lanes, load, store};
use crate::elementwise::add_into;
use crate::isa::inlined;
use crate::parts::{PANEL, even_parts, panel_columns};
use crate::shared::Shared;
use crate::simd::multiply_add;

/// Output pixels taken together: one bit each in a mask, and few enough for their input to stay in L1.
const GROUP: usize = 32;
/// Vectors summed at once: enough to hide the latency of a multiply-add.
const VECTORS: usize = 6;

impl Conv {
    /// Whether to go this way. Each term costs a load for every multiply-add, so it takes long rows, and few terms, to
    /// beat the dense product.
    pub(super) fn is_sparse(&self) -> bool {
        let [down, across] = self.pool_size();
        down * across >= 4 && self.run() >= 3 * BLOCK && self.run().is_multiple_of(BLOCK)
    }

    /// Calls `visit` with each position that pooling chose from for an output pixel, and the offset of its window in
    /// the padded input.
    #[inline(always)]
    fn each_candidate(&self, pixel: [usize; 2], mut visit: impl FnMut(u32, usize)) {
        let [down, across] = self.pool_size();
        let [row_step, column_step] = self.place_steps();
        for i in 0..down {
            for j in 0..across {
                visit(
                    (i * across + j) as u32,
                    (pixel[0] * down + i) * row_step + (pixel[1] * across + j) * column_step,
                );
            }
        }
    }

    /// Overwrites `dx`, like the dense [`Conv::input_gradient`].
    pub(super) fn sparse_input_gradient(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        gradient: &ConvGradient,
        dx: &mut [f32],
        accumulate: bool,
    ) {
        let input = self.input;
        let outputs = self.features.channels;
        let [top, left] = self.window.padding;
        let mut workspace = cpu.workspace();
        // `[height, out_channels, width, in_channels]`
        let rows = workspace.first(weight.len());
        cpu.for_chunks(rows, PANEL * self.run(), |start, rows| {
            for (row, to) in (start / self.run()..).zip(rows.chunks_mut(self.run())) {
                let from = &weight[row % outputs * self.depth() + row / outputs * self.window.size[1]..];
                for (column, to) in to.chunks_mut(input.channels).enumerate() {
                    to.iter_mut()
                        .zip(from[column..].iter().step_by(self.taps()))
                        .for_each(|(to, from)| *to = *from);
                }
            }
        });
        let batch = dx.len() / input.size();
        let dx = Shared::new(dx);
        cpu.run(batch, (input.height + 2 * top) * self.padded_row(), |sample, padded| {
            padded.fill(0.0);
            for panel in 0..outputs.div_ceil(PANEL) {
                let channels = panel_columns(panel, outputs);
                cpu.isa().run_with_simd(InputSums {
                    conv: self,
                    gradient,
                    sample,
                    channels,
                    weight: rows,
                    dx: padded,
                });
            }
            // SAFETY: each task has its own sample.
            let dx = unsafe { dx.part(sample * input.size(), input.size()) };
            for (to, from) in dx.chunks_mut(input.row()).zip(padded.chunks(self.padded_row()).skip(top)) {
                let from = &from[left * input.channels..][..input.row()];
                if accumulate { add_into(from, to) } else { to.copy_from_slice(from) }
            }
        });
    }
}

/// Adds the part of some channels of one sample to the gradient of its padded input.
struct InputSums<'a> {
    conv: &'a Conv,
    gradient: &'a ConvGradient<'a>,
    sample: usize,
    channels: Range<usize>,
    weight: &'a [f32],
    dx: &'a mut [f32],
}

impl WithSimd for InputSums<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { conv, gradient, sample, channels, weight, dx } = self;
        let output = conv.output();
        let run = conv.run();
        let first = sample * conv.output().size() + channels.start;
        // A window's offset in `dx`, its output pixel's in `dy`, and the channels in which it won.
        let mut windows = [(0, 0, 0_u64); 4 * GROUP];
        let mut count = 0;
        let mut flush = inlined(
            #[inline(always)]
            |windows: &[(usize, usize, u64)]| {
                // One row of the weights serves all windows while it is in L1.
                for row in 0..conv.window.size[0] {
                    let weight = &weight[(row * output.channels + channels.start) * run..];
                    for &(offset, at, won) in windows {
                        let dy = &gradient.dy[at..];
                        let sums = &mut dx[offset + row * conv.padded_row()..][..run];
                        add_terms(
                            simd,
                            weight,
                            won,
                            #[inline(always)]
                            |channel| (channel * run, dy[channel]),
                            sums,
                        );
                    }
                }
            },
        );
        for pixel in 0..output.height * output.width {
            let at = first + pixel * output.channels;
            conv.each_candidate(
                [pixel / output.width, pixel % output.width],
                #[inline(always)]
                |position, offset| {
                    let mut won = 0;
                    each_block(
                        channels.len(),
                        #[inline(always)]
                        |channel, len| {
                            let value = load(gradient.dy, at + channel, len);
                            let winner = gradient.argmax(at + channel, len);
                            let bits = lanes(|i| u32::from((value[i] != 0.0) & (winner[i] == position)) << i);
                            won |= u64::from(bits.into_iter().fold(0, |all, bit| all | bit)) << channel;
                        },
                    );
                    windows[count] = (offset, at, won);
                    count += usize::from(won != 0);
                    if count == windows.len() {
                        flush(&windows[..std::mem::take(&mut count)]);
                    }
                },
            );
        }
        flush(&windows[..count]);
    }
}

/// Adds a band's part to the gradient of some channels' weights, as `[channel, height, width, in_channels]`.
pub(super) struct WeightSums<'a> {
    pub conv: &'a Conv,
    pub gradient: &'a ConvGradient<'a>,
    pub band: Band,
    pub channels: Range<usize>,
    /// The band's padded input, and the step from one sample to the next in it.
    pub x: (&'a [f32], usize),
    pub dw: &'a mut [f32],
}

impl WithSimd for WeightSums<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { conv, gradient, band, channels, x: (x, step), dw } = self;
        let output = conv.output();
        let count = channels.len();
        let pixels = band.rows.len() / conv.pool_size()[0] * output.width;
        // For each pixel and channel, the offset of the window that won.
        let mut offsets = [[0_u32; PANEL]; GROUP];
        for group in even_parts(band.samples.len() * pixels, GROUP) {
            let first = conv.first_output(&band) + channels.start + group.start * output.channels;
            let mut alive = [0_u32; PANEL];
            let mut corner = group.start / pixels * step;
            let mut place = group.start % pixels;
            for (bit, offsets) in offsets.iter_mut().enumerate().take(group.len()) {
                let at = first + bit * output.channels;
                let pixel = [place / output.width, place % output.width];
                each_block(
                    count,
                    #[inline(always)]
                    |channel, len| {
                        let value = load(gradient.dy, at + channel, len);
                        let winner = gradient.argmax(at + channel, len);
                        let bits = load(&alive, channel, BLOCK);
                        let mut offset = [0; BLOCK];
                        conv.each_candidate(
                            pixel,
                            #[inline(always)]
                            |position, window| {
                                offset = lanes(|i| {
                                    if winner[i] == position { (corner + window) as u32 } else { offset[i] }
                                });
                            },
                        );
                        store(offsets, channel, BLOCK, offset);
                        store(
                            &mut alive,
                            channel,
                            BLOCK,
                            lanes(|i| bits[i] | u32::from(value[i] != 0.0) << bit),
                        );
                    },
                );
                (corner, place) = if place + 1 == pixels { (corner + step, 0) } else { (corner, place + 1) };
            }
            for (channel, dw) in dw.chunks_mut(conv.depth()).take(count).enumerate() {
                let dy = &gradient.dy[first + channel..];
                for (row, sums) in dw.chunks_mut(conv.run()).enumerate() {
                    let x = &x[row * conv.padded_row()..];
                    let alive = alive[channel].into();
                    add_terms(
                        simd,
                        x,
                        alive,
                        #[inline(always)]
                        |bit| (offsets[bit % GROUP][channel] as usize, dy[bit * output.channels]),
                        sums,
                    );
                }
            }
        }
    }
}

/// For each set bit, `term` gives an offset and a factor; adds the factor times the values from there on to `sums`.
#[inline(always)]
fn add_terms<S: Simd>(
    simd: S,
    values: &[f32],
    bits: u64,
    term: impl Fn(usize) -> (usize, f32),
    sums: &mut [f32],
) {
    let (wide, rest) = S::as_mut_simd_f32s(sums).0.as_chunks_mut::<VECTORS>();
    let (pairs, single) = rest.as_chunks_mut::<2>();
    let values = add_parts(simd, values, bits, &term, wide);
    let values = add_parts(simd, values, bits, &term, pairs);
    add_parts(simd, values, bits, &term, single.as_chunks_mut::<1>().0);
}

/// [`add_terms`] for parts of `N` vectors. Returns the values for what follows them.
#[inline(always)]
fn add_parts<'a, S: Simd, const N: usize>(
    simd: S,
    mut values: &'a [f32],
    bits: u64,
    term: &impl Fn(usize) -> (usize, f32),
    parts: &mut [[S::f32s; N]],
) -> &'a [f32] {
    for part in parts {
        let mut sums = *part;
        let mut left = bits;
        while left != 0 {
            let (offset, factor) = term(left.trailing_zeros() as usize);
            let row = S::as_simd_f32s(&values[offset..][..N * S::F32_LANES]).0;
            let factor = simd.splat_f32s(factor);
            for i in 0..N {
                sums[i] = multiply_add(simd, factor, row[i], sums[i]);
            }
            left &= left - 1;
        }
        (*part, values) = (sums, &values[N * S::F32_LANES..]);
    }
    values
}
