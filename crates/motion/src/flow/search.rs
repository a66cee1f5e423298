//! The inverse search: a shift for each patch of a grid, and from those a field.

use pulp::Simd;
use rayon::prelude::*;

use super::field::Field;
use super::patch::{CENTRE, Patch, mean};
use super::pyramid::Plane;
use crate::lanes::{LANES, Lanes, with_lanes};

/// Patches overlap by half.
const SPACING: usize = 4;

const GRID_ROWS_PER_TASK: usize = 8;
const ROWS_PER_TASK: usize = 32;

/// How far the smallest plane is searched in every direction.
const REACH: i32 = 5;

/// How far from a patch the coarser flow is sampled for other motions, in its own pixels.
const AROUND: usize = 6;

/// In the smallest plane, each pixel of distance adds this share to a cost.
const DISTANCE_COST: f32 = 0.1;

/// Nearer shifts are not worth a try: from a neighbour, and from the coarser flow.
const SAME_SHIFT: f32 = 0.3;
const SAME_COARSE_SHIFT: f32 = 2.0;

/// By how much a neighbour's shift must be better.
const ADVANTAGE: f32 = 0.03;

#[derive(Clone, Copy, Default)]
struct Fit {
    shift: [f32; 2],
    cost: f32,
}

pub(super) struct Grid<'a> {
    planes: [&'a Plane; 2],
    columns: usize,
    fits: Vec<Fit>,
}

/// One sweep over the grid, in which each patch tries its neighbours' shifts and then descends.
#[derive(Clone, Copy)]
struct Pass<'a> {
    number: usize,
    coarser: Option<&'a Field>,
    steps: usize,
}

impl<'a> Grid<'a> {
    /// `coarser` is the flow at half the size, if there is one.
    pub(super) fn search(
        planes: [&'a Plane; 2],
        coarser: Option<&Field>,
        passes: usize,
        steps: usize,
    ) -> Self {
        let count = |side: usize| side.saturating_sub(LANES).div_ceil(SPACING) + 1;
        let columns = count(planes[0].width);
        let mut grid =
            Self { planes, columns, fits: vec![Fit::default(); columns * count(planes[0].height)] };
        for number in 0..passes {
            let pass = Pass { number, coarser, steps };
            let mut fits = grid.fits.clone();
            let len = GRID_ROWS_PER_TASK * columns;
            let tasks = fits.par_chunks_mut(len).enumerate();
            tasks.for_each(|(task, fits)| with_lanes!(sweep(&grid, pass, task * len, fits)));
            grid.fits = fits;
        }
        grid
    }

    /// Each pixel gets the mean shift of the patches over it, weighted by how well each fits at that pixel.
    pub(super) fn spread(&self) -> Field {
        let Plane { height, width, .. } = *self.planes[0];
        let mut field = Field::zeros(height, width);
        let tasks = field.vectors.par_chunks_mut(ROWS_PER_TASK * width).enumerate();
        tasks.for_each(|(task, vectors)| with_lanes!(spread_rows(self, task * ROWS_PER_TASK, vectors)));
        field
    }
}

/// A patch, with the best of the shifts that it has tried.
struct Contest<'a, S: Simd> {
    patch: Patch<'a, S>,
    best: Fit,
}

impl<S: Simd> Contest<'_, S> {
    /// A shift must be better by a `margin`, so that noise does not move what has no texture.
    #[inline(always)]
    fn try_shift(&mut self, shift: [f32; 2], margin: f32) -> bool {
        let cost = self.patch.cost(shift);
        let is_better = cost + margin < self.best.cost;
        if is_better {
            self.best = Fit { shift, cost };
        }
        is_better
    }

    /// Tries a shift unless descending would lead there anyway.
    #[inline(always)]
    fn offer(&mut self, shift: [f32; 2]) -> bool {
        let distance = (shift[0] - self.best.shift[0]).abs() + (shift[1] - self.best.shift[1]).abs();
        distance > SAME_SHIFT && self.try_shift(shift, ADVANTAGE)
    }
}

