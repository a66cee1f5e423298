use std::ops::Range;

use super::Conv;
use super::bands::Band;
use crate::Isa;
use crate::block::{Block, each_block, lanes, load, store};

/// The gradient of a [`Conv`]'s output, with what it takes to carry that back through pooling.
#[derive(Clone, Copy, Debug)]
pub struct ConvGradient<'a> {
    pub(super) dy: &'a [f32],
    argmax: &'a [u16],
}

impl<'a> ConvGradient<'a> {
    /// `argmax` is as [`Conv::forward`] left it. If that applied ReLU, `dy` has passed through
    /// [`relu_backward`](crate::relu_backward).
    pub fn new(dy: &'a [f32], argmax: &'a [u16]) -> Self {
        Self { dy, argmax }
    }

    /// A block of the argmax, as wide as the values that it chooses between.
    #[inline(always)]
    pub(super) fn argmax(&self, at: usize, len: usize) -> Block<u32> {
        let argmax = load(self.argmax, at, len);
        lanes(|i| argmax[i].into())
    }

    /// The number of samples, given the length of the input.
    pub(super) fn batch(&self, conv: &Conv, inputs: usize) -> usize {
        assert!(conv.pool.is_none() || self.argmax.len() == self.dy.len(), "each output needs a winner");
        conv.input.batch(inputs, conv.output(), self.dy.len())
    }
}

impl Conv {
    /// Writes the gradient of some channels of a band's features, before pooling, to rows and pixels of `to` that lie
    /// `steps` apart.
    pub(super) fn expand(
        &self,
        isa: Isa,
        gradient: &ConvGradient,
        band: &Band,
        channels: Range<usize>,
        to: &mut [f32],
        [row_step, pixel_step]: [usize; 2],
    ) {
        let output = self.output();
        let [down, across] = self.pool_size();
        let pooled = self.pool.is_some();
        let first = self.first_output(band) + channels.start;
        let rows = band.samples.len() * band.rows.len() / down;
        let gradient = *gradient;
        isa.run(
            #[inline(always)]
            move || {
                for row in 0..rows {
                    for column in 0..output.width {
                        let from = first + row * output.row() + column * output.channels;
                        let corner = row * down * row_step + column * across * pixel_step;
                        each_block(
                            channels.len(),
                            #[inline(always)]
                            |channel, len| {
                                let value = load(gradient.dy, from + channel, len);
                                if !pooled {
                                    return store(to, corner + channel, len, value);
                                }
                                let winner = gradient.argmax(from + channel, len);
                                for i in 0..down {
                                    for j in 0..across {
                                        let position = (i * across + j) as u32;
                                        let won =
                                            lanes(
                                                |lane| {
                                                    if winner[lane] == position { value[lane] } else { 0.0 }
                                                },
                                            );
                                        store(to, corner + channel + i * row_step + j * pixel_step, len, won);
                                    }
                                }
                            },
                        );
                    }
                }
            },
        );
    }
}
