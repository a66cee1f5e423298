//! What a point looks like, and how well and where that fits a frame.

use pulp::Simd;

use super::geometry::{Matrix, Xy, xy};
use super::picture::{Patch, Picture, SAMPLES, offset};
use crate::lanes::{LANES, Lanes, with_lanes};

const STEPS: usize = 6;

/// The weights of a patch's rows and columns in judging the point itself.
const CENTRE: [f32; LANES] = [0.0, 0.0, 0.15, 1.0, 1.0, 0.15, 0.0, 0.0];
/// And in judging its surroundings.
const WINDOW: [f32; LANES] = [0.45, 0.7, 0.9, 1.0, 1.0, 0.9, 0.7, 0.45];

/// A sample's tolerance is noise, a share of its squared colour for light, and a share of its squared slope for shifts.
const NOISE: f32 = 45.0;
const LIGHT_SHARE: f32 = 0.001;
const SLOPE_SHARE: f32 = 0.5;

/// A sample's weight halves where its colour is `1 / LIKENESS` levels from the centre's.
const LIKENESS: f32 = 0.02;

/// The squared slope that gives a sureness of a half, and the share of the mean one that is added to it.
const FAINT: f32 = 2.5;
const EDGE_SHARE: f32 = 0.1;

/// The light on a rich texture may change by this share, and by half of it at a squared slope of `SOME_TEXTURE`.
const MAX_LEEWAY: f32 = 0.35;
const SOME_TEXTURE: f32 = 30.0;

/// The share of a change that a look takes on in a frame. It halves at a squared difference of `1 / CAUTION`.
const ADAPTATION: f32 = 0.4;
const CAUTION: f32 = 0.0003;

/// A frame as one point sees it.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) picture: &'a Picture,
    /// How the point's surroundings are turned and stretched since its query.
    pub(super) linear: Matrix,
    /// How much brighter the frame is than that of the query.
    pub(super) gain: f32,
}

impl View<'_> {
    pub(super) fn patch(&self, place: Xy) -> Patch {
        self.picture.patch(place, self.linear, self.gain)
    }
}

/// How a template fits at a place. Misfits are about the share of samples that differ.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub(super) at: Xy,
    pub(super) misfit: f32,
    pub(super) centre_misfit: f32,
}

pub(super) struct Template<'a> {
    patch: &'a Patch,
    /// Along x and y, for each channel, less their means: a change of light must not look like a shift.
    slopes: [[[f32; SAMPLES]; 3]; 2],
    /// Samples count less if they are far from the centre or of another colour, as they may be on another object.
    weights: [f32; SAMPLES],
    /// The squared difference at which a sample counts as half wrong.
    tolerances: [f32; SAMPLES],
    /// By what factor its light may differ from the frame's.
    leeway: f32,
}

impl<'a> Template<'a> {
    pub(super) fn new(patch: &'a Patch) -> Self {
        with_lanes!(prepare(patch))
    }

    /// In which directions the texture pins the point down; see [`Pair`](super::fit::Pair).
    pub(super) fn sureness(&self) -> Matrix {
        let total: f32 = self.weights.iter().sum();
        let sum = |a: usize, b: usize| {
            let channels = self.slopes[a].iter().zip(&self.slopes[b]);
            let products = channels.flat_map(|(a, b)| a.iter().zip(b).zip(&self.weights));
            products.map(|((a, b), weight)| a * b * weight).sum::<f32>() / total.max(1e-3)
        };
        let structure = Matrix::symmetric(sum(0, 0), sum(0, 1), sum(1, 1));
        // Along a strong edge, the little that differs is mostly the edge's own noise.
        let faint = FAINT + EDGE_SHARE * structure.mean();
        let squared = structure * structure;
        squared * squared.plus_diagonal(faint * faint).inverse()
    }

    pub(super) fn compare(&self, view: View<'_>, at: Xy) -> Match {
        self.judge(&mut view.patch(at), at)
    }

