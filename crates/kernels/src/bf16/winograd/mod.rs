//! 3×3 convolution by Winograd's F(2×2, 3×3): 16 products for a tile of 2×2 outputs, in place of 36.
//!
//! The transforms run in `f32`, and their results are rounded to be multiplied. That doubles the error of a sum.
//! The larger tiles of [`Conv`](crate::Conv) would leave few of bf16's eight bits.

mod forward;
mod transforms;
mod weight_gradient;
mod weights;

use self::transforms::{Channels, ZERO};
use crate::block::{BLOCK, Block};
use crate::convert::Converter;
use crate::narrow::Unit;
use crate::separable::both_axes;
use crate::{Conv, Image};

/// Outputs along a tile's side.
const SIDE: usize = 2;
/// Points along a transformed tile's side, and in all of it.
const POINTS: usize = 4;
const ALL_POINTS: usize = POINTS * POINTS;
/// With fewer channels, the transforms cost more than they save.
const MIN_CHANNELS: usize = 32;

/// A block of channels in bf16.
type Halves = Block<u16>;

/// A convolution with a window of 3×3 and a stride of 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Winograd {
    unit: Unit,
    input: Image,
    output: Image,
    padding: [usize; 2],
}

/// Where a tile's outputs start.
#[derive(Clone, Copy, Default)]
struct Tile {
    sample: usize,
    top: usize,
    left: usize,
}

impl Winograd {
    /// `None` unless there are a third fewer products, although the last tiles overhang the image. The batch has no say, so
    /// it cannot change a sample's result. AMX multiplies too fast for the transforms to pay.
    pub(super) fn new(unit: Unit, conv: &Conv) -> Option<Self> {
        let &Conv { input, features: output, window, .. } = conv;
        let winograd = Self { unit, input, output, padding: window.padding };
        let has_whole_blocks = |image: Image| image.channels.is_multiple_of(BLOCK);
        let fits = (window.size, window.stride) == ([3, 3], [1, 1])
            && window.padding.iter().all(|&padding| padding <= 2)
            && has_whole_blocks(input)
            && has_whole_blocks(output);
        let gains = !unit.has_tiles()
            && input.channels.min(output.channels) >= MIN_CHANNELS
            && 3 * winograd.tiles_per_sample() * ALL_POINTS <= 2 * output.height * output.width * conv.taps();
        (fits && gains).then_some(winograd)
    }

    /// The convolution that gives the input's gradient, with flipped weights.
    pub(super) fn flipped(self) -> Self {
        Self {
            input: self.output,
            output: self.input,
            padding: self.padding.map(|padding| 2 - padding),
            ..self
        }
    }

    pub(super) fn tiles_per_sample(&self) -> usize {
        self.output.height.div_ceil(SIDE) * self.output.width.div_ceil(SIDE)
    }

    /// The tile with this number, which counts through the whole batch.
    #[inline(always)]
    fn tile(&self, index: usize) -> Tile {
        let per_sample = self.tiles_per_sample();
        let across = self.output.width.div_ceil(SIDE);
        let place = index % per_sample;
        Tile { sample: index / per_sample, top: place / across * SIDE, left: place % across * SIDE }
    }
}

/// Some channels of a batch of images, to be read in squares.
#[derive(Clone, Copy)]
struct Source<'a> {
    /// From the first of those channels on.
    values: &'a [Halves],
    image: Image,
    /// How far above and to the left of its tile a square starts.
    margin: [usize; 2],
    /// A pixel outside the image. It has as many channels as are read.
    zeros: &'a [Halves],
}

/// The pixels of a square.
struct Square<'a, const N: usize>([[&'a [Halves]; N]; N]);

impl<'a> Source<'a> {
    #[inline(always)]
    fn square<const N: usize>(&self, tile: Tile) -> Square<'a, N> {
        let Image { height, width, channels } = self.image;
        let mut pixels = [[self.zeros; N]; N];
        for i in 0..N {
            for j in 0..N {
                // A place before the image wraps round, and so lies beyond it too.
                let row = (tile.top + i).wrapping_sub(self.margin[0]);
                let column = (tile.left + j).wrapping_sub(self.margin[1]);
                if row < height && column < width {
                    let pixel = (tile.sample * height + row) * width + column;
                    pixels[i][j] = &self.values[pixel * (channels / BLOCK)..][..self.zeros.len()];
                }
            }
        }
        Square(pixels)
    }
}

impl<const N: usize> Square<'_, N> {
    /// Shows `put` the number and the value of each point, for one block of channels.
    #[inline(always)]
    fn transform(
        &self,
        converter: Converter,
        block: usize,
        map: impl Fn([Channels; N]) -> [Channels; POINTS],
        mut put: impl FnMut(usize, Block),
    ) {
        both_axes(
            ZERO,
            map,
            #[inline(always)]
            |i, j| Channels(converter.widen(self.0[i][j][block])),
            #[inline(always)]
            |i, j, value| put(i * POINTS + j, value.0),
        );
    }
}
