//! Variational refinement: the flow that best keeps brightness and its gradient, and is smooth except at edges.
//!
//! Each band of rows is solved by itself, with a few more rows on either side, so that it stays in one core's cache.

use pulp::Simd;
use rayon::prelude::*;

use super::field::Field;
use super::pyramid::Plane;
use crate::lanes::{LANES, Lanes, with_lanes};

const ROWS_PER_TASK: usize = 48;
const OVERLAP: usize = 4;

/// Of the constraint on brightness, and of the two on its gradient.
const STRENGTHS: [f32; 3] = [1.0, 2.0, 2.0];

/// The strength of smoothness, which halves at an edge of `1 / EDGE` levels a pixel.
const SMOOTHNESS: f32 = 8.0;
const EDGE: f32 = 0.05;

/// A second difference overstates the slope of a central difference.
const CURVATURE: f32 = 0.6;

/// Constraints fade where the squared slope is less than this.
const NOISE: f32 = 4.0;

/// Penalties grow linearly beyond so many pixels, and with the square below.
const SMALL_JUMP: f32 = 0.1;
const SMALL_ERROR: f32 = 0.05;

/// How far a sweep overshoots.
const RELAXATION: f32 = 1.85;

/// How often the robust weights are renewed, and how many red-black sweeps follow each time.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub(super) rounds: usize,
    pub(super) sweeps: usize,
}

pub(super) fn refine(planes: [&Plane; 2], field: &Field, effort: Effort) -> Field {
    let width = field.width;
    // An even number of bands shares out better.
    let bands = if field.height < ROWS_PER_TASK { 1 } else { field.height.div_ceil(2 * ROWS_PER_TASK) * 2 };
    let rows = field.height.div_ceil(bands);
    let mut refined = Field::zeros(field.height, width);
    refined.vectors.par_chunks_mut(rows * width).enumerate().for_each(|(task, vectors)| {
        SCRATCH.with_borrow_mut(|scratch| {
            with_lanes!(refine_band(planes, field, effort, task * rows, vectors, scratch))
        });
    });
    refined
}

thread_local! {
    /// A band's arrays. Fresh memory for each would cost as much as the arithmetic.
    static SCRATCH: std::cell::RefCell<Vec<f32>> = const { std::cell::RefCell::new(Vec::new()) };
}

const ARRAYS: usize = 19;

