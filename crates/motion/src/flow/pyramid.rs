//! A frame's brightness at ever smaller sizes.

use pulp::Simd;
use rayon::prelude::*;

use crate::frame::Frame;
use crate::lanes::{LANES, Lanes, with_lanes};

/// A plane's edges are repeated so far, so that a patch may hang over them.
pub(super) const MARGIN: usize = 12;

const ROWS_PER_TASK: usize = 32;

/// Halving stops before a side is shorter than this, or the longer side shorter than twice this.
const MIN_SIDE: usize = 10;

/// Brightness from 0 to 255.
pub(super) struct Plane {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) stride: usize,
    pub(super) values: Vec<f32>,
}

/// The largest plane first.
pub(crate) struct Pyramid(pub(super) Vec<Plane>);

impl Pyramid {
    /// Starts at the frame's size after so many `halvings`.
    pub(crate) fn new(frame: &Frame<'_>, halvings: u32) -> Self {
        let first =
            Plane::from_rows(frame.size(halvings), |y, row| with_lanes!(brightness(frame, halvings, y, row)));
        let smaller = |plane: &Plane| {
            let size @ [height, width] = [plane.height / 2, plane.width / 2];
            let is_useful = height.min(width) >= MIN_SIDE && height.max(width) >= 2 * MIN_SIDE;
            is_useful.then(|| Plane::from_rows(size, |y, row| with_lanes!(halve(plane, y, row))))
        };
        Self(std::iter::successors(Some(first), smaller).collect())
    }
}

#[inline(always)]
fn brightness(_: impl Simd, frame: &Frame<'_>, halvings: u32, y: usize, row: &mut [f32]) {
    frame.shrink_row(halvings, y, row, |[red, green, blue]| 0.299 * red + 0.587 * green + 0.114 * blue);
}

/// Filters with 1, 3, 3, 1 both ways, which aliases less than the mean of four.
#[inline(always)]
fn halve(_: impl Simd, plane: &Plane, y: usize, row: &mut [f32]) {
    let len = 2 * row.len() + 2;
    let [a, b, c, d] =
        [-1, 0, 1, 2].map(|down| &plane.values[plane.index(-1, 2 * y as isize + down)..][..len]);
    let mut sums = vec![0.0; len];
    for x in 0..len {
        sums[x] = a[x] + d[x] + 3.0 * (b[x] + c[x]);
    }
    let pairs = sums.as_chunks::<2>().0;
    for ((value, left), right) in row.iter_mut().zip(pairs).zip(&pairs[1..]) {
        *value = (left[0] + right[1] + 3.0 * (left[1] + right[0])) / 64.0;
    }
}

impl Plane {
    fn from_rows([height, width]: [usize; 2], fill: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let stride = width + 2 * MARGIN;
        let mut values = vec![0.0; stride * (height + 2 * MARGIN)];
        let rows = values[MARGIN * stride..][..height * stride].par_chunks_mut(stride);
        rows.enumerate().with_min_len(ROWS_PER_TASK).for_each(|(y, row)| {
            fill(y, &mut row[MARGIN..][..width]);
            let ends = [row[MARGIN], row[MARGIN + width - 1]];
            row[..MARGIN].fill(ends[0]);
            row[MARGIN + width..].fill(ends[1]);
        });
        let last = MARGIN + height - 1;
        for y in 0..MARGIN {
            values.copy_within(MARGIN * stride..(MARGIN + 1) * stride, y * stride);
            values.copy_within(last * stride..(last + 1) * stride, (last + 1 + y) * stride);
        }
        Self { height, width, stride, values }
    }

    /// Where a pixel is in `values`. It may be in the margin.
    #[inline(always)]
    pub(super) fn index(&self, x: isize, y: isize) -> usize {
        ((y + MARGIN as isize) * self.stride as isize + x + MARGIN as isize) as usize
    }

    /// Whether a place is within the frame.
    #[inline(always)]
    pub(super) fn holds(&self, x: f32, y: f32) -> bool {
        x >= -0.5 && y >= -0.5 && x <= self.width as f32 - 0.5 && y <= self.height as f32 - 0.5
    }

    /// The index of the pixel above and left of a place, and how far the place is from it. A place too far outside for
    /// a patch that starts there is moved in.
    #[inline(always)]
    pub(super) fn locate(&self, x: f32, y: f32) -> (usize, [f32; 2]) {
        let inside = |value: f32, side: usize| {
            let most = (side + 2 * MARGIN - LANES - 1) as i32 as f32;
            let value = value + MARGIN as f32;
            // Not `clamp`, which would pass a NaN on.
            let value = if value > 0.0 { value } else { 0.0 };
            let value = if value < most { value } else { most };
            (value as i32 as usize, value - value as i32 as f32)
        };
        let (column, across) = inside(x, self.width);
        let (row, down) = inside(y, self.height);
        (row * self.stride + column, [across, down])
    }

    /// The rows of the patch whose first pixel is at a place, interpolated.
    #[inline(always)]
    pub(super) fn patch<S: Simd>(&self, simd: S, x: f32, y: f32) -> [Lanes<S>; LANES] {
        let (at, [across, down]) = self.locate(x, y);
        let across = Lanes::splat(simd, across);
        let down = Lanes::splat(simd, down);
        let mut above = self.between(simd, at, across);
        let mut rows = [above; LANES];
        for (number, row) in rows.iter_mut().enumerate() {
            let below = self.between(simd, at + (number + 1) * self.stride, across);
            *row = above.towards(below, down);
            above = below;
        }
        rows
    }

    /// Eight values from `at` on, each so far towards its right neighbour.
    #[inline(always)]
    pub(super) fn between<S: Simd>(&self, simd: S, at: usize, across: Lanes<S>) -> Lanes<S> {
        let values = &self.values[at..at + LANES + 1];
        Lanes::load(simd, values, 0).towards(Lanes::load(simd, values, 1), across)
    }
}
