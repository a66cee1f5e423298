//! A grouped convolution as a [`Product`] for each unit of channels.
//!
//! A unit is a group, or as many narrow groups as fill a register. Its weights then have zeros between the groups, which
//! cost no more than idle lanes would.

use std::ops::Range;

use super::GroupedConv;
use super::frame::Frame;
use crate::activation::Rows;
use crate::block::{BLOCK, padded};
use crate::panels::Matrix;
use crate::parts::{PANEL, panel_columns};
use crate::product::{Addend, Product, Walk};
use crate::shared::Shared;
use crate::{Activation, Buffer, Cpu, Image};

/// About so many pixels make one product.
const BAND_PIXELS: usize = 240;

/// A convolution over framed images: the forward pass, or that which gives the input's gradient.
#[derive(Clone, Copy)]
struct Pass {
    frame: Frame,
    output: Image,
    size: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    groups: usize,
    units: usize,
}

/// Up to [`PANEL`] output channels of one unit, and that unit's input channels.
struct Panel {
    inputs: Range<usize>,
    outputs: Range<usize>,
}

impl Pass {
    fn unit_inputs(&self) -> usize {
        self.frame.canvas.channels / self.units
    }

    fn unit_outputs(&self) -> usize {
        self.output.channels / self.units
    }

    fn panels(&self) -> usize {
        self.units * self.unit_outputs().div_ceil(PANEL)
    }

    fn panel(&self, index: usize) -> Panel {
        let in_unit = self.unit_outputs().div_ceil(PANEL);
        let unit = index / in_unit;
        let columns = panel_columns(index % in_unit, self.unit_outputs());
        let first = unit * self.unit_outputs();
        Panel {
            inputs: unit * self.unit_inputs()..(unit + 1) * self.unit_inputs(),
            outputs: first + columns.start..first + columns.end,
        }
    }

    /// Floats from one packed panel to the next: a bias, and a padded row for each input channel of each tap.
    fn panel_len(&self) -> usize {
        PANEL + self.size[0] * self.size[1] * self.unit_inputs() * padded(self.unit_outputs().min(PANEL))
    }

    /// The input channels that an output channel reads.
    fn group_of(&self, output: usize) -> Range<usize> {
        let len = self.frame.canvas.channels / self.groups;
        let group = output / (self.output.channels / self.groups);
        group * len..(group + 1) * len
    }

    /// Fills `packed` from `bias(output)` and `weight(output, input, tap)`.
    fn pack(
        &self,
        cpu: &Cpu,
        packed: &mut [f32],
        bias: impl Fn(usize) -> f32 + Sync,
        weight: impl Fn(usize, usize, usize) -> f32 + Sync,
    ) {
        cpu.for_chunks(packed, self.panel_len(), |start, packed| {
            packed.fill(0.0);
            let Panel { inputs, outputs } = self.panel(start / self.panel_len());
            let width = padded(outputs.len());
            for (column, output) in outputs.enumerate() {
                packed[column] = bias(output);
                for input in self.group_of(output) {
                    for tap in 0..self.size[0] * self.size[1] {
                        let row = tap * inputs.len() + input - inputs.start;
                        packed[PANEL + row * width + column] = weight(output, input, tap);
                    }
                }
            }
        });
    }

    /// The values of one unit in a row of a window.
    fn run(&self) -> Walk {
        Walk::grid((self.size[1], self.dilation[1] * self.frame.canvas.channels), (self.unit_inputs(), 1))
    }

    /// From one row of a window to the next.
    fn run_step(&self) -> usize {
        self.dilation[0] * self.frame.canvas.row()
    }

    /// Where the first window of an output's row lies, and the offsets from there of the windows of so many `rows`.
    fn windows(&self, sample: usize, rows: &Range<usize>) -> (usize, Walk) {
        let canvas = self.frame.canvas;
        let down = self.stride[0] * canvas.row();
        let places = Walk::grid((rows.len(), down), (self.output.width, self.stride[1] * canvas.channels));
        (sample * canvas.size() + rows.start * down, places)
    }

    /// Into how many bands of rows each sample is cut.
    fn bands(&self) -> usize {
        (self.output.height * self.output.width).div_ceil(BAND_PIXELS).min(self.output.height)
    }

    /// The sample and the rows of a band, which are counted through the batch.
    fn band(&self, index: usize) -> (usize, Range<usize>) {
        let edge = |band: usize| band * self.output.height / self.bands();
        (index / self.bands(), edge(index % self.bands())..edge(index % self.bands() + 1))
    }

    fn convolve(&self, cpu: &Cpu, canvases: &[f32], packed: &[f32], activation: Activation, y: &mut [f32]) {
        let output = self.output;
        let batch = y.len() / output.size();
        let y = Shared::new(y);
        cpu.run(batch * self.bands() * self.panels(), 0, |task, _| {
            let (sample, rows) = self.band(task / self.panels());
            let Panel { inputs, outputs } = self.panel(task % self.panels());
            let panel = &packed[task % self.panels() * self.panel_len()..];
            let (bias, weights) = panel.split_first_chunk().expect("packed weights");
            let (corner, places) = self.windows(sample, &rows);
            let walks = [places, self.run().repeat(self.size[0], self.run_step())];
            let product = Product::new(&canvases[corner + inputs.start..], walks, weights, outputs.len());
            let product = Product { bias, relu: activation == Activation::Relu, ..product };
            let start = sample * output.size() + rows.start * output.row() + outputs.start;
            let pixels = Rows { start, count: places.len(), step: output.channels, len: outputs.len() };
            // SAFETY: each task has its own channels of its own band.
            unsafe {
                product.write(cpu.isa(), &y, start, Walk::line(pixels.count, pixels.step));
                activation.after_product().apply_to_rows(cpu.isa(), &y, pixels);
            }
        });
    }
}

