use std::ops::Range;

use super::Conv;
use crate::Isa;
use crate::block::{each_block, lanes, load, store};
use crate::elementwise::relu_gradient;
use crate::product::PANEL;

/// The gradient of a [`Conv`]'s output, with what it takes to carry that back through ReLU and pooling.
#[derive(Clone, Copy, Debug)]
pub struct ConvGradient<'a> {
    dy: &'a [f32],
    y: &'a [f32],
    winners: &'a [u16],
}

impl<'a> ConvGradient<'a> {
    /// `y` and `winners` are as [`Conv::forward`] left them, and `dy` is the gradient of `y`.
    pub fn new(dy: &'a [f32], y: &'a [f32], winners: &'a [u16]) -> Self {
        assert_eq!(dy.len(), y.len(), "each output needs a gradient");
        Self { dy, y, winners }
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
    /// Writes the gradient of a region of the features, before ReLU and pooling, to rows and pixels of `to` that
    /// lie `steps` apart. Returns its sum for each channel.
    pub(super) fn expand(
        &self,
        isa: Isa,
        gradient: &ConvGradient,
        Region { sample, rows, channels }: Region,
        to: &mut [f32],
        [row_step, pixel_step]: [usize; 2],
    ) -> [f32; PANEL] {
        let (output, [down, across], ConvGradient { dy, y, winners }) =
            (self.output(), self.pool_size(), *gradient);
        let (relu, pooled) = (self.relu, self.pool.is_some());
        let first = sample * output.size() + rows.start / down * output.row() + channels.start;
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
                                let mut value = load(dy, from, len);
                                if relu {
                                    let y = load(y, from, len);
                                    value = lanes(|i| relu_gradient(value[i], y[i]));
                                }
                                sum = lanes(|i| sum[i] + value[i]);
                                let corner = row * down * row_step + column * across * pixel_step + channel;
                                if !pooled {
                                    store(to, corner, len, value);
                                    continue;
                                }
                                let winner = load(winners, from, len);
                                for i in 0..down {
                                    for j in 0..across {
                                        let position = (i * across + j) as u16;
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
