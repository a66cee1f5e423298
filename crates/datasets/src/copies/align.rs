//! Laying one picture over another, to see whether their details agree.

use super::look::{Look, Plane, SIDE};

/// The side at which an alignment starts, where a shift is fewer pixels.
const COARSE: usize = SIDE / 2;
const COARSE_STEPS: usize = 3;
const FINE_STEPS: usize = 2;
/// Pictures whose edges differ more than this at the coarse size are not looked at further.
const COARSE_LIMIT: f32 = 0.12;
/// The most that any part of a [`Motion`] may be.
const MAX_MOTION: f32 = 0.3;
/// Where the squared slopes of both pictures add up to less than this, they count as flat.
const FLAT: f32 = 32.0;

/// How two pictures differ once they are aligned. Each measure is 0 for equal pictures, and about 1 for unrelated ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Misfit {
    /// Of their slopes, of which the steepest count most. Noise changes it little, and neither does the inside of a
    /// shape.
    pub(super) edges: f32,
    /// Of their slopes, with each place that is not flat counting the same. It tells two things of one shape apart.
    pub(super) texture: f32,
    /// The largest part of the motion that aligned them.
    pub(super) motion: f32,
}

/// `None` if they are far from any alignment.
pub(super) fn misfit(one: &Look, other: &Look) -> Option<Misfit> {
    let fixed = one.plane();
    let moving = other.plane();
    let coarse = [&fixed, &moving].map(halved);
    let rough = Motion::default().fitted(&coarse[0], &coarse[1], COARSE_STEPS)?;
    if rough.misfit(&coarse[0], &coarse[1]).edges > COARSE_LIMIT {
        return None;
    }
    Some(rough.fitted(&fixed, &moving, FINE_STEPS)?.misfit(&fixed, &moving))
}

fn halved(plane: &Plane<SIDE>) -> Plane<COARSE> {
    let pair = |y: usize, x: usize| plane[y][2 * x] + plane[y][2 * x + 1];
    std::array::from_fn(|y| std::array::from_fn(|x| (pair(2 * y, x) + pair(2 * y + 1, x)) / 4.0))
}

/// Across and down, over two pixels.
fn slopes<const N: usize>(plane: &Plane<N>, y: usize, x: usize) -> [f32; 2] {
    [plane[y][x + 1] - plane[y][x - 1], plane[y + 1][x] - plane[y - 1][x]]
}

/// A shift to the right and one down, in halves of the side; a zoom; and a turn, in radians.
#[derive(Clone, Copy, Default)]
struct Motion([f32; 4]);

/// The unknowns of a step: those of a [`Motion`], and a gain and an offset of the brightness.
const UNKNOWNS: usize = 6;

impl Motion {
    /// `plane` under this motion, with NaN where it shows nothing.
    fn apply<const N: usize>(self, plane: &Plane<N>) -> Plane<N> {
        if self.0 == [0.0; 4] {
            return *plane;
        }
        let [right, down, zoom, turn] = self.0;
        let half = N as f32 / 2.0;
        let centre = half - 0.5;
        let last = (N - 1) as f32;
        let mut moved = [[f32::NAN; N]; N];
        for (row, values) in moved.iter_mut().enumerate() {
            let v = row as f32 - centre;
            for (column, value) in values.iter_mut().enumerate() {
                let u = column as f32 - centre;
                let x = centre + u + zoom * u - turn * v + right * half;
                let y = centre + v + zoom * v + turn * u + down * half;
                if x >= 0.0 && y >= 0.0 && x <= last && y <= last {
                    let left = usize::from(x as u8).min(N - 2);
                    let top = usize::from(y as u8).min(N - 2);
                    let across = |row: &[f32; N]| row[left] + (x - left as f32) * (row[left + 1] - row[left]);
                    let upper = across(&plane[top]);
                    *value = upper + (y - top as f32) * (across(&plane[top + 1]) - upper);
                }
            }
        }
        moved
    }

    /// After so many of Lucas and Kanade's steps, unless one leads too far.
    fn fitted<const N: usize>(self, fixed: &Plane<N>, moving: &Plane<N>, steps: usize) -> Option<Self> {
        (0..steps).try_fold(self, |motion, _| {
            let step = solved(equations(fixed, &motion.apply(moving)));
            let next = Self(std::array::from_fn(|part| motion.0[part] + step[part]));
            next.0.iter().all(|part| part.abs() < MAX_MOTION).then_some(next)
        })
    }

    fn misfit<const N: usize>(self, fixed: &Plane<N>, moving: &Plane<N>) -> Misfit {
        let moved = self.apply(moving);
        let [mut differences, mut energies, mut damped_differences, mut damped_energies] = [0.0; 4];
        for y in 1..N - 1 {
            for x in 1..N - 1 {
                let one = slopes(fixed, y, x);
                let other = slopes(&moved, y, x);
                let difference = (one[0] - other[0]).powi(2) + (one[1] - other[1]).powi(2);
                if !difference.is_nan() {
                    let energy = one[0].powi(2) + one[1].powi(2) + other[0].powi(2) + other[1].powi(2);
                    differences += difference;
                    energies += energy;
                    damped_differences += difference / (energy + FLAT);
                    damped_energies += energy / (energy + FLAT);
                }
            }
        }
        // An overlap with no slope gives NaN, which is below no limit.
        Misfit {
            edges: differences / energies,
            texture: damped_differences / damped_energies,
            motion: self.0.iter().fold(0.0, |most, part| part.abs().max(most)),
        }
    }
}

/// Each row has the factors of the unknowns, the right side, and a zero that fills a vector register.
type Equations = [[f32; UNKNOWNS + 2]; UNKNOWNS];

/// The normal equations for the step that takes `moved` to `fixed`.
fn equations<const N: usize>(fixed: &Plane<N>, moved: &Plane<N>) -> Equations {
    let half = N as f32 / 2.0;
    let mut rows = Equations::default();
    for y in 1..N - 1 {
        for x in (1..N - 1).filter(|&x| !moved[y][x].is_nan()) {
            let [across, down] = slopes(fixed, y, x).map(|slope| slope / 2.0);
            let [u, v] = [x, y].map(|place| place as f32 + 0.5 - half);
            let level = fixed[y][x];
            let zoom = across * u + down * v;
            let turn = down * u - across * v;
            let terms =
                [across * half, down * half, zoom, turn, level - 128.0, 1.0, level - moved[y][x], 0.0];
            for (row, factor) in rows.iter_mut().zip(terms) {
                super::look::add_scaled(row, &terms, factor);
            }
        }
    }
    rows
}

fn solved(mut rows: Equations) -> [f32; UNKNOWNS] {
    // A disc does not tell its turn, nor stripes their shift along them.
    rows.iter_mut().enumerate().for_each(|(place, row)| row[place] = 1.001 * row[place] + 1.0);
    for place in 0..UNKNOWNS {
        let pivot = rows[place].map(|value| value / rows[place][place]);
        for row in &mut rows {
            let factor = -row[place];
            super::look::add_scaled(row, &pivot, factor);
        }
        rows[place] = pivot;
    }
    rows.map(|row| row[UNKNOWNS])
}
