//! One point, and how its place in a new frame is decided.

use super::fit::Pair;
use super::geometry::{Affine, Matrix, Xy};
use super::layers::{Layer, MAX_LAYERS};
use super::picture::{Patch, Picture, Pixel};
use super::scene::Scene;
use super::template::{Match, Template, View, adapt};

/// Misfits: from this one on a point is lost, and up to the next ones it is doubtful or recognised.
const LOST: f32 = 0.6;
const DOUBTFUL: f32 = 0.5;
const RECOGNISED_CENTRE: f32 = 0.45;
const RECOGNISED: f32 = 0.27;

/// What a sighting by the recent look, which may have drifted, counts for.
const RECENT_WEIGHT: f32 = 0.4;

/// What keeping step with a layer adds to the evidence, of which a perfect fit gives 1.
const STEP_EVIDENCE: f32 = 0.3;

/// A point this near to where its layer puts it is rigid.
const RIGID_PIXELS: f32 = 1.5;

/// By how much a point's first look, or its recent one, must fit better elsewhere than its layer puts it.
const FIRST_MARGIN: f32 = 0.035;
const RECENT_MARGIN: f32 = 0.18;

/// For each layer, how well its motion has explained a point lately.
pub(super) type Evidence = [f32; MAX_LAYERS];

pub(super) struct Point {
    /// Its place in the queries' frame.
    pub(super) origin: Xy,
    pub(super) colour: Pixel,
    pub(super) at: Xy,
    pub(super) is_visible: bool,
    /// How badly it fits there.
    pub(super) misfit: f32,
    /// Whether it is just where its layer's map puts it.
    pub(super) is_rigid: bool,
    pub(super) layer: usize,
    pub(super) evidence: Evidence,
    pub(super) sureness: Matrix,
    /// Where its own look leads in the frame at hand.
    pub(super) found: Option<Found>,
    /// Its look in the queries' frame. Matching this cannot drift.
    pub(super) first: Patch,
    /// Its look lately, for when the first no longer fits.
    recent: Patch,
}

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) fit: Match,
    /// Whether it is the first look that fits.
    pub(super) is_first: bool,
}

impl Match {
    /// Whether this is enough to go on following a point.
    fn holds(&self) -> bool {
        self.centre_misfit < LOST && self.misfit < LOST
    }

    /// Whether this is enough to recognise a point.
    pub(super) fn convinces(&self) -> bool {
        self.centre_misfit < RECOGNISED_CENTRE && self.misfit < RECOGNISED
    }
}

impl Point {
    pub(super) fn new(picture: &Picture, origin: Xy) -> Self {
        let first = picture.patch(origin, Matrix::IDENTITY, 1.0);
        Self {
            origin,
            colour: picture.at(origin),
            at: origin,
            is_visible: true,
            misfit: 0.0,
            is_rigid: true,
            layer: 0,
            evidence: [0.0; MAX_LAYERS],
            sureness: Template::new(&first).sureness(),
            found: None,
            first,
            recent: first,
        }
    }

    /// Looks for a visible point where the flow, or its layer's last step, takes it.
    pub(super) fn follow(&mut self, scene: &Scene<'_>, layer: &Layer) {
        let view = scene.view(layer.step.linear * layer.map.linear);
        let guesses = [layer.step.apply(self.at), scene.flowed(self.at)];
        self.found = self.is_visible.then(|| self.seek(view, &guesses)).flatten();
    }

    /// Aligns the first look from the best of the `guesses`, or else the recent one.
    fn seek(&self, view: View<'_>, guesses: &[Xy]) -> Option<Found> {
        let recent = Template::new(&self.recent);
        let fits = guesses.iter().filter(|&&at| view.picture.holds(at)).map(|&at| recent.compare(view, at));
        let start = fits.min_by(|a, b| a.misfit.total_cmp(&b.misfit))?;
        let fit = Template::new(&self.first).align(view, start.at);
        if fit.convinces() {
            return Some(Found { fit, is_first: true });
        }
        let fit = recent.align(view, start.at);
        let is_enough = if self.is_visible { fit.misfit < DOUBTFUL && fit.holds() } else { fit.convinces() };
        is_enough.then_some(Found { fit, is_first: false })
    }

    /// From its origin to where it was found.
    pub(super) fn pair(&self, linear: Matrix) -> Option<Pair> {
        let Found { fit, is_first } = self.found?;
        let weight = if is_first { 1.0 } else { RECENT_WEIGHT };
        Some(Pair { from: self.origin, to: fit.at, sureness: self.sureness_in(linear), weight })
    }

