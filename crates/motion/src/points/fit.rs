//! The affine map that most pairs of places agree on.

use super::geometry::{Affine, Matrix, Xy, xy};

const TRIALS: usize = 48;
const REFINEMENTS: usize = 4;

/// By what factor another map's support must exceed that of a guess.
const ADVANTAGE: f32 = 1.2;

/// Shear is resisted as by one corner whose squared distance from the centre is this.
const SHEAR_STIFFNESS: f32 = 1000.0;

/// A place and where it went.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub(super) from: Xy,
    pub(super) to: Xy,
    /// In which directions `to` is known: the eigenvalues are from 0 to 1. On an edge only one is large.
    pub(super) sureness: Matrix,
    pub(super) weight: f32,
}

impl Pair {
    /// The squared distance from where `map` puts the place, in the directions that are known.
    pub(super) fn error(&self, map: Affine) -> f32 {
        let miss = map.apply(self.from) - self.to;
        miss.dot(self.sureness * miss) / self.sureness.mean().max(1e-6)
    }

    /// From the pair's weight for a perfect fit, to 0 at the `tolerance`.
    fn agreement(&self, map: Affine, tolerance: f32) -> f32 {
        self.weight * (1.0 - self.error(map) / (tolerance * tolerance)).max(0.0).powi(2)
    }
}

/// About how many corners agree with `map`.
pub(super) fn support(pairs: &[Pair], map: Affine, tolerance: f32) -> f32 {
    pairs.iter().map(|pair| pair.agreement(map, tolerance) * pair.sureness.mean()).sum()
}

/// RANSAC, and then least squares. A `guess` is kept unless another map is clearly better. Gives the [`support`] too.
pub(super) fn consensus(pairs: &[Pair], guess: Option<Affine>, tolerance: f32) -> Option<(Affine, f32)> {
    let refined = |map: Affine| {
        let map = (0..REFINEMENTS).fold(map, |map, _| refine(pairs, map, tolerance).unwrap_or(map));
        (map, support(pairs, map, tolerance))
    };
    let kept = guess.map(refined);
    let total: f32 = pairs.iter().map(|pair| pair.weight * pair.sureness.mean()).sum();
    if kept.is_some_and(|(_, support)| support > 0.6 * total) {
        return kept;
    }
    let trials = proposals(pairs, guess).map(|map| (map, support(pairs, map, tolerance)));
    let found = trials.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(map, _)| refined(map));
    found.filter(|found| kept.is_none_or(|kept| found.1 > ADVANTAGE * kept.1)).or(kept)
}

/// Turns and zooms through two pairs, and the `guess` moved to fit one. The same pairs give the same proposals.
fn proposals(pairs: &[Pair], guess: Option<Affine>) -> impl Iterator<Item = Affine> {
    let mut ranked: Vec<&Pair> = pairs.iter().collect();
    let merit = |pair: &Pair| pair.weight * (pair.sureness.determinant() + 0.1 * pair.sureness.mean());
    ranked.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
    let mut state = pairs.len() as u32;
    let mut pick = move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let share = (state >> 8) as f32 / (1 << 24) as f32;
        // Squaring favours the corners.
        ranked.get((share * share * ranked.len() as f32) as usize).copied()
    };
    (0..TRIALS).filter_map(move |trial| {
        let first = pick()?;
        if trial % 4 == 0 {
            return Some(Affine::through(
                guess.map_or(Matrix::IDENTITY, |guess| guess.linear),
                first.from,
                first.to,
            ));
        }
        // Near pairs are more often on one object.
        let distance = |pair: &&Pair| (pair.from - first.from).length();
        let others = (0..trial % 4 * 2 - 1).filter_map(|_| pick()).filter(|pair| distance(pair) > 1.0);
        let second = others.min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let from = second.from - first.from;
        let to = second.to - first.to;
        let cos = from.dot(to) / from.dot(from);
        let sin = (from.x * to.y - from.y * to.x) / from.dot(from);
        let linear = Matrix(xy(cos, -sin), xy(sin, cos));
        linear.is_plausible().then(|| Affine::through(linear, first.from, first.to))
    })
}

/// One step of reweighted least squares. What the pairs leave open stays as in `map`, but for shear, which fades.
fn refine(pairs: &[Pair], map: Affine, tolerance: f32) -> Option<Affine> {
    let weighted = pairs.iter().map(|pair| (pair, pair.agreement(map, 1.5 * tolerance)));
    let weighted: Vec<(&Pair, f32)> = weighted.filter(|&(_, weight)| weight > 0.0).collect();
    let (sum, total) = weighted.iter().fold((Xy::default(), 0.0), |(sum, total), (pair, weight)| {
        let weight = weight * pair.sureness.mean();
        (sum + pair.from * weight, total + weight)
    });
    let centre = Some(sum * total.recip()).filter(|_| total > 1e-3)?;

    // The unknowns are the changes of zoom, turn, two shears, and the centre's place. The last column is the right side.
    let mut system = [[0.0_f64; 7]; 6];
    let Matrix(top, bottom) = map.linear;
    let shears = [(top.x - bottom.y) / 2.0, (top.y + bottom.x) / 2.0];
    let priors = [
        (30.0, 0.0),
        (30.0, 0.0),
        (SHEAR_STIFFNESS, -shears[0]),
        (SHEAR_STIFFNESS, -shears[1]),
        (0.02, 0.0),
        (0.02, 0.0),
    ];
    for (index, (strength, change)) in priors.into_iter().enumerate() {
        system[index][index] = strength.into();
        system[index][6] = (strength * change).into();
    }
    for (pair, weight) in weighted {
        let Xy { x, y } = pair.from - centre;
        let miss = pair.to - map.apply(pair.from);
        let columns = [xy(x, y), xy(-y, x), xy(x, -y), xy(y, x), xy(1.0, 0.0), xy(0.0, 1.0), miss];
        for (row, &own) in system.iter_mut().zip(&columns) {
            let pull = pair.sureness * own * weight;
            row.iter_mut().zip(columns).for_each(|(sum, column)| *sum += f64::from(pull.dot(column)));
        }
    }
    let [zoom, turn, stretch, skew, x, y] = solve(system);
    let linear = Matrix(top + xy(zoom + stretch, skew - turn), bottom + xy(skew + turn, zoom - stretch));
    linear.is_plausible().then(|| Affine::through(linear, centre, map.apply(centre) + xy(x, y)))
}

/// Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting.
fn solve(mut system: [[f64; 7]; 6]) -> [f32; 6] {
    for index in 0..6 {
        let pivot = system[index].map(|value| value / system[index][index]);
        for row in &mut system {
            let factor = row[index];
            row.iter_mut().zip(pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        system[index] = pivot;
    }
    system.map(|row| row[6] as f32)
}