    /// Goes down from `at` by robust Gauss-Newton steps.
    pub(super) fn align(&self, view: View<'_>, at: Xy) -> Match {
        let mut seen = view.patch(at);
        let mut best = self.judge(&mut seen, at);
        for _ in 0..STEPS {
            let step = view.linear * with_lanes!(step(self, &seen));
            if step.length() < 0.03 {
                break;
            }
            let at = best.at - step;
            seen = view.patch(at);
            let next = self.judge(&mut seen, at);
            if next.misfit > best.misfit + 0.01 {
                break;
            }
            best = next;
        }
        best
    }

    fn judge(&self, seen: &mut Patch, at: Xy) -> Match {
        let [misfit, centre_misfit] = with_lanes!(misfits(self, seen));
        Match { at, misfit, centre_misfit }
    }
}

#[inline(always)]
fn prepare<S: Simd>(simd: S, patch: &Patch) -> Template<'_> {
    let mut slopes = [[[0.0; SAMPLES]; 3]; 2];
    let mut weights = [0.0; SAMPLES];
    let mut tolerances = [0.0; SAMPLES];
    let zero = Lanes::splat(simd, 0.0);
    let spacing = offset(1) - offset(0);
    // Differences are one-sided at the ends.
    let spans = [1.0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 1.0].map(|share| share / spacing);
    let mut total = zero;
    let mut texture = zero;
    let mut sums = [[zero; 3]; 2];
    for row in 0..LANES {
        let at = row * LANES;
        let mut unlikeness = zero;
        let mut steepness = zero;
        let mut brightness = zero;
        for (channel, values) in patch[..3].iter().enumerate() {
            let own = Lanes::load(simd, values, at);
            let [a, b, c, d, e, f, g, h] = own.to_array();
            let across = (Lanes::load(simd, &[b, c, d, e, f, g, h, h], 0)
                - Lanes::load(simd, &[a, a, b, c, d, e, f, g], 0))
                * Lanes::load(simd, &spans, 0);
            let below = Lanes::load(simd, values, (row + 1).min(LANES - 1) * LANES);
            let down = (below - Lanes::load(simd, values, at.saturating_sub(LANES))) * spans[row];
            across.store(&mut slopes[0][channel], at);
            down.store(&mut slopes[1][channel], at);
            unlikeness = unlikeness + (own - (values[27] + values[28] + values[35] + values[36]) / 4.0).abs();
            steepness = steepness + across * across + down * down;
            brightness = brightness + own * own;
        }
        let window = Lanes::load(simd, &WINDOW, 0) * WINDOW[row] * Lanes::load(simd, &patch[3], at);
        let weight = window / (unlikeness * LIKENESS + 1.0);
        weight.store(&mut weights, at);
        (steepness * SLOPE_SHARE + brightness * LIGHT_SHARE + NOISE).store(&mut tolerances, at);
        total = total + weight;
        texture = texture + weight * steepness;
        for (sum, slopes) in sums.as_flattened_mut().iter_mut().zip(slopes.as_flattened()) {
            *sum = *sum + weight * Lanes::load(simd, slopes, at);
        }
    }
    let total = total.sum().max(1e-3);
    for (sum, slopes) in sums.as_flattened().iter().zip(slopes.as_flattened_mut()) {
        let mean = sum.sum() / total;
        slopes.iter_mut().for_each(|slope| *slope -= mean);
    }
    let texture = texture.sum() / total;
    let leeway = 1.0 + MAX_LEEWAY * texture / (texture + SOME_TEXTURE);
    Template { patch, slopes, weights, tolerances, leeway }
}

/// One row's differences in each channel, and the sum of their squares.
#[inline(always)]
fn differences<S: Simd>(simd: S, own: &Patch, seen: &Patch, at: usize) -> ([Lanes<S>; 3], Lanes<S>) {
    let red = Lanes::load(simd, &seen[0], at) - Lanes::load(simd, &own[0], at);
    let green = Lanes::load(simd, &seen[1], at) - Lanes::load(simd, &own[1], at);
    let blue = Lanes::load(simd, &seen[2], at) - Lanes::load(simd, &own[2], at);
    ([red, green, blue], red * red + green * green + blue * blue)
}