/// Works on `fits`, which start at patch number `first`. Other tasks' patches are seen as the last pass left them.
#[inline(always)]
fn sweep<S: Simd>(simd: S, grid: &Grid<'_>, pass: Pass<'_>, first: usize, fits: &mut [Fit]) {
    let columns = grid.columns;
    let is_forward = pass.number.is_multiple_of(2);
    for turn in 0..fits.len() {
        let own = if is_forward { turn } else { fits.len() - 1 - turn };
        let column = own % columns;
        let x = column * SPACING;
        let y = (first + own) / columns * SPACING;
        let mut contest = Contest { patch: Patch::new(simd, grid.planes, x, y), best: fits[own] };
        let mut has_moved = pass.number == 0;
        if pass.number == 0 {
            start(&mut contest, pass.coarser, [x as f32 + CENTRE, y as f32 + CENTRE]);
        }
        let neighbours = match is_forward {
            true => [own.checked_sub(1).filter(|_| column > 0), own.checked_sub(columns)],
            false => [Some(own + 1).filter(|_| column + 1 < columns), Some(own + columns)],
        };
        for (side, neighbour) in neighbours.into_iter().enumerate() {
            let beyond = if is_forward { (first + own).wrapping_sub(columns) } else { first + own + columns };
            let elsewhere = grid.fits.get(beyond).filter(|_| side == 1 && pass.number > 0);
            if let Some(fit) = neighbour.and_then(|neighbour| fits.get(neighbour)).or(elsewhere) {
                has_moved |= contest.offer(fit.shift);
            }
        }
        if has_moved && contest.patch.stays_in_view(contest.best.shift) {
            let shift = contest.patch.descend(contest.best.shift, pass.steps);
            if contest.patch.stays_in_view(shift) {
                contest.try_shift(shift, 0.0);
            }
        }
        fits[own] = contest.best;
    }
}

/// Begins with the coarser flow at the patch's centre and around it, since that flow blurs the edges of objects.
#[inline(always)]
fn start<S: Simd>(contest: &mut Contest<'_, S>, coarser: Option<&Field>, [x, y]: [f32; 2]) {
    let Some(coarser) = coarser else {
        contest.best = Fit { shift: [0.0; 2], cost: contest.patch.cost([0.0; 2]) };
        let mut least = contest.best.cost;
        for dy in -REACH..=REACH {
            for dx in -REACH..=REACH {
                let shift = [dx as f32, dy as f32];
                let cost = contest.patch.cost(shift);
                let handicapped = (cost + 1.0) * (1.0 + DISTANCE_COST * shift[0].hypot(shift[1])) - 1.0;
                if handicapped < least && contest.patch.stays_in_view(shift) {
                    least = handicapped;
                    contest.best = Fit { shift, cost };
                }
            }
        }
        return;
    };
    let [dx, dy] = coarser.at(x / 2.0 - 0.25, y / 2.0 - 0.25);
    let shift = [2.0 * dx, 2.0 * dy];
    contest.best = Fit { shift, cost: contest.patch.cost(shift) };
    let column = (x as usize / 2).min(coarser.width - 1);
    let row = (y as usize / 2).min(coarser.height - 1);
    for (column, row) in [
        (column.saturating_sub(AROUND), row),
        ((column + AROUND).min(coarser.width - 1), row),
        (column, row.saturating_sub(AROUND)),
        (column, (row + AROUND).min(coarser.height - 1)),
    ] {
        let [dx, dy] = coarser.vectors[row * coarser.width + column];
        if (2.0 * dx - shift[0]).abs() + (2.0 * dy - shift[1]).abs() > SAME_COARSE_SHIFT {
            contest.offer([2.0 * dx, 2.0 * dy]);
        }
    }
}

/// Fills `vectors`, which start at row `top`.
#[inline(always)]
fn spread_rows<S: Simd>(simd: S, grid: &Grid<'_>, top: usize, vectors: &mut [[f32; 2]]) {
    let width = grid.planes[0].width;
    let rows = top..top + vectors.len() / width;
    let stride = width + LANES;
    let mut sums = vec![0.0; 3 * stride * rows.len()];
    let (weights, sums) = sums.split_at_mut(stride * rows.len());
    let (across, down) = sums.split_at_mut(stride * rows.len());
    let one = Lanes::splat(simd, 1.0);
    for (row, fits) in grid.fits.chunks_exact(grid.columns).enumerate() {
        let y = row * SPACING;
        if y + LANES <= rows.start || y >= rows.end {
            continue;
        }
        // Even columns first: a load that overlaps half of the last store would have to wait for it.
        for column in (0..fits.len()).step_by(2).chain((1..fits.len()).step_by(2)) {
            let Fit { shift, cost } = fits[column];
            let patch = Patch::new(simd, grid.planes, column * SPACING, y);
            let differences =
                if patch.stays_in_view(shift) { patch.differences(shift) } else { [one; LANES] };
            let offset = mean(&differences) / 2.0;
            for (y, &difference) in (y..).zip(&differences) {
                if rows.contains(&y) {
                    let error = (difference - offset).abs() + (1.0 + 1.5 * cost);
                    let weight = one / (error * error);
                    let at = (y - top) * stride + column * SPACING;
                    weight.add_to(weights, at);
                    (weight * shift[0]).add_to(across, at);
                    (weight * shift[1]).add_to(down, at);
                }
            }
        }
    }
    for (y, row) in vectors.chunks_exact_mut(width).enumerate() {
        let sums = across[y * stride..].iter().zip(&down[y * stride..]).zip(&weights[y * stride..]);
        for (vector, ((across, down), weight)) in row.iter_mut().zip(sums) {
            *vector = [across / weight, down / weight];
        }
    }
}
