//! The input's gradient is a convolution of the features' gradient with the flipped weights.
//!
//! With a stride of `s`, inputs whose padded coordinates leave the same remainder modulo `s` (a phase) are reached
//! by the same taps. Each phase is then a dense convolution with stride 1, so no work goes into inserted zeros.

use super::gradient::Region;
use super::{Conv, ConvGradient};
use crate::Cpu;
use crate::block::padded;
use crate::product::{PANEL, Product, Start, Walk, panel_columns};
use crate::shared::Shared;

/// One phase along one axis.
#[derive(Clone, Copy)]
struct Phase {
    /// The taps are `remainder`, `remainder + stride`, and so on.
    remainder: usize,
    taps: usize,
    /// The inputs are `first`, `first + stride`, and so on.
    first: usize,
    inputs: usize,
    /// The first input's first value in the framed gradient; each later input starts one further on.
    reads_from: usize,
}

impl Conv {
    /// Zeros before the features' gradient along an axis, and its length with the zeros on both sides.
    fn frame(&self, axis: usize) -> (usize, usize) {
        let (stride, padding) = (self.window.stride[axis], self.window.padding[axis]);
        let (inputs, features) =
            [(self.input.height, self.features.height), (self.input.width, self.features.width)][axis];
        let before = (self.window.size[axis] - 1) / stride;
        (before, before + features.max((inputs - 1 + padding) / stride + 1))
    }

    /// The phases along an axis that have both taps and inputs.
    fn phases(&self, axis: usize) -> impl Iterator<Item = Phase> + Clone {
        let (size, stride, padding) =
            (self.window.size[axis], self.window.stride[axis], self.window.padding[axis]);
        let (len, before) = ([self.input.height, self.input.width][axis], self.frame(axis).0);
        (0..stride.min(size)).filter_map(move |remainder| {
            let taps = (size - remainder).div_ceil(stride);
            let place = padding.saturating_sub(remainder).div_ceil(stride);
            let first = place * stride + remainder - padding;
            let inputs = len.saturating_sub(first).div_ceil(stride);
            (inputs > 0).then_some(Phase {
                remainder,
                taps,
                first,
                inputs,
                reads_from: before + place + 1 - taps,
            })
        })
    }

    fn phase_pairs(&self) -> impl Iterator<Item = (Phase, Phase)> {
        self.phases(0).flat_map(|down| self.phases(1).map(move |across| (down, across)))
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn input_gradient(&self, cpu: &Cpu, weight: &[f32], gradient: &ConvGradient, dx: &mut [f32]) {
        self.check_weight(weight, None);
        let (input, outputs, stride) = (self.input, self.features.channels, self.window.stride);
        let (batch, panels) = (gradient.batch(self, dx.len()), input.channels.div_ceil(PANEL));
        if self.is_sparse() {
            return self.sparse_input_gradient(cpu, weight, gradient, dx);
        }
        if stride[0] > self.window.size[0] || stride[1] > self.window.size[1] {
            // Some inputs lie between the windows.
            crate::fill(cpu, dx, 0.0);
        }
        let panel_len = self.taps() * outputs * padded(input.channels.min(PANEL));
        let mut workspace = cpu.workspace();
        let flipped = workspace.first(panels * panel_len);
        cpu.for_chunks(flipped, panel_len, |start, to| self.flip(weight, start / panel_len, to));

        let (framed_row, dx) = (self.frame(1).1 * outputs, Shared::new(dx));
        cpu.run(panels * batch, self.frame(0).1 * framed_row, |task, framed| {
            let (panel, sample) = (task / batch, task % batch);
            let channels = panel_columns(panel, input.channels);
            self.expand_framed(cpu, gradient, sample, framed);
            let mut b = &flipped[panel * panel_len..];
            for (down, across) in self.phase_pairs() {
                let product = Product {
                    a: &framed[down.reads_from * framed_row + across.reads_from * outputs..],
                    rows: Walk::grid((down.inputs, framed_row), (across.inputs, outputs)),
                    depth: Walk::grid((down.taps, framed_row), (across.taps * outputs, 1)),
                    b,
                    columns: channels.len(),
                    start: Start::ZERO,
                    relu: false,
                };
                let corner = sample * input.size() + down.first * input.row() + across.first * input.channels;
                let pixels = Walk::grid(
                    (down.inputs, stride[0] * input.row()),
                    (across.inputs, stride[1] * input.channels),
                );
                // SAFETY: each task has its own channels of one sample.
                unsafe { product.write(cpu.isa(), &dx, corner + channels.start, pixels) };
                b = &b[product.depth.len() * padded(channels.len())..];
            }
        });
    }

    /// Packs a panel of input channels: for each phase, `[flipped taps, out_channels, padded panel]`.
    fn flip(&self, weight: &[f32], panel: usize, to: &mut [f32]) {
        let (channels, outputs) = (panel_columns(panel, self.input.channels), self.features.channels);
        let (width, taps, stride) = (padded(channels.len()), self.taps(), self.window.stride);
        for (output, weight) in weight.chunks(self.depth()).enumerate() {
            let weight = &weight[channels.start * taps..channels.end * taps];
            let mut row = output;
            for (down, across) in self.phase_pairs() {
                for i in (0..down.taps).rev().map(|i| down.remainder + i * stride[0]) {
                    for j in (0..across.taps).rev().map(|j| across.remainder + j * stride[1]) {
                        let tap = i * self.window.size[1] + j;
                        for (to, window) in to[row * width..].iter_mut().zip(weight.chunks_exact(taps)) {
                            *to = window[tap];
                        }
                        row += outputs;
                    }
                }
            }
        }
    }

    /// Writes the gradient of all of a sample's features inside a frame of zeros.
    fn expand_framed(&self, cpu: &Cpu, gradient: &ConvGradient, sample: usize, framed: &mut [f32]) {
        let (features, (top, _), (left, width)) = (self.features, self.frame(0), self.frame(1));
        let (row, margin) = (width * features.channels, left * features.channels);
        for (y, line) in framed.chunks_mut(row).enumerate() {
            if (top..top + features.height).contains(&y) {
                line[..margin].fill(0.0);
                line[margin + features.row()..].fill(0.0);
            } else {
                line.fill(0.0);
            }
        }
        for panel in 0..features.channels.div_ceil(PANEL) {
            let channels = panel_columns(panel, features.channels);
            let to = &mut framed[top * row + margin + channels.start..];
            let region = Region { sample, rows: 0..features.height, channels };
            self.expand(cpu.isa(), gradient, region, to, [row, features.channels]);
        }
    }
}
