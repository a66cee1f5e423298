//! The input's gradient is a convolution of the features' gradient with the flipped weights.
//!
//! With a stride of `s`, inputs whose padded coordinates leave the same remainder modulo `s` (a phase) are reached
//! by the same taps. Each phase is then a dense convolution with stride 1, so no work goes into inserted zeros.

use super::bands::Band;
use super::{BAND_FLOATS, Conv, ConvGradient, Destination};
use crate::block::padded;
use crate::parts::{PANEL, panel_columns};
use crate::product::{Addend, Product, Walk};
use crate::shared::Shared;
use crate::{Activation, Cpu, Window};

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
        let stride = self.window.stride[axis];
        let padding = self.window.padding[axis];
        let (inputs, features) =
            [(self.input.height, self.features.height), (self.input.width, self.features.width)][axis];
        let before = (self.window.size[axis] - 1) / stride;
        (before, before + features.max((inputs - 1 + padding) / stride + 1))
    }

    /// The phases along an axis that have both taps and inputs.
    fn phases(&self, axis: usize) -> impl Iterator<Item = Phase> + Clone {
        let size = self.window.size[axis];
        let stride = self.window.stride[axis];
        let padding = self.window.padding[axis];
        let len = [self.input.height, self.input.width][axis];
        let before = self.frame(axis).0;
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

    fn phase_pairs(&self) -> impl Iterator<Item = (Phase, Phase)> + Clone {
        self.phases(0).flat_map(|down| self.phases(1).map(move |across| (down, across)))
    }

    /// The taps in the order that the phases use them.
    fn flipped_taps(&self) -> impl Iterator<Item = usize> + Clone {
        let Window { size, stride, .. } = self.window;
        let along = move |axis: usize, phase: Phase| {
            (0..phase.taps).rev().map(move |i| phase.remainder + i * stride[axis])
        };
        self.phase_pairs().flat_map(move |(down, across)| {
            along(0, down).flat_map(move |i| along(1, across).map(move |j| i * size[1] + j))
        })
    }

    /// Overwrites `dx` with the input's gradient or, if `accumulate`, adds to it.
    pub fn input_gradient(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        gradient: &ConvGradient,
        dx: &mut [f32],
        accumulate: bool,
    ) {
        self.check_weight(weight, None);
        let input = self.input;
        let outputs = self.features.channels;
        let Window { size, stride, padding } = self.window;
        let batch = gradient.batch(self, dx.len());
        let panels = input.channels.div_ceil(PANEL);
        if self.is_sparse() {
            return self.sparse_input_gradient(cpu, weight, gradient, dx, accumulate);
        }
        if !accumulate && (stride[0] > size[0] || stride[1] > size[1]) {
            // Some inputs lie between the windows.
            crate::fill(cpu, dx, 0.0);
        }
        let mut workspace = cpu.workspace();
        let dx = Shared::new(dx);
        let addend = Addend::output_if(accumulate);
        let plain = self.pool.is_none() && stride == [1, 1] && padding[0] < size[0] && padding[1] < size[1];
        let back = plain.then(|| {
            let window = Window::new(size, stride, [0, 1].map(|axis| size[axis] - 1 - padding[axis]));
            Self { input: self.features, window, features: input, ..self.activation(Activation::Identity) }
        });
        let winograd = back.is_some_and(|back| back.is_winograd());
        let (flipped, panel_len) =
            self.pack_flipped(cpu, weight, self.flipped_taps(), winograd, &mut workspace);
        if let Some(back) = back {
            return back.convolve(
                cpu,
                gradient.dy,
                flipped,
                &Destination { y: dx, argmax: Shared::new(&mut []), addend },
            );
        }

        let framed_row = self.frame(1).1 * outputs;
        let framed_len = self.frame(0).1 * framed_row;
        let groups = batch
            .div_ceil((BAND_FLOATS / framed_len).max(1))
            .next_multiple_of(cpu.share_among(panels))
            .min(batch);
        cpu.run(panels * groups, batch.div_ceil(groups.max(1)) * framed_len, |task, framed| {
            let panel = task / groups;
            let samples = task % groups * batch / groups..(task % groups + 1) * batch / groups;
            for (sample, framed) in samples.clone().zip(framed.chunks_mut(framed_len)) {
                self.expand_framed(cpu, gradient, sample, framed);
            }
            let channels = panel_columns(panel, input.channels);
            let mut b = &flipped[panel * panel_len + PANEL..];
            for (down, across) in self.phase_pairs() {
                let a = &framed[down.reads_from * framed_row + across.reads_from * outputs..];
                let rows = Walk::grid((down.inputs, framed_row), (across.inputs, outputs))
                    .repeat(samples.len(), framed_len);
                let depth = Walk::grid((down.taps, framed_row), (across.taps * outputs, 1));
                let corner =
                    samples.start * input.size() + down.first * input.row() + across.first * input.channels;
                let pixels = Walk::grid(
                    (down.inputs, stride[0] * input.row()),
                    (across.inputs, stride[1] * input.channels),
                );
                let product = Product { addend, ..Product::new(a, [rows, depth], b, channels.len()) };
                // SAFETY: each task has its own channels of its own samples.
                unsafe {
                    product.write(
                        cpu.isa(),
                        &dx,
                        corner + channels.start,
                        pixels.repeat(samples.len(), input.size()),
                    )
                };
                b = &b[depth.len() * padded(channels.len())..];
            }
        });
    }

    /// Writes the gradient of all of a sample's features inside a frame of zeros.
    fn expand_framed(&self, cpu: &Cpu, gradient: &ConvGradient, sample: usize, framed: &mut [f32]) {
        let features = self.features;
        let (top, _) = self.frame(0);
        let (left, width) = self.frame(1);
        let row = width * features.channels;
        let margin = left * features.channels;
        for (y, line) in framed.chunks_mut(row).enumerate() {
            if (top..top + features.height).contains(&y) {
                line[..margin].fill(0.0);
                line[margin + features.row()..].fill(0.0);
            } else {
                line.fill(0.0);
            }
        }
        let band = Band { samples: sample..sample + 1, rows: 0..features.height };
        let to = &mut framed[top * row + margin..];
        self.expand(cpu.isa(), gradient, &band, 0..features.channels, to, [row, features.channels]);
    }
}