/// Makes up for a shadow or a highlight, as far as the template has the texture to be told from other things without.
#[inline(always)]
fn relight<S: Simd>(simd: S, template: &Template<'_>, seen: &mut Patch) {
    let mut sums = [Lanes::splat(simd, 0.0); 2];
    for at in (0..SAMPLES).step_by(LANES) {
        let weight = Lanes::load(simd, &template.weights, at) * Lanes::load(simd, &seen[3], at);
        for (sum, patch) in sums.iter_mut().zip([template.patch, seen]) {
            let brightness = Lanes::load(simd, &patch[0], at)
                + Lanes::load(simd, &patch[1], at)
                + Lanes::load(simd, &patch[2], at);
            *sum = *sum + weight * brightness;
        }
    }
    let gain =
        ((sums[0].sum() + 1.0) / (sums[1].sum() + 1.0)).clamp(template.leeway.recip(), template.leeway);
    seen[..3].as_flattened_mut().iter_mut().for_each(|value| *value *= gain);
}

#[inline(always)]
fn misfits<S: Simd>(simd: S, template: &Template<'_>, seen: &mut Patch) -> [f32; 2] {
    relight(simd, template, seen);
    let mut sums = [[Lanes::splat(simd, 0.0); 2]; 2];
    for (row, &centre) in CENTRE.iter().enumerate() {
        let at = row * LANES;
        let error = differences(simd, template.patch, seen, at).1;
        let wrong = error / (error + Lanes::load(simd, &template.tolerances, at));
        let weight = Lanes::load(simd, &template.weights, at) * Lanes::load(simd, &seen[3], at);
        for (sums, weight) in sums.iter_mut().zip([weight, weight * Lanes::load(simd, &CENTRE, 0) * centre]) {
            *sums = [sums[0] + weight * wrong, sums[1] + weight];
        }
    }
    // With no sample in view, all is wrong.
    let [whole, centre] = sums;
    [(whole[0].sum() + 1e-3) / (whole[1].sum() + 1e-3), (centre[0].sum() + 1e-3) / (centre[1].sum() + 1e-3)]
}

/// How far `seen` is from the template, along the template's own axes.
#[inline(always)]
fn step<S: Simd>(simd: S, template: &Template<'_>, seen: &Patch) -> Xy {
    let mut sums = [Lanes::splat(simd, 0.0); 6];
    for at in (0..SAMPLES).step_by(LANES) {
        let (differences, error) = differences(simd, template.patch, seen, at);
        let weight = Lanes::load(simd, &template.weights, at) * Lanes::load(simd, &seen[3], at)
            / (error + Lanes::load(simd, &template.tolerances, at) * 2.0);
        sums[5] = sums[5] + weight;
        for (channel, difference) in differences.into_iter().enumerate() {
            let across = Lanes::load(simd, &template.slopes[0][channel], at);
            let down = Lanes::load(simd, &template.slopes[1][channel], at);
            sums[0] = sums[0] + weight * across * across;
            sums[1] = sums[1] + weight * across * down;
            sums[2] = sums[2] + weight * down * down;
            sums[3] = sums[3] + weight * across * difference;
            sums[4] = sums[4] + weight * down * difference;
        }
    }
    let damping = sums[5].sum() + 1e-6;
    let structure = Matrix::symmetric(sums[0].sum(), sums[1].sum(), sums[2].sum()).plus_diagonal(damping);
    let step = structure.inverse() * xy(sums[3].sum(), sums[4].sum());
    step * (2.0 / step.length()).min(1.0)
}

/// Moves a `look` towards what is `seen` now. Samples that differ much move slowly: they may show what will hide it.
pub(super) fn adapt(look: &mut Patch, seen: &Patch) {
    with_lanes!(blend(look, seen));
}

#[inline(always)]
fn blend<S: Simd>(simd: S, look: &mut Patch, seen: &Patch) {
    for at in (0..SAMPLES).step_by(LANES) {
        let (differences, error) = differences(simd, look, seen, at);
        let rate = Lanes::load(simd, &seen[3], at) * ADAPTATION / (error * CAUTION + 1.0);
        for (values, difference) in look.iter_mut().zip(differences) {
            (difference * rate).add_to(values, at);
        }
    }
}