    pub(super) fn is_corner(&self) -> bool {
        self.sureness.determinant() > 0.4
    }

    fn sureness_in(&self, linear: Matrix) -> Matrix {
        linear * self.sureness * linear.transposed() * (linear * linear.transposed()).mean().recip()
    }

    /// Notes how well each layer explains this frame. `rate` is the share that this frame has in the evidence.
    pub(super) fn weigh(&mut self, scene: &Scene<'_>, layers: &[Layer], rate: f32) {
        let first = Template::new(&self.first);
        let stride = self
            .pair(layers[self.layer].map.linear)
            .filter(|_| self.is_visible)
            .map(|pair| Pair { from: self.at, ..pair });
        let score = |layer: &Layer| {
            let at = Some(layer.map.apply(self.origin)).filter(|&at| scene.picture.holds(at))?;
            // The last step alone still tells when the look has changed.
            let in_step =
                stride.map_or(0.0, |pair| 1.0 / (1.0 + pair.error(layer.step) * pair.sureness.mean()));
            Some(1.0 - first.compare(scene.view(layer.map.linear), at).misfit + STEP_EVIDENCE * in_step)
        };
        // Leaving the frame says nothing for a layer or against it.
        let Some(own) = score(&layers[self.layer]).or(stride.map(|_| 0.0)) else { return };
        let mut evidence = self.evidence;
        for (index, (layer, evidence)) in layers.iter().zip(&mut evidence).enumerate() {
            let score = if index == self.layer { own } else { score(layer).unwrap_or(own.min(*evidence)) };
            *evidence += rate * (score - *evidence);
        }
        self.evidence = evidence;
    }

    /// Decides where the point is and whether it is seen. `hints` are the motions of visible anchors near it.
    pub(super) fn settle(&mut self, scene: &Scene<'_>, layer: &Layer, hints: impl Iterator<Item = Affine>) {
        let view = scene.view(layer.map.linear);
        let first = Template::new(&self.first);
        let rigid = first.compare(view, layer.map.apply(self.origin));
        let carried = layer.step.apply(self.at);
        let expected = if self.is_rigid { rigid.at } else { carried };
        let mut found = self.found;
        if !rigid.convinces() && found.is_none_or(|found| !found.is_first) {
            let guesses: Vec<Xy> = hints.map(|hint| hint.apply(self.origin)).chain([expected]).collect();
            let other = self.seek(view, &guesses);
            found = other.filter(|other| other.is_first).or(found).or(other);
        }
        let found = found.and_then(|found| self.restrain(view, found, expected));

        let is_placed = self.is_rigid && layer.is_held();
        let rigid_is_enough = match self.is_visible && self.is_rigid {
            true => rigid.holds(),
            false if rigid.convinces() => layer.is_held() || self.is_corner(),
            false => is_placed && rigid.holds() && rigid.centre_misfit < DOUBTFUL,
        };
        let beats_rigid = |found: &Found| {
            found.fit.misfit + if found.is_first { FIRST_MARGIN } else { RECENT_MARGIN } < rigid.misfit
        };
        let chosen = found.filter(|found| !rigid_is_enough || beats_rigid(found));
        self.at = match chosen {
            Some(found) => found.fit.at,
            None if rigid_is_enough => rigid.at,
            None => expected,
        };
        self.misfit = chosen.map_or(rigid.misfit, |found| found.fit.misfit);
        self.is_rigid = (self.at - rigid.at).length() < RIGID_PIXELS;
        self.is_visible = (chosen.is_some() || rigid_is_enough) && scene.picture.holds(self.at);
        if self.is_visible {
            adapt(&mut self.recent, &view.patch(self.at));
        }
    }

    /// Without texture a match proves little: such a point would be pushed ahead of whatever is about to hide it. So it
    /// leaves the `expected` place only in the directions that it is sure of.
    fn restrain(&self, view: View<'_>, found: Found, expected: Xy) -> Option<Found> {
        let at = expected + self.sureness_in(view.linear) * (found.fit.at - expected);
        if (found.is_first && self.is_corner()) || (at - found.fit.at).length() < 0.5 {
            return Some(found);
        }
        let fit = Template::new(if found.is_first { &self.first } else { &self.recent }).compare(view, at);
        let is_enough = if self.is_visible { fit.holds() } else { fit.convinces() };
        is_enough.then_some(Found { fit, ..found })
    }
}
