//! A frame in colour, at the size that points are tracked in.

use pulp::Simd;
use rayon::prelude::*;

use super::geometry::{Matrix, Xy};
use crate::frame::Frame;
use crate::lanes::{LANES, with_lanes};

pub(super) const SAMPLES: usize = LANES * LANES;

/// The pixels between a patch's samples.
const SPACING: f32 = 1.5;

const ROWS_PER_TASK: usize = 32;

/// Red, green and blue, and 1 within the frame or 0 outside.
pub(super) type Pixel = [f32; 4];

/// 8×8 samples around a place: an array for each part of a [`Pixel`].
pub(super) type Patch = [[f32; SAMPLES]; 4];

/// How far a patch's row or column is from its centre, in pixels.
#[inline(always)]
pub(super) fn offset(line: usize) -> f32 {
    (line as f32 - 3.5) * SPACING
}

/// Slightly blurred, against noise and so that interpolation changes it little.
#[derive(Clone)]
pub(super) struct Picture {
    pub(super) height: usize,
    pub(super) width: usize,
    /// With a border of one pixel that is outside.
    pixels: Vec<Pixel>,
}

impl Picture {
    pub(super) fn new(frame: &Frame<'_>, halvings: u32) -> Self {
        let [height, width] = frame.size(halvings);
        let stride = width + 2;
        let mut sharp = vec![[0.0; 4]; stride * height];
        sharp.par_chunks_mut(stride).enumerate().with_min_len(ROWS_PER_TASK).for_each(|(y, row)| {
            frame.shrink_row(halvings, y, &mut row[1..=width], |[red, green, blue]| [red, green, blue, 1.0]);
            row[0] = row[1];
            row[width + 1] = row[width];
        });
        let mut pixels = vec![[0.0; 4]; stride * (height + 2)];
        pixels.par_chunks_mut(stride).enumerate().with_min_len(ROWS_PER_TASK).for_each(|(y, row)| {
            let rows = [2, 1, 0].map(|up| &sharp[y.saturating_sub(up).min(height - 1) * stride..][..stride]);
            with_lanes!(blur(rows.map(<[_]>::as_flattened), row[1..=width].as_flattened_mut()));
            row[0] = row[1];
            row[width + 1] = row[width];
            let step = if y == 0 || y == height + 1 { 1 } else { width + 1 };
            row.iter_mut().step_by(step).for_each(|pixel| pixel[3] = 0.0);
        });
        Self { height, width, pixels }
    }

    pub(super) fn holds(&self, place: Xy) -> bool {
        place.x >= -0.5
            && place.y >= -0.5
            && place.x <= self.width as f32 - 0.5
            && place.y <= self.height as f32 - 0.5
    }

    pub(super) fn row(&self, y: usize) -> &[Pixel] {
        &self.pixels[(y + 1) * (self.width + 2) + 1..][..self.width]
    }

    pub(super) fn at(&self, place: Xy) -> Pixel {
        let (column, across) = locate(place.x, self.width);
        let (row, down) = locate(place.y, self.height);
        self.interpolate(row as usize * (self.width + 2) + column as usize, across, down)
    }

    /// The patch around `centre`, whose axes `linear` turns and stretches. Colours are divided by the `gain`.
    pub(super) fn patch(&self, centre: Xy, linear: Matrix, gain: f32) -> Patch {
        with_lanes!(sample(self, centre, linear, gain))
    }

    #[inline(always)]
    fn interpolate(&self, index: usize, across: f32, down: f32) -> Pixel {
        let above = &self.pixels[index..index + 2];
        let below = &self.pixels[index + self.width + 2..][..2];
        mix(mix(above[0], below[0], down), mix(above[1], below[1], down), across)
    }
}

#[inline(always)]
fn mix(from: Pixel, to: Pixel, share: f32) -> Pixel {
    let part = |index: usize| from[index] + (to[index] - from[index]) * share;
    [part(0), part(1), part(2), part(3)]
}

/// The pixel before a coordinate, counting the border, and how far the coordinate is from it.
#[inline(always)]
fn locate(at: f32, side: usize) -> (u32, f32) {
    /// Adding this rounds to a whole number, which is then the sum's low bits. A cast would not be vectorized.
    const ROUND: f32 = (3 << 22) as f32;
    let most = side as i32 as f32 + 0.98;
    // Not `clamp`, which would pass a NaN on.
    let at = if at > -0.98 { at + 1.0 } else { 0.02 };
    let at = if at < most { at } else { most };
    let rounded = at - 0.5 + ROUND;
    (rounded.to_bits() - ROUND.to_bits(), at - (rounded - ROUND))
}

#[inline(always)]
fn sample(_: impl Simd, picture: &Picture, centre: Xy, linear: Matrix, gain: f32) -> Patch {
    let offsets: [f32; LANES] = std::array::from_fn(offset);
    let mut indices = [0; SAMPLES];
    let mut across = [0.0; SAMPLES];
    let mut down = [0.0; SAMPLES];
    for (row, &dy) in offsets.iter().enumerate() {
        for (column, &dx) in offsets.iter().enumerate() {
            let sample = row * LANES + column;
            let x = locate(centre.x + linear.0.y * dy + linear.0.x * dx, picture.width);
            let y = locate(centre.y + linear.1.y * dy + linear.1.x * dx, picture.height);
            indices[sample] = y.0.wrapping_mul(picture.width as u32 + 2).wrapping_add(x.0);
            across[sample] = x.1;
            down[sample] = y.1;
        }
    }
    let mut pixels = [[0.0; 4]; SAMPLES];
    for (sample, pixel) in pixels.iter_mut().enumerate() {
        *pixel = picture.interpolate(indices[sample] as usize, across[sample], down[sample]);
    }
    let scale = gain.recip();
    let mut patch = [[0.0; SAMPLES]; 4];
    for (sample, pixel) in pixels.iter().enumerate() {
        patch[0][sample] = pixel[0] * scale;
        patch[1][sample] = pixel[1] * scale;
        patch[2][sample] = pixel[2] * scale;
        patch[3][sample] = pixel[3];
    }
    patch
}

/// Filters with 1, 2, 1 both ways.
#[inline(always)]
fn blur(_: impl Simd, [above, middle, below]: [&[f32]; 3], row: &mut [f32]) {
    let sums: Vec<f32> = above.iter().zip(middle).zip(below).map(|((a, b), c)| a + 2.0 * b + c).collect();
    for (((value, left), own), right) in row.iter_mut().zip(&sums).zip(&sums[4..]).zip(&sums[8..]) {
        *value = (left + 2.0 * own + right) / 16.0;
    }
}

/// How unlike two colours are: the sum of their channels' distances.
pub(super) fn contrast(a: Pixel, b: Pixel) -> f32 {
    (a[0] - b[0]).abs() + (a[1] - b[1]).abs() + (a[2] - b[2]).abs()
}
