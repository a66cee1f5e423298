//! The weights' way to the points: through memory for many tiles, and in registers for few.

use pulp::Simd;

use super::transforms::{self, TAPS};
use super::{POINTS, Points};
use crate::ahead::prefetch;
use crate::simd::Lanes;

/// The sums of so many tiles at a row of points fit in 32 registers.
const FEW: usize = 4;

/// Some input channels' weights, as `[input channel, tap, width]`.
#[derive(Clone, Copy)]
pub(super) struct Taps<'a> {
    values: &'a [f32],
    width: usize,
}

/// Whether to use [`Taps::multiply`]. With so few tiles, storing a point would cost more than its products.
#[inline(always)]
pub(super) fn are_few<S: Simd>(tiles: usize) -> bool {
    tiles <= FEW && S::REGISTER_COUNT >= 32
}

impl<'a> Taps<'a> {
    #[inline(always)]
    pub(super) fn new(values: &'a [f32], width: usize) -> Self {
        Self { values, width }
    }

    /// A row of points for a register of output channels.
    ///
    /// # Safety
    /// `at` must be where such a register of a first tap lies.
    #[inline(always)]
    unsafe fn points<S: Simd>(self, simd: S, factors: [f32; 3], at: usize) -> [Lanes<S>; POINTS] {
        let mut row = [Lanes::zero(simd); 3];
        for (i, &factor) in factors.iter().enumerate() {
            if factor != 0.0 {
                for (j, sum) in row.iter_mut().enumerate() {
                    let from = self.values.as_ptr().wrapping_add(at + (3 * i + j) * self.width);
                    // SAFETY: the caller's promise.
                    *sum = sum.plus(factor, unsafe { Lanes::read(simd, from, S::F32_LANES) });
                }
            }
        }
        transforms::weight(row)
    }

    /// Writes the matrices of row number `row` of points, `step` apart.
    #[inline(always)]
    pub(super) fn transform<S: Simd>(self, simd: S, row: usize, to: &mut [f32], step: usize) {
        let width = self.width;
        let inputs = self.values.len() / (9 * self.width);
        let factors = TAPS[row];
        assert!(step.strict_mul(POINTS - 1).strict_add(inputs * width) <= to.len());
        for input in 0..inputs {
            for column in (0..width / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
                // SAFETY: the loops stay inside the taps, and the assertion covers the rest.
                unsafe {
                    let points = self.points(simd, factors, input * 9 * width + column);
                    for j in 0..POINTS {
                        points[j].write(to.as_mut_ptr().add(j * step + input * width + column), S::F32_LANES);
                    }
                }
            }
        }
    }

    /// Multiplies a few tiles by the points, with the same roundings as [`Taps::transform`] and a product. Unless these
    /// are the `first` channels, it adds to `sums`. It fetches the weights that come next.
    #[inline(always)]
    pub(super) fn multiply<S: Simd>(
        self,
        simd: S,
        tiles: usize,
        inputs: &Points,
        sums: &mut Points,
        first: bool,
    ) {
        let width = self.width;
        let depth = self.values.len() / (9 * self.width);
        assert!(tiles > 0 && (tiles - 1).strict_mul(inputs.width).strict_add(depth) <= inputs.step);
        // Missing tiles repeat the last.
        let offsets = [0, 1, 2, 3].map(|tile: usize| tile.min(tiles - 1) * inputs.width);
        let mut next = self.values.as_ptr_range().end;
        let half_step = 9 * S::F32_LANES / POINTS / 2;
        for column in (0..width / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
            for (row, factors) in TAPS.into_iter().enumerate() {
                let mut held = [[Lanes::zero(simd); FEW]; POINTS];
                let a = &inputs.values[row * POINTS * inputs.step..][..POINTS * inputs.step];
                for input in 0..depth {
                    // SAFETY: the loops stay inside the taps, and the assertion covers the rest.
                    unsafe {
                        let points = self.points(simd, factors, input * 9 * width + column);
                        for j in 0..POINTS {
                            let a = a.as_ptr().add(j * inputs.step + input);
                            for tile in 0..FEW {
                                held[j][tile] = held[j][tile].plus(*a.add(offsets[tile]), points[j]);
                            }
                        }
                    }
                    prefetch(next);
                    prefetch(next.wrapping_add(half_step));
                    next = next.wrapping_add(2 * half_step);
                }
                for tile in 0..FEW {
                    if tile < tiles {
                        let mut cell = sums.cell(simd, tile, column);
                        for j in 0..POINTS {
                            cell.set(
                                row,
                                j,
                                if first { held[j][tile] } else { held[j][tile] + cell.get(row, j) },
                            );
                        }
                    }
                }
            }
        }
    }
}
