//! 3×3 convolution by Winograd's F(4×4, 3×3) (Lavin and Gray, arXiv 1509.09308): 36 products for a tile of 4×4
//! outputs, in place of 144.
//!
//! Tiles of the input and the weights are each transformed to 6×6 points. At each point the channels mix in an ordinary
//! [`Product`](crate::product::Product), and the results are transformed back. A task does all of that for its own
//! tiles and channels, in its own L2 cache. Transformed weights are four times as large as the weights, so making them
//! again is cheaper than fetching them from memory.

mod forward;
mod transforms;
mod weight_gradient;
mod weights;

use std::ops::Range;

use pulp::Simd;

use super::Conv;
use crate::Image;
use crate::block::{BLOCK, padded};
use crate::separable::both_axes;
use crate::simd::Lanes;

/// Outputs along a tile's side.
const SIDE: usize = 4;
/// Points along a transformed tile's side.
const POINTS: usize = 6;

/// Where a tile's outputs start.
#[derive(Clone, Copy)]
struct Tile {
    sample: usize,
    top: usize,
    left: usize,
}

impl Conv {
    /// Whether it uses Winograd's method: there must be channels enough to pay for the transforms, and a third fewer products
    /// although the last tiles overhang the image. The batch has no say, so it cannot change a sample's result.
    ///
    /// Convolutions with weights of one shape can share a [`PackedConv`](crate::PackedConv) if they agree in this.
    pub fn is_winograd(&self) -> bool {
        let window = self.window;
        let features = self.features;
        (window.size, window.stride) == ([3, 3], [1, 1])
            && window.padding.iter().all(|&padding| padding <= 2)
            && self.pool.is_none_or(|size| size == [2, 2])
            && self.input.channels.min(features.channels) >= BLOCK
            && 3 * self.tiles_per_sample() * POINTS * POINTS
                <= 2 * features.height * features.width * self.taps()
    }

    fn tiles_per_sample(&self) -> usize {
        self.features.height.div_ceil(SIDE) * self.features.width.div_ceil(SIDE)
    }

    #[inline(always)]
    fn tile(&self, index: usize) -> Tile {
        let down = self.features.height.div_ceil(SIDE);
        let across = self.features.width.div_ceil(SIDE);
        Tile { sample: index / across / down, top: index / across % down * SIDE, left: index % across * SIDE }
    }
}

/// Transformed tiles: for each of the 36 points, a matrix with a row for each tile and a column for each channel.
struct Points<'a> {
    values: &'a mut [f32],
    /// From one row to the next.
    width: usize,
    /// From one matrix to the next.
    step: usize,
}

impl<'a> Points<'a> {
    /// An odd number of cache lines, so that a tile's points fall into different sets of the cache.
    fn step(rows: usize, columns: usize) -> usize {
        rows.strict_mul(padded(columns)) | BLOCK
    }

    fn len(rows: usize, columns: usize) -> usize {
        Self::step(rows, columns).strict_mul(POINTS * POINTS)
    }

    fn new(scratch: &'a mut [f32], rows: usize, columns: usize) -> Self {
        let values = &mut scratch[..Self::len(rows, columns)];
        Self { values, width: padded(columns), step: Self::step(rows, columns) }
    }

    /// The matrices from that of `point` on.
    fn from(&mut self, point: usize) -> &mut [f32] {
        &mut self.values[point * self.step..]
    }

    /// A register's place in each matrix.
    #[inline(always)]
    fn cell<S: Simd>(&mut self, simd: S, row: usize, column: usize) -> Cell<'_, S> {
        let at = row.strict_mul(self.width).strict_add(column);
        assert!(at.strict_add(S::F32_LANES) <= self.step);
        Cell { simd, values: &mut self.values[at..], step: self.step }
    }

    /// Fills the matrices from squares of `N`×`N` pixels of `images`, which start `margin` above and to the left of
    /// each of `tiles`. Pixels outside an image are zero.
    #[inline(always)]
    fn transform<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        (images, image, margin): (&[f32], Image, [usize; 2]),
        tiles: impl Iterator<Item = Tile>,
        channels: Range<usize>,
        map: impl Fn([Lanes<S>; N]) -> [Lanes<S>; POINTS] + Copy,
    ) {
        assert!(channels.end <= image.channels);
        for (row, tile) in tiles.enumerate() {
            let x = &images[tile.sample * image.size()..][..image.size()];
            let top = tile.top.wrapping_sub(margin[0]);
            let left = tile.left.wrapping_sub(margin[1]);
            for channel in channels.clone().step_by(S::F32_LANES) {
                let mut cell = self.cell(simd, row, channel - channels.start);
                both_axes(
                    Lanes::zero(simd),
                    map,
                    #[inline(always)]
                    |i, j| match (top.wrapping_add(i), left.wrapping_add(j)) {
                        // SAFETY: the pixel lies in the image, and has these channels.
                        (i, j) if i < image.height && j < image.width => unsafe {
                            let from = x.as_ptr().add(i * image.row() + j * image.channels + channel);
                            Lanes::read(simd, from, channels.end - channel)
                        },
                        _ => Lanes::zero(simd),
                    },
                    #[inline(always)]
                    |i, j, value| cell.set(i, j, value),
                );
            }
        }
    }
}

/// One register of each matrix of [`Points`].
struct Cell<'a, S> {
    simd: S,
    values: &'a mut [f32],
    step: usize,
}

impl<S: Simd> Cell<'_, S> {
    #[inline(always)]
    fn offset(&self, i: usize, j: usize) -> usize {
        assert!(i < POINTS && j < POINTS);
        (i * POINTS + j) * self.step
    }

    #[inline(always)]
    fn get(&self, i: usize, j: usize) -> Lanes<S> {
        // SAFETY: `Points::cell` checked that a register fits in each matrix.
        unsafe { Lanes::read(self.simd, self.values.as_ptr().add(self.offset(i, j)), S::F32_LANES) }
    }

    #[inline(always)]
    fn set(&mut self, i: usize, j: usize, value: Lanes<S>) {
        // SAFETY: as for `get`.
        unsafe { value.write(self.values.as_mut_ptr().add(self.offset(i, j)), S::F32_LANES) }
    }
}
