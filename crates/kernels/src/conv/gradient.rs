use std::ops::Range;

use super::Conv;
use crate::Isa;
use crate::block::{Block, each_block, lanes, load, store};
use crate::elementwise::relu_gradient;
use crate::product::PANEL;

/// The gradient of a [`Conv`]'s output, with what it takes to carry that back through ReLU and pooling.
#[derive(Clone, Copy, Debug)]
pub struct ConvGradient<'a> {
    pub(super) dy: &'a [f32],
    y: &'a [f32],
    winners: &'a [u16],
}

impl<'a> ConvGradient<'a> {
    /// `y` and `winners` are as [`Conv::forward`] left them, and `dy` is the gradient of `y`.
    pub fn new(dy: &'a [f32], y: &'a [f32], winners: &'a [u16]) -> Self {
        assert_eq!(dy.len(), y.len(), "each output needs a gradient");
        Self { dy, y, winners }
    }

    /// A block of the gradient before ReLU.
    #[inline(always)]
    pub(super) fn values(&self, conv: &Conv, at: usize, len: usize) -> Block {
        let dy = load(self.dy, at, len);
        if !conv.relu {
            return dy;
        }
        let y = load(self.y, at, len);
        lanes(|i| relu_gradient(dy[i], y[i]))
    }

    /// A block of winners, as wide as the values that they choose between.
    #[inline(always)]
    pub(super) fn winners(&self, at: usize, len: usize) -> Block<u32> {
        let winners = load(self.winners, at, len);
        lanes(|i| winners[i].into())
    }

    /// The number of samples, given the length of the input.
    pub(super) fn batch(&self, conv: &Conv, inputs: usize) -> usize {
        assert!(conv.pool.is_none() || self.winners.len() == self.y.len(), "each output needs a winner");
        conv.input.batch(inputs, conv.output(), self.y.len())
    }
}

/// Some rows and at most a panel of channels of one sample's features.
pub(super) struct Region {
    pub sample: usize,
    pub rows: Range<usize>,
    pub channels: Range<usize>,
}

impl Conv {
    /// Where a region's first value lies in the output.
    pub(super) fn first_output(&self, region: &Region) -> usize {
        let output = self.output();
        region.sample * output.size()
            + region.rows.start / self.pool_size()[0] * output.row()
            + region.channels.start
    }

    /// Writes the gradient of a region of the features, before ReLU and pooling, to rows and pixels of `to` that
    /// lie `steps` apart. Returns its sum for each channel.
    pub(super) fn expand(
        &self,
        isa: Isa,
        gradient: &ConvGradient,
        region: Region,
        to: &mut [f32],
        [row_step, pixel_step]: [usize; 2],
    ) -> [f32; PANEL] {
        let (output, [down, across], first) = (self.output(), self.pool_size(), self.first_output(&region));
        let (Region { rows, channels, .. }, conv, gradient) = (region, *self, *gradient);
        let mut sums = [0.0; PANEL];
        isa.run(
            #[inline(always)]
            || {
                for row in 0..rows.len() / down {
                    each_block(
                        channels.len(),
                        #[inline(always)]
                        |channel, len| {
                            let mut sum = load(&sums, channel, len);
                            for column in 0..output.width {
                                let from = first + row * output.row() + column * output.channels + channel;
                                let value = gradient.values(&conv, from, len);
                                sum = lanes(|i| sum[i] + value[i]);
                                let corner = row * down * row_step + column * across * pixel_step + channel;
                                if conv.pool.is_none() {
                                    store(to, corner, len, value);
                                    continue;
                                }
                                let winner = gradient.winners(from, len);
                                for i in 0..down {
                                    for j in 0..across {
                                        let position = (i * across + j) as u32;
                                        let won =
                                            lanes(
                                                |lane| {
                                                    if winner[lane] == position { value[lane] } else { 0.0 }
                                                },
                                            );
                                        store(to, corner + i * row_step + j * pixel_step, len, won);
                                    }
                                }
                            }
                            store(&mut sums, channel, len, sum);
                        },
                    );
                }
            },
        );
        sums
    }
}