/// Arrays of one shape, with room before the first row and after the last.
struct Band<'a> {
    /// Odd, so that the colours of a chessboard alternate all the way through an array.
    stride: usize,
    /// Where the first row starts, and where the last one ends.
    start: usize,
    end: usize,
    flow: [&'a mut [f32]; 2],
    /// Each constraint is a x + b y + c = 0 for the flow x, y: the brightness's, and those of its gradient.
    constraints: [[&'a mut [f32]; 3]; 3],
    /// How freely the flow may change at a pixel, from the first frame's edges.
    stiffness: &'a mut [f32],
    /// The ties to the right and lower neighbours.
    ties: [&'a mut [f32]; 2],
    /// For each axis: the right-hand side, and one over the diagonal. Then the term that couples the axes.
    system: [&'a mut [f32]; 5],
}

#[inline(always)]
fn refine_band<S: Simd>(
    simd: S,
    planes: [&Plane; 2],
    field: &Field,
    effort: Effort,
    first_row: usize,
    vectors: &mut [[f32; 2]],
    scratch: &mut Vec<f32>,
) {
    let width = field.width;
    let top = first_row.saturating_sub(OVERLAP);
    let bottom = (first_row + vectors.len() / width + OVERLAP).min(field.height);
    let stride = (width.next_multiple_of(LANES) + 1) | 1;
    let start = (stride + 1).next_multiple_of(LANES);
    let end = start + (bottom - top) * stride;
    let len = end.next_multiple_of(LANES) + start + LANES;
    scratch.clear();
    scratch.resize(ARRAYS * len, 0.0);
    let mut arrays = scratch.chunks_exact_mut(len);
    let mut array = || arrays.next().expect("there are enough");
    let mut band = Band {
        stride,
        start,
        end,
        flow: [array(), array()],
        constraints: [[array(), array(), array()], [array(), array(), array()], [array(), array(), array()]],
        stiffness: array(),
        ties: [array(), array()],
        system: [array(), array(), array(), array(), array()],
    };
    band.warp(simd, planes, field, top);
    band.linearize(simd);
    for _ in 0..effort.rounds {
        band.tie(simd);
        band.weigh(simd);
        for colour in 0..2 * effort.sweeps {
            band.relax(simd, colour % 2);
        }
    }
    for (y, row) in (first_row - top..).zip(vectors.chunks_exact_mut(width)) {
        let at = start + y * stride;
        for (vector, (&x, &y)) in row.iter_mut().zip(band.flow[0][at..].iter().zip(&band.flow[1][at..])) {
            *vector = [x, y];
        }
    }
}

impl Band<'_> {
    /// Loads the flow. Leaves in `system` the mean and the difference of the first frame and the warped second, and
    /// where those can be trusted.
    #[inline(always)]
    fn warp<S: Simd>(&mut self, simd: S, [first, second]: [&Plane; 2], field: &Field, top: usize) {
        let width = field.width;
        let rows = (self.end - self.start) / self.stride;
        let [mean, difference, trust, ..] = &mut self.system;
        let [across, down] = &mut self.flow;
        for row in 0..rows {
            let y = top + row;
            let at = self.start + row * self.stride;
            let vectors = &field.vectors[y * width..][..width];
            for ((across, down), vector) in across[at..].iter_mut().zip(&mut down[at..]).zip(vectors) {
                [*across, *down] = *vector;
            }
            for x in (0..width).step_by(LANES) {
                let shift = [Lanes::load(simd, across, at + x), Lanes::load(simd, down, at + x)];
                let (warped, in_view) = sample(simd, second, [x, y], shift);
                let here = first.index(x as isize, y as isize);
                let own = Lanes::load(simd, &first.values, here);
                ((own + warped) * 0.5).store(mean, at + x);
                (warped - own).store(difference, at + x);
                in_view.store(trust, at + x);

                let dx = Lanes::load(simd, &first.values, here + 1) - own;
                let dy = Lanes::load(simd, &first.values, here + first.stride) - own;
                let edge = (dx.abs() + dy.abs()) * EDGE + 1.0;
                (Lanes::splat(simd, SMOOTHNESS) / edge).store(self.stiffness, at + x);
            }
            self.stiffness[at + width..at + self.stride].fill(0.0);
            // Derivatives reach one pixel each way.
            let ends = if row == 0 || row == rows - 1 { 0 } else { width - 1 };
            trust[at] = 0.0;
            trust[at + ends..at + self.stride].fill(0.0);
        }
    }

    /// Makes the constraints, each scaled so that its error is about a distance in pixels.
    #[inline(always)]
    fn linearize<S: Simd>(&mut self, simd: S) {
        let stride = self.stride;
        let [mean, difference, trust, ..] = &self.system;
        for at in (self.start..self.end).step_by(LANES) {
            let [centre, left, right, above, below] = cross(simd, mean, at, stride);
            let [change, change_left, change_right, change_above, change_below] =
                cross(simd, difference, at, stride);
            let xy = (Lanes::load(simd, mean, at + stride + 1) + Lanes::load(simd, mean, at - stride - 1)
                - Lanes::load(simd, mean, at + stride - 1)
                - Lanes::load(simd, mean, at - stride + 1))
                * 0.25;
            let terms = [
                [(right - left) * 0.5, (below - above) * 0.5, change],
                [(left + right - centre * 2.0) * CURVATURE, xy, (change_right - change_left) * 0.5],
                [xy, (above + below - centre * 2.0) * CURVATURE, (change_below - change_above) * 0.5],
            ];
            let x = Lanes::load(simd, self.flow[0], at);
            let y = Lanes::load(simd, self.flow[1], at);
            let trust = Lanes::load(simd, trust, at);
            for ([a, b, c], arrays) in terms.into_iter().zip(&mut self.constraints) {
                let scale = trust / (a * a + b * b + NOISE).sqrt();
                (a * scale).store(arrays[0], at);
                (b * scale).store(arrays[1], at);
                ((c - a * x - b * y) * scale).store(arrays[2], at);
            }
        }
    }

    /// Ties neighbours the less, the more their flow differs.
    #[inline(always)]
    fn tie<S: Simd>(&mut self, simd: S) {
        for (ties, step) in self.ties.iter_mut().zip([1, self.stride]) {
            for at in (self.start..self.end).step_by(LANES) {
                let dx = Lanes::load(simd, self.flow[0], at + step) - Lanes::load(simd, self.flow[0], at);
                let dy = Lanes::load(simd, self.flow[1], at + step) - Lanes::load(simd, self.flow[1], at);
                let own = Lanes::load(simd, self.stiffness, at);
                // Beyond the band the stiffness is 0, and so is the tie.
                let other = Lanes::load(simd, self.stiffness, at + step);
                (own.min(other * 1e6) / (dx.abs() + dy.abs() + SMALL_JUMP)).store(ties, at);
            }
        }
    }

    /// Sums the constraints, each the weaker the more it is broken, into a system of two equations for each pixel.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S) {
        let one = Lanes::splat(simd, 1.0);
        for at in (self.start..self.end).step_by(LANES) {
            let x = Lanes::load(simd, self.flow[0], at);
            let y = Lanes::load(simd, self.flow[1], at);
            let [left, right, above, below] = ties_at(simd, &self.ties, at, self.stride);
            // A pixel with no ties and no constraints stays as it is.
            let inertia = 1e-3;
            let mut xx = left + right + above + below + inertia;
            let mut yy = xx;
            let mut xy = Lanes::splat(simd, 0.0);
            let mut side_x = x * inertia;
            let mut side_y = y * inertia;
            for (arrays, strength) in self.constraints.iter().zip(STRENGTHS) {
                let a = Lanes::load(simd, arrays[0], at);
                let b = Lanes::load(simd, arrays[1], at);
                let c = Lanes::load(simd, arrays[2], at);
                let weight = Lanes::splat(simd, strength) / ((a * x + b * y + c).abs() + SMALL_ERROR);
                xx = xx + weight * a * a;
                xy = xy + weight * a * b;
                yy = yy + weight * b * b;
                side_x = side_x - weight * a * c;
                side_y = side_y - weight * b * c;
            }
            for (terms, array) in [side_x, one / xx, side_y, one / yy, xy].into_iter().zip(&mut self.system) {
                terms.store(array, at);
            }
        }
    }

    /// Successive over-relaxation of the pixels of one colour.
    #[inline(always)]
    fn relax<S: Simd>(&mut self, simd: S, colour: usize) {
        let stride = self.stride;
        let share = Lanes::load(simd, [[RELAXATION, 0.0]; LANES].as_flattened(), colour);
        let [across, down] = &mut self.flow;
        let [side_x, scale_x, side_y, scale_y, coupling] = &self.system;
        // Left neighbours are loaded before the store that overlaps them, which they would have to wait for.
        let mut lefts = [Lanes::load(simd, across, self.start - 1), Lanes::load(simd, down, self.start - 1)];
        for at in (self.start..self.end).step_by(LANES) {
            let ties = ties_at(simd, &self.ties, at, stride);
            let pull_x = pull(simd, across, at, stride, lefts[0], ties) + Lanes::load(simd, side_x, at);
            let pull_y = pull(simd, down, at, stride, lefts[1], ties) + Lanes::load(simd, side_y, at);
            let coupling = Lanes::load(simd, coupling, at);
            let x = Lanes::load(simd, across, at);
            let y = Lanes::load(simd, down, at);
            let x = x.towards((pull_x - coupling * y) * Lanes::load(simd, scale_x, at), share);
            let y = y.towards((pull_y - coupling * x) * Lanes::load(simd, scale_y, at), share);
            lefts = [Lanes::load(simd, across, at + LANES - 1), Lanes::load(simd, down, at + LANES - 1)];
            x.store(across, at);
            y.store(down, at);
        }
    }
}

/// Eight pixels of a row from `x`, `y` on, each read at its own shift; and 1 for each that is in view, or else 0.
#[inline(always)]
fn sample<S: Simd>(simd: S, plane: &Plane, [x, y]: [usize; 2], shift: [Lanes<S>; 2]) -> (Lanes<S>, Lanes<S>) {
    let x = x as i32 as f32;
    let y = y as i32 as f32;
    let dx = shift[0].to_array();
    let dy = shift[1].to_array();
    let whole = [dx[0].floor(), dy[0].floor()];
    let across = shift[0] - whole[0];
    let down = shift[1] - whole[1];
    let left = x + whole[0];
    let top = y + whole[1];
    // Mostly all eight have the same whole shift.
    if (across - 0.5).abs().max((down - 0.5).abs()).largest() <= 0.52
        && plane.holds(left, top)
        && plane.holds(left + LANES as f32, top + 1.0)
    {
        let at = plane.index(left as i32 as isize, top as i32 as isize);
        let warped =
            plane.between(simd, at, across).towards(plane.between(simd, at + plane.stride, across), down);
        return (warped, Lanes::splat(simd, 1.0));
    }
    let mut values = [0.0; LANES];
    let mut in_view = [0.0; LANES];
    for lane in 0..LANES {
        let x = x + lane as f32 + dx[lane];
        let y = y + dy[lane];
        let (at, [across, down]) = plane.locate(x, y);
        let above = &plane.values[at..at + 2];
        let below = &plane.values[at + plane.stride..][..2];
        let above = above[0] + (above[1] - above[0]) * across;
        let below = below[0] + (below[1] - below[0]) * across;
        values[lane] = above + (below - above) * down;
        in_view[lane] = u8::from(plane.holds(x, y)).into();
    }
    (Lanes::load(simd, &values, 0), Lanes::load(simd, &in_view, 0))
}

/// The values at `at`, and their left, right, upper and lower neighbours.
#[inline(always)]
fn cross<S: Simd>(simd: S, values: &[f32], at: usize, stride: usize) -> [Lanes<S>; 5] {
    [
        Lanes::load(simd, values, at),
        Lanes::load(simd, values, at - 1),
        Lanes::load(simd, values, at + 1),
        Lanes::load(simd, values, at - stride),
        Lanes::load(simd, values, at + stride),
    ]
}

/// The ties to the left, right, upper and lower neighbours.
#[inline(always)]
fn ties_at<S: Simd>(simd: S, [right, below]: &[&mut [f32]; 2], at: usize, stride: usize) -> [Lanes<S>; 4] {
    [
        Lanes::load(simd, right, at - 1),
        Lanes::load(simd, right, at),
        Lanes::load(simd, below, at - stride),
        Lanes::load(simd, below, at),
    ]
}

#[inline(always)]
fn pull<S: Simd>(
    simd: S,
    flow: &[f32],
    at: usize,
    stride: usize,
    left: Lanes<S>,
    ties: [Lanes<S>; 4],
) -> Lanes<S> {
    (ties[0] * left + ties[1] * Lanes::load(simd, flow, at + 1))
        + (ties[2] * Lanes::load(simd, flow, at - stride) + ties[3] * Lanes::load(simd, flow, at + stride))
}
