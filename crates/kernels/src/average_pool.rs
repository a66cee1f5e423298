use crate::block::{BLOCK, each_block, lanes, load, store};
use crate::window::Pooling;
use crate::{Cpu, Image, Window};

/// The mean of each channel under a window. As in PyTorch, padding counts as zeros.
#[derive(Clone, Copy, Debug)]
pub struct AveragePool(Pooling);

impl AveragePool {
    /// `None` if the window does not fit the image, or is padded by more than half its size.
    pub fn new(input: Image, window: Window) -> Option<Self> {
        Pooling::new(input, window).map(Self)
    }

    /// The size of each output image.
    pub fn output(&self) -> Image {
        self.0.output
    }

    fn area(&self) -> f32 {
        (self.0.window.size[0] * self.0.window.size[1]) as f32
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], y: &mut [f32]) {
        let Pooling { input, output, .. } = self.0;
        let area = self.area();
        input.batch(x.len(), output, y.len());
        if self.0.window.size == [input.height, input.width] && self.0.window.padding == [0, 0] {
            y.fill(0.0);
            crate::add_sums(cpu, x, input.height * input.width, input.channels, y);
            return y.iter_mut().for_each(|sum| *sum /= area);
        }
        cpu.for_chunks(
            y,
            output.row(),
            #[inline(always)]
            |start, y| {
                let x = &x[start / output.size() * input.size()..];
                let row = start / output.row() % output.height;
                for (column, y) in y.chunks_exact_mut(output.channels).enumerate() {
                    each_block(
                        y.len(),
                        #[inline(always)]
                        |channel, len| {
                            let mut sum = [0.0; BLOCK];
                            self.0.each_position(
                                row,
                                column,
                                #[inline(always)]
                                |_, pixel| {
                                    let value = load(x, pixel + channel, len);
                                    sum = lanes(|i| sum[i] + value[i]);
                                },
                            );
                            store(y, channel, len, lanes(|i| sum[i] / area));
                        },
                    );
                }
            },
        );
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn backward(&self, cpu: &Cpu, dy: &[f32], dx: &mut [f32]) {
        let Pooling { input, output, .. } = self.0;
        let area = self.area();
        input.batch(dx.len(), output, dy.len());
        cpu.for_chunks(
            dx,
            input.size(),
            #[inline(always)]
            |start, dx| {
                dx.fill(0.0);
                let dy = &dy[start / input.size() * output.size()..][..output.size()];
                for (place, dy) in dy.chunks_exact(output.channels).enumerate() {
                    self.0.each_position(
                        place / output.width,
                        place % output.width,
                        #[inline(always)]
                        |_, pixel| {
                            dx[pixel..].iter_mut().zip(dy).for_each(|(dx, dy)| *dx += dy / area);
                        },
                    );
                }
            },
        );
    }
}
