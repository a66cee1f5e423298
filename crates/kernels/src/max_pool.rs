use crate::block::{BLOCK, Block, each_block, lanes, load, store};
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
        let input = self.0.input;
        let output = self.0.output;
        let batch = input.batch(x.len(), output, y.len());
        assert_eq!(argmax.len(), y.len(), "each output needs a winner");
        let y = Shared::new(y);
        let argmax = Shared::new(argmax);
        cpu.run(batch * output.height, 0, |task, _| {
            let x = &x[task / output.height * input.size()..][..input.size()];
            let to = Pooled { y: &y, argmax: &argmax, start: task * output.row(), channels: output.channels };
            // SAFETY: each task has its own row of the output.
            cpu.isa().run(
                #[inline(always)]
                || unsafe { self.pool_row(x, task % output.height, &to) },
            );
        });
    }

    /// Overwrites `y` alone, as inference does. Both tensors may have either precision.
    pub fn forward_mixed(&self, cpu: &Cpu, x: Floats, y: FloatsMut) {
        let Pooling { input, output, .. } = self.0;
        let y = y.shared();
        cpu.run(input.batch(x.len(), output, y.len()) * output.height, 0, |task, _| {
            let x = x.up_to(task / output.height * input.size(), input.size());
            // SAFETY: each task has its own row of the output.
            let mut y = unsafe { y.part(task * output.row(), output.row()) };
            cpu.isa().run_converting(
                #[inline(always)]
                |converter| {
                    for column in 0..output.width {
                        each_block(
                            output.channels,
                            #[inline(always)]
                            |channel, len| {
                                let mut best = [f32::NEG_INFINITY; BLOCK];
                                self.0.each_position(
                                    task % output.height,
                                    column,
                                    #[inline(always)]
                                    |_, pixel| {
                                        let value = x.load(converter, pixel + channel, len);
                                        best = lanes(|i| {
                                            if (value[i] > best[i]) | value[i].is_nan() {
                                                value[i]
                                            } else {
                                                best[i]
                                            }
                                        });
                                    },
                                );
                                y.store(converter, column * output.channels + channel, len, best);
                            },
                        );
                    }
                },
            );
        });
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
        let Pooling { input, output, .. } = self.0;
        input.batch(dx.len(), output, dy.len());
        assert_eq!(argmax.len(), dy.len(), "each output needs a winner");
        cpu.for_chunks(
            dx,
            input.size(),
            #[inline(always)]
            |start, dx| {
                dx.fill(0.0);
                let mut at = start / input.size() * output.size();
                for row in 0..output.height {
                    for column in 0..output.width {
                        each_block(
                            output.channels,
                            #[inline(always)]
                            |channel, len| {
                                let dy = load(dy, at + channel, len);
                                let winner = load(argmax, at + channel, len);
                                self.0.each_position(
                                    row,
                                    column,
                                    #[inline(always)]
                                    |position, pixel| {
                                        let sum = load(dx, pixel + channel, len);
                                        let sum = lanes(|i| {
                                            sum[i] + if winner[i] == position as u16 { dy[i] } else { 0.0 }
                                        });
                                        store(dx, pixel + channel, len, sum);
                                    },
                                );
                            },
                        );
                        at += output.channels;
                    }
                }
            },
        );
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
            let first = self.0.window.inside(0, row, self.0.input.height).start * self.0.window.size[1]
                + self.0.window.inside(1, column, self.0.input.width).start;
            each_block(
                to.channels,
                #[inline(always)]
                |channel, len| {
                    let mut best = [f32::NEG_INFINITY; BLOCK];
                    let mut winner = [first as u32; BLOCK];
                    self.0.each_position(
                        row,
                        column,
                        #[inline(always)]
                        |position, pixel| {
                            let value = load(x, pixel + channel, len);
                            for i in 0..BLOCK {
                                let wins = (value[i] > best[i]) | value[i].is_nan();
                                best[i] = if wins { value[i] } else { best[i] };
                                winner[i] = if wins { position as u32 } else { winner[i] };
                            }
                        },
                    );
                    store(y, channel, len, best);
                    store(argmax, channel, len, lanes(|i| winner[i] as u16));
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