impl GroupedConv {
    fn pass(&self, frame: Frame, output: Image, stride: [usize; 2]) -> Pass {
        let Self { groups, dilation, .. } = *self;
        let fills =
            |joined: &usize| groups.is_multiple_of(*joined) && joined * output.channels <= BLOCK * groups;
        let joined = (1..=BLOCK).rev().find(fills).unwrap_or(1);
        Pass { frame, output, size: self.window.size, stride, dilation, groups, units: groups / joined }
    }

    fn forward_pass(&self) -> Pass {
        let outputs = [self.output.height, self.output.width];
        let size = [0, 1].map(|axis| (outputs[axis] - 1) * self.window.stride[axis] + self.reach(axis) + 1);
        let offset = self.window.padding.map(|padding| padding as isize);
        self.pass(Frame::new(self.input, size, offset, [1, 1]), self.output, self.window.stride)
    }

    /// The flipped window goes over the output's gradient, which has zeros between its pixels if there was a stride.
    fn backward_pass(&self) -> Pass {
        let size = [self.input.height + self.reach(0), self.input.width + self.reach(1)];
        let offset = [0, 1].map(|axis| self.reach(axis) as isize - self.window.padding[axis] as isize);
        self.pass(Frame::new(self.output, size, offset, self.window.stride), self.input, [1, 1])
    }

    /// Where the weight between two channels of one group lies.
    fn weight_index(&self, output: usize, input: usize, tap: usize) -> usize {
        let inputs = self.input.channels / self.groups;
        (output * inputs + input % inputs) * self.taps() + tap
    }

    pub(super) fn pack_products(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
        packed: &mut Buffer,
    ) {
        let pass = self.forward_pass();
        let scale = |output: usize| scale.map_or(1.0, |scale| scale[output]);
        pass.pack(
            cpu,
            packed.first(pass.panels() * pass.panel_len()),
            |output| bias.map_or(0.0, |bias| bias[output]),
            |output, input, tap| weight[self.weight_index(output, input, tap)] * scale(output),
        );
    }

    pub(super) fn products_forward(&self, cpu: &Cpu, x: &[f32], packed: &[f32], y: &mut [f32]) {
        let pass = self.forward_pass();
        let mut workspace = cpu.workspace();
        let canvases = pass.frame.draw(cpu, x, workspace.first(pass.frame.len(x)));
        pass.convolve(cpu, canvases, packed, self.activation, y);
    }

    pub(super) fn products_input_gradient(&self, cpu: &Cpu, weight: &[f32], dy: &[f32], dx: &mut [f32]) {
        let pass = self.backward_pass();
        let packed_len = pass.panels() * pass.panel_len();
        let mut workspace = cpu.workspace();
        let (packed, scratch) = workspace.first(packed_len + pass.frame.len(dy)).split_at_mut(packed_len);
        let last = self.taps() - 1;
        pass.pack(
            cpu,
            packed,
            |_| 0.0,
            |input, output, tap| weight[self.weight_index(output, input, last - tap)],
        );
        pass.convolve(cpu, pass.frame.draw(cpu, dy, scratch), packed, Activation::Identity, dx);
    }

    /// A task sums one row of the window for one panel, over the whole batch and in order.
    pub(super) fn products_weight_gradient(&self, cpu: &Cpu, x: &[f32], dy: &[f32], dw: &mut [f32]) {
        let pass = self.forward_pass();
        let output = self.output;
        let [height, width] = self.window.size;
        let mut workspace = cpu.workspace();
        let canvases = pass.frame.draw(cpu, x, workspace.first(pass.frame.len(x)));
        let sums_len = pass.run().len() * PANEL;
        let band_len = output.height.div_ceil(pass.bands()) * output.width * PANEL;
        let dw = Shared::new(dw);
        cpu.run(pass.panels() * height, sums_len + band_len, |task, scratch| {
            let (sums, gradient) = scratch.split_at_mut(sums_len);
            let Panel { inputs, outputs } = pass.panel(task / height);
            let i = task % height;
            let columns = padded(outputs.len());
            for band in 0..dy.len() / output.size() * pass.bands() {
                let (sample, rows) = pass.band(band);
                let (corner, places) = pass.windows(sample, &rows);
                let dy = &dy[sample * output.size() + rows.start * output.row() + outputs.start..];
                Matrix::Rows(dy, output.channels).pack(cpu.isa(), [places.len(), outputs.len()], gradient);
                let x = &canvases[corner + i * pass.run_step() + inputs.start..];
                let product = Product::new(x, [pass.run(), places], gradient, outputs.len());
                Product { addend: Addend::output_if(band > 0), ..product }.write_padded(cpu.isa(), sums);
            }
            for (column, output) in outputs.enumerate() {
                for input in pass.group_of(output) {
                    // SAFETY: each task has its own row of the window for its own output channels.
                    let taps = unsafe { dw.part(self.weight_index(output, input, i * width), width) };
                    for (j, tap) in taps.iter_mut().enumerate() {
                        *tap += sums[(j * inputs.len() + input - inputs.start) * columns + column];
                    }
                }
            }
        });
    }
}
