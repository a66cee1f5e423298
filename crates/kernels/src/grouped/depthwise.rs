//! Depthwise convolution, a row of pixels at a time. It is bound by loads, so nothing is copied or padded.
//!
//! Packed weights have, for each block of channels, a block of biases and then one for each tap.

use super::GroupedConv;
use super::line::Line;
use super::tile::{Convolve, Correlate, Row};
use crate::ahead::Ahead;
use crate::block::{BLOCK, padded};
use crate::elementwise::add_into;
use crate::{Cpu, Image};

/// The fewest outputs that are worth a task.
const TASK_VALUES: usize = 4096;
/// The most partial sums of a weight's gradient. Their number follows from the shapes alone, as it decides the order of
/// summation.
const PARTS: usize = 16;

impl GroupedConv {
    /// Floats from one block of channels to the next in the packed weights.
    fn block_step(&self) -> usize {
        (1 + self.taps()) * BLOCK
    }

    pub(super) fn depthwise_len(&self) -> usize {
        padded(self.groups) / BLOCK * self.block_step()
    }

    /// Where a channel's bias lies in the packed weights. Its taps follow, each a block further on.
    fn place(&self, channel: usize) -> usize {
        channel / BLOCK * self.block_step() + channel % BLOCK
    }

    pub(super) fn pack_depthwise(
        &self,
        weight: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
        packed: &mut [f32],
    ) {
        packed.fill(0.0);
        for (channel, taps) in weight.chunks(self.taps()).enumerate() {
            let packed = &mut packed[self.place(channel)..];
            packed[0] = bias.map_or(0.0, |bias| bias[channel]);
            let scale = scale.map_or(1.0, |scale| scale[channel]);
            for (to, tap) in packed[BLOCK..].iter_mut().step_by(BLOCK).zip(taps) {
                *to = tap * scale;
            }
        }
    }

    /// Row number `row` of the output, counted through the batch. `own` is that row of the output or of its gradient.
    fn forward_row<'a>(&self, x: &'a [f32], row: usize, own: &[f32]) -> Row<'a> {
        let x = &x[row / self.output.height * self.input.size()..][..self.input.size()];
        let down = self.line(0);
        let number = row % self.output.height;
        Row {
            x,
            image: self.input,
            down,
            number,
            ahead: [rows_below(x, self.input, down, number), row_after(own)],
            across: self.line(1),
            size: self.window.size,
        }
    }

    pub(super) fn depthwise_forward(&self, cpu: &Cpu, x: &[f32], weights: &[f32], y: &mut [f32]) {
        let len = self.output.row();
        cpu.for_chunks(y, TASK_VALUES.next_multiple_of(len), |start, rows| {
            for (row, y) in (start / len..).zip(rows.chunks_mut(len)) {
                self.forward_row(x, row, y).run(cpu.isa(), Convolve { weights, y });
                self.activation.apply(cpu.isa(), y);
            }
        });
    }

    pub(super) fn depthwise_input_gradient(&self, cpu: &Cpu, weight: &[f32], dy: &[f32], dx: &mut [f32]) {
        let mut workspace = cpu.workspace();
        let weights = workspace.first(self.depthwise_len());
        self.pack_depthwise(weight, None, None, weights);
        let weights = &*weights;
        let len = self.input.row();
        let [stride_down, stride_across] = self.window.stride;
        cpu.for_chunks(dx, TASK_VALUES.next_multiple_of(len), |start, rows| {
            for (row, dx) in (start / len..).zip(rows.chunks_mut(len)) {
                let line = row % self.input.height;
                let x = &dy[row / self.input.height * self.output.size()..][..self.output.size()];
                let down = self.phase(0, line % stride_down);
                let number = line / stride_down;
                let mut ahead = [rows_below(x, self.output, down, number), row_after(dx)];
                for remainder in 0..stride_across.min(self.input.width) {
                    let phase = Row {
                        x,
                        image: self.output,
                        down,
                        number,
                        ahead: std::mem::replace(&mut ahead, [Ahead::NOTHING; 2]),
                        across: self.phase(1, remainder),
                        size: self.window.size,
                    };
                    phase.run(cpu.isa(), Convolve { weights, y: dx });
                }
            }
        });
    }

    pub(super) fn depthwise_weight_gradient(&self, cpu: &Cpu, x: &[f32], dy: &[f32], dw: &mut [f32]) {
        let row_len = self.output.row();
        let rows = dy.len() / row_len;
        let parts = PARTS.min(rows);
        let len = self.depthwise_len();
        let mut workspace = cpu.workspace();
        let partials = workspace.first(parts * len);
        cpu.for_chunks(partials, len, |start, sums| {
            sums.fill(0.0);
            let part = start / len;
            for row in part * rows / parts..(part + 1) * rows / parts {
                let dy = &dy[row * row_len..][..row_len];
                self.forward_row(x, row, dy).run(cpu.isa(), Correlate { dy, sums });
            }
        });

        let (total, others) = partials.split_at_mut(len);
        cpu.for_chunks(
            total,
            TASK_VALUES,
            #[inline(always)]
            |start, total| others.chunks(len).for_each(|sums| add_into(&sums[start..], total)),
        );
        for (channel, taps) in dw.chunks_mut(self.taps()).enumerate() {
            let sums = total[self.place(channel) + BLOCK..].iter().step_by(BLOCK);
            taps.iter_mut().zip(sums).for_each(|(tap, sum)| *tap += sum);
        }
    }
}

/// The rows of the image `x` that come under the window when it moves down from output `number`.
fn rows_below(x: &[f32], image: Image, down: Line, number: usize) -> Ahead {
    let first = down.input(number, down.taps.saturating_sub(1)).wrapping_add(1);
    Ahead::new(
        x.as_ptr().wrapping_add(first.wrapping_mul(image.row())),
        down.stride.min(down.taps) * image.row(),
    )
}

fn row_after(row: &[f32]) -> Ahead {
    Ahead::new(row.as_ptr_range().end, row.len())
}
