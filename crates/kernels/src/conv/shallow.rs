//! A pooled convolution whose windows hold few values, as a first layer's do.
//!
//! Storing its features and reading them back would cost more than their products, so each four are pooled in registers.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::bands::Band;
use super::{Conv, Destination};
use crate::block::padded;
use crate::simd::Lanes;

/// The most values in a window. Deeper products gain from taller tiles, and from bf16.
const DEPTH: usize = 31;

impl Conv {
    pub(super) fn is_shallow(&self) -> bool {
        self.pool == Some([2, 2]) && self.depth() <= DEPTH
    }
}

/// Computes some channels of a band, with the roundings of a [`Product`](crate::product::Product).
pub(super) struct Shallow<'a> {
    pub conv: &'a Conv,
    /// The band's padded input.
    pub x: &'a [f32],
    pub band: Band,
    pub channels: Range<usize>,
    pub bias: &'a [f32],
    /// A padded row for each value of a window.
    pub weights: &'a [f32],
    pub to: &'a Destination<'a>,
}

impl WithSimd for Shallow<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for column in (0..self.channels.len()).step_by(2 * S::F32_LANES) {
            match self.channels.len() - column > S::F32_LANES {
                true => self.columns::<S, 2>(simd, column),
                false => self.columns::<S, 1>(simd, column),
            }
        }
    }
}

impl Shallow<'_> {
    /// Does `VECTORS` registers of channels, from `column` of the panel on.
    #[inline(always)]
    fn columns<S: Simd, const VECTORS: usize>(&self, simd: S, column: usize) {
        let Self { conv, band, channels, .. } = self;
        let output = conv.output();
        let [down, across] = conv.place_steps();
        let lanes = S::F32_LANES;
        let registers = |row: &[f32]| -> [Lanes<S>; VECTORS] {
            std::array::from_fn(|v| Lanes::new(simd, S::as_simd_f32s(&row[column..]).0[v]))
        };
        // Each value's offset in a window, and its weights.
        let mut terms = [(0, [Lanes::zero(simd); VECTORS]); DEPTH];
        let terms = &mut terms[..conv.depth()];
        for (k, (term, row)) in terms.iter_mut().zip(self.weights.chunks(padded(channels.len()))).enumerate()
        {
            *term = (k / conv.run() * conv.padded_row() + k % conv.run(), registers(row));
        }
        let bias = registers(self.bias);
        let corners = [0, across, down, down + across];
        let reach = down.strict_add(across).strict_add(terms[terms.len() - 1].0);
        let mut at = conv.first_output(band) + channels.start + column;
        for sample in 0..band.samples.len() {
            for row in 0..band.rows.len() / 2 {
                let x = &self.x[sample * conv.sample_step(band) + 2 * row * down..];
                for pixel in 0..output.width {
                    let x = x[2 * pixel * across..][..=reach].as_ptr();
                    let mut sums = [bias; 4];
                    for &(offset, weights) in &*terms {
                        for (sums, corner) in sums.iter_mut().zip(corners) {
                            // SAFETY: no corner and offset go past `reach`.
                            let value = unsafe { *x.add(corner).add(offset) };
                            for v in 0..VECTORS {
                                sums[v] = sums[v].plus(value, weights[v]);
                            }
                        }
                    }
                    for v in 0..VECTORS {
                        let square = [sums[0][v], sums[1][v], sums[2][v], sums[3][v]];
                        let len = lanes.min(channels.len() - column - v * lanes);
                        // SAFETY: each task has its own channels of its own band.
                        unsafe { self.to.write_pooled(simd, square, conv.relu, at + v * lanes, len) };
                    }
                    at += output.channels;
                }
            }
        }
    }
}
