//! One patch of 8×8 pixels, and where it fits in the other frame.

use pulp::Simd;

use super::pyramid::Plane;
use crate::lanes::{LANES, Lanes};

const PIXELS: f32 = (LANES * LANES) as f32;

/// From a patch's first pixel to its centre.
pub(super) const CENTRE: f32 = (LANES - 1) as f32 / 2.0;

/// Out of view, a patch costs this share of what it would against a plain surface.
const OUT_OF_VIEW: f32 = 0.75;

/// A change of the mean counts little: it is mostly one of light.
const MEAN_COST: f32 = 0.1;

/// The squared slope that noise has. Steps are short where the texture is no stronger.
const DAMPING: f32 = 1.0;

/// A step of fewer pixels is the last.
const SETTLED: f32 = 0.08;

pub(super) struct Patch<'a, S: Simd> {
    simd: S,
    first: &'a Plane,
    second: &'a Plane,
    /// The index of its first pixel.
    at: usize,
    corner: [f32; 2],
    /// Within the frame, even if that is smaller than a patch.
    centre: [f32; 2],
    rows: [Lanes<S>; LANES],
}

impl<'a, S: Simd> Patch<'a, S> {
    #[inline(always)]
    pub(super) fn new(simd: S, [first, second]: [&'a Plane; 2], x: usize, y: usize) -> Self {
        let at = first.index(x as isize, y as isize);
        let mut rows = [Lanes::splat(simd, 0.0); LANES];
        for (number, row) in rows.iter_mut().enumerate() {
            *row = Lanes::load(simd, &first.values, at + number * first.stride);
        }
        let corner = [x as i32 as f32, y as i32 as f32];
        let middle = |side: usize| (side.min(LANES) - 1) as i32 as f32 / 2.0;
        let centre = [corner[0] + middle(first.width), corner[1] + middle(first.height)];
        Self { simd, first, second, at, corner, centre, rows }
    }

    #[inline(always)]
    pub(super) fn stays_in_view(&self, [dx, dy]: [f32; 2]) -> bool {
        self.second.holds(self.centre[0] + dx, self.centre[1] + dy)
    }

    /// The second frame's pixels less the patch's own.
    #[inline(always)]
    pub(super) fn differences(&self, [dx, dy]: [f32; 2]) -> [Lanes<S>; LANES] {
        let mut rows = self.second.patch(self.simd, self.corner[0] + dx, self.corner[1] + dy);
        for (row, &own) in rows.iter_mut().zip(&self.rows) {
            *row = *row - own;
        }
        rows
    }

    /// How badly the patch fits at a `shift`, in levels of brightness. Out of view it counts as a middling fit.
    #[inline(always)]
    pub(super) fn cost(&self, shift: [f32; 2]) -> f32 {
        if !self.stays_in_view(shift) {
            return OUT_OF_VIEW * spread(self.simd, &self.rows).0 + 0.5;
        }
        let (spread, mean) = spread(self.simd, &self.differences(shift));
        spread + MEAN_COST * mean.abs()
    }

    /// Improves a `shift` by inverse compositional Gauss-Newton steps, which ignore a change of the mean.
    #[inline(always)]
    pub(super) fn descend(&self, mut shift: [f32; 2], steps: usize) -> [f32; 2] {
        let zero = Lanes::splat(self.simd, 0.0);
        let Plane { values, stride, .. } = self.first;
        let mut across = [zero; LANES];
        let mut down = [zero; LANES];
        for number in 0..LANES {
            let at = self.at + number * stride;
            across[number] =
                (Lanes::load(self.simd, values, at + 1) - Lanes::load(self.simd, values, at - 1)) * 0.5;
            down[number] = (Lanes::load(self.simd, values, at + stride)
                - Lanes::load(self.simd, values, at - stride))
                * 0.5;
        }
        centre(self.simd, &mut across);
        centre(self.simd, &mut down);
        let xx = dot(&across, &across) + DAMPING * PIXELS;
        let xy = dot(&across, &down);
        let yy = dot(&down, &down) + DAMPING * PIXELS;
        let scale = (xx * yy - xy * xy).recip();
        for _ in 0..steps {
            let differences = self.differences(shift);
            let x = dot(&across, &differences);
            let y = dot(&down, &differences);
            let step = [(yy * x - xy * y) * scale, (xx * y - xy * x) * scale];
            shift = [shift[0] - step[0], shift[1] - step[1]];
            if step[0].abs() + step[1].abs() < SETTLED {
                break;
            }
        }
        shift
    }
}

#[inline(always)]
pub(super) fn mean<S: Simd>(rows: &[Lanes<S>; LANES]) -> f32 {
    let [a, b, c, d, e, f, g, h] = *rows;
    (((a + b) + (c + d)) + ((e + f) + (g + h))).sum() / PIXELS
}

#[inline(always)]
fn centre<S: Simd>(simd: S, rows: &mut [Lanes<S>; LANES]) -> f32 {
    let mean = mean(rows);
    for row in rows {
        *row = *row - Lanes::splat(simd, mean);
    }
    mean
}

/// The mean distance from the mean, and the mean.
#[inline(always)]
fn spread<S: Simd>(simd: S, rows: &[Lanes<S>; LANES]) -> (f32, f32) {
    let mut rows = *rows;
    let middle = centre(simd, &mut rows);
    for row in &mut rows {
        *row = row.abs();
    }
    (mean(&rows), middle)
}

#[inline(always)]
fn dot<S: Simd>(a: &[Lanes<S>; LANES], b: &[Lanes<S>; LANES]) -> f32 {
    let mut sum = a[0] * b[0];
    for number in 1..LANES {
        sum = sum + a[number] * b[number];
    }
    sum.sum()
}
