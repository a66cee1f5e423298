use crate::block::{BLOCK, Block, each_block, lanes, load, store};
use crate::convert::Converter;
use crate::shared::Shared;
use crate::window::Pooling;
use crate::{Cpu, Floats, FloatsMut, Image, Window};

/// The largest value of each channel under a window. As in PyTorch, the first of equal values wins, and a NaN
/// beats any number.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool(pub(crate) Pooling);

impl MaxPool {
    /// `None` if the window does not fit the image, has more than 65,536 positions, or is padded by more than
    /// half its size.
    pub fn new(input: Image, window: Window) -> Option<Self> {
        Pooling::new(input, window).filter(|_| window.size[0] * window.size[1] <= 1 << 16).map(Self)
    }

    /// The size of each output image.
    pub fn output(&self) -> Image {
        self.0.output
    }

    /// Overwrites `y`, and `argmax` (as long as `y`) with each maximum's position in its window.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], y: &mut [f32], argmax: &mut [u16]) {
        self.forward_mixed(cpu, Floats::F32(x), FloatsMut::F32(y), Some(argmax));
    }

    /// The same for tensors of either precision. Inference needs no `argmax`.
    pub fn forward_mixed(&self, cpu: &Cpu, x: Floats, y: FloatsMut, argmax: Option<&mut [u16]>) {
        let Pooling { input, output, .. } = self.0;
        let y = y.shared();
        let argmax = argmax.map(Shared::new);
        assert!(argmax.as_ref().is_none_or(|argmax| argmax.len() == y.len()), "each output needs a winner");
        cpu.run(input.batch(x.len(), output, y.len()) * output.height, 0, |task, _| {
            let x = x.up_to(task / output.height * input.size(), input.size());
            let row = task % output.height;
            let start = task * output.row();
            // SAFETY: each task has its own row of the output.
            let mut y = unsafe { y.part(start, output.row()) };
            // SAFETY: as above.
            let mut argmax = argmax.as_ref().map(|argmax| unsafe { argmax.part(start, output.row()) });
            cpu.isa().run_converting(
                #[inline(always)]
                move |converter| {
                    for column in 0..output.width {
                        each_block(
                            output.channels,
                            #[inline(always)]
                            |channel, len| {
                                let at = column * output.channels + channel;
                                let (best, winner) = self.largest(
                                    row,
                                    column,
                                    #[inline(always)]
                                    |pixel| x.load(converter, pixel + channel, len),
                                );
                                y.store(converter, at, len, best);
                                if let Some(argmax) = &mut argmax {
                                    store(argmax, at, len, winner);
                                }
                            },
                        );
                    }
                },
            );
        });
    }

    /// The largest of the blocks that `load` finds at the pixels under one window, and each value's position in it.
    #[inline(always)]
    fn largest(&self, row: usize, column: usize, load: impl Fn(usize) -> Block) -> (Block, Block<u16>) {
        let Pooling { input, window, .. } = self.0;
        let first = window.inside(0, row, input.height).start * window.size[1]
            + window.inside(1, column, input.width).start;
        let mut best = [f32::NEG_INFINITY; BLOCK];
        let mut winner = [first as u32; BLOCK];
        self.0.each_position(
            row,
            column,
            #[inline(always)]
            |position, pixel| {
                let value = load(pixel);
                for i in 0..BLOCK {
                    let wins = (value[i] > best[i]) | value[i].is_nan();
                    best[i] = if wins { value[i] } else { best[i] };
                    winner[i] = if wins { position as u32 } else { winner[i] };
                }
            },
        );
        (best, lanes(|i| winner[i] as u16))
    }

    /// Overwrites `y` alone, where both tensors are bytes on the same [`Levels`](crate::Levels).
    pub fn forward_bytes(&self, cpu: &Cpu, x: &[u8], y: &mut [u8]) {
        const LINE: usize = size_of::<Block>();
        let Pooling { input, output, .. } = self.0;
        input.batch(x.len(), output, y.len());
        cpu.for_chunks(
            y,
            output.row(),
            #[inline(always)]
            |start, y| {
                let x = &x[start / output.size() * input.size()..][..input.size()];
                let row = start / output.row() % output.height;
                for (column, y) in y.chunks_exact_mut(output.channels).enumerate() {
                    let (lines, rest) = y.as_chunks_mut::<LINE>();
                    for (index, line) in lines.iter_mut().enumerate() {
                        let mut best = [u8::MIN; LINE];
                        self.raise_to_bytes(&x[index * LINE..], row, column, &mut best);
                        *line = best;
                    }
                    if !rest.is_empty() {
                        rest.fill(u8::MIN);
                        self.raise_to_bytes(&x[lines.len() * LINE..], row, column, rest);
                    }
                }
            },
        );
    }

    /// Raises `best` to the first channels of each pixel under the window at this `row` and `column`.
    #[inline(always)]
    fn raise_to_bytes(&self, x: &[u8], row: usize, column: usize, best: &mut [u8]) {
        self.0.each_position(
            row,
            column,
            #[inline(always)]
            |_, pixel| {
                let bytes = &x[pixel..][..best.len()];
                for (best, &byte) in best.iter_mut().zip(bytes) {
                    *best = byte.max(*best);
                }
            },
        );
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn backward(&self, cpu: &Cpu, dy: &[f32], argmax: &[u16], dx: &mut [f32]) {
        self.backward_mixed(cpu, Floats::F32(dy), argmax, FloatsMut::F32(dx));
    }

    /// The same for tensors of either precision. The sums are `f32`.
    pub fn backward_mixed(&self, cpu: &Cpu, dy: Floats, argmax: &[u16], dx: FloatsMut) {
        let Pooling { input, output, window } = self.0;
        let dx = dx.shared();
        let batch = input.batch(dx.len(), output, dy.len());
        assert_eq!(argmax.len(), dy.len(), "each output needs a winner");
        cpu.run(batch * input.height, input.row(), |task, sums| {
            let padded_row = task % input.height + window.padding[0];
            // The rows of the output whose windows reach this one of the input.
            let first = (padded_row + 1).saturating_sub(window.size[0]).div_ceil(window.stride[0]);
            let rows = first..output.height.min(padded_row / window.stride[0] + 1);
            // SAFETY: each task has its own row of the input.
            let mut dx = unsafe { dx.part(task * input.row(), input.row()) };
            sums.fill(0.0);
            cpu.isa().run_converting(
                #[inline(always)]
                move |converter| {
                    for row in rows {
                        let start = task / input.height * output.size() + row * output.row();
                        let line = padded_row - row * window.stride[0];
                        let dy = dy.up_to(start, output.row());
                        self.add_line(converter, dy, &argmax[start..], line, sums);
                    }
                    each_block(
                        sums.len(),
                        #[inline(always)]
                        |at, len| dx.store(converter, at, len, load(sums, at, len)),
                    );
                },
            );
        });
    }

    /// Adds to a row of the input's `sums` those gradients of a row of the output that were won in this `line` of their window.
    #[inline(always)]
    fn add_line(&self, converter: Converter, dy: Floats, argmax: &[u16], line: usize, sums: &mut [f32]) {
        let Pooling { input, output, window } = self.0;
        for column in 0..output.width {
            for j in window.inside(1, column, input.width) {
                let position = (line * window.size[1] + j) as u16;
                let pixel = (column * window.stride[1] + j - window.padding[1]) * input.channels;
                let sums = &mut sums[pixel..][..input.channels];
                let start = column * input.channels;
                let dy = dy.part(start..start + input.channels);
                let argmax = &argmax[start..][..input.channels];
                each_block(
                    input.channels,
                    #[inline(always)]
                    |channel, len| {
                        let dy = dy.load(converter, channel, len);
                        let winner = load(argmax, channel, len);
                        let sum = load(sums, channel, len);
                        let sum = lanes(|i| sum[i] + if winner[i] == position { dy[i] } else { 0.0 });
                        store(sums, channel, len, sum);
                    },
                );
            }
        }
    }

    /// Computes one row of the output from the image `x`.
    ///
    /// # Safety
    /// Nothing else may touch the values that `to` names.
    #[inline(always)]
    pub(crate) unsafe fn pool_row(&self, x: &[f32], row: usize, to: &Pooled) {
        for column in 0..self.0.output.width {
            let start = to.start + column * self.0.output.channels;
            // SAFETY: the caller's promise.
            let (y, argmax) = unsafe { (to.y.part(start, to.channels), to.argmax.part(start, to.channels)) };
            each_block(
                to.channels,
                #[inline(always)]
                |channel, len| {
                    let (best, winner) = self.largest(
                        row,
                        column,
                        #[inline(always)]
                        |pixel| load(x, pixel + channel, len),
                    );
                    store(y, channel, len, best);
                    store(argmax, channel, len, winner);
                },
            );
        }
    }
}

/// Where a pooled row goes: `channels` values of each pixel, the first at `start`.
pub(crate) struct Pooled<'a> {
    pub y: &'a Shared<'a>,
    pub argmax: &'a Shared<'a, u16>,
    pub start: usize,
    pub channels: usize,
}
