//! The points of one query frame, followed together with a lattice of anchors that show how the scene moves.

use rayon::prelude::*;

use super::geometry::{Affine, Xy};
use super::lattice::Lattice;
use super::layers::{self, Birth, Layer, MAX_LAYERS, Sighting};
use super::picture::{Picture, Pixel, contrast};
use super::point::{Evidence, Point};
use super::refind::refind;
use super::scene::{Prepared, Scene};

const MIN_SPACING: usize = 8;
const MAX_ANCHORS: usize = 2000;
/// Fewer anchors than this say nothing of a cut, or of the exposure.
const MIN_WITNESSES: usize = 12;
const POINTS_PER_TASK: usize = 32;

/// It is a cut if fewer than this share of the anchors fit better than `CUT_MISFIT`.
const CUT_SHARE: f32 = 0.2;
const CUT_MISFIT: f32 = 0.35;

/// The least share that a frame has in a point's evidence.
const EVIDENCE_RATE: f32 = 0.08;

/// What is taken from, or added to, the evidence for a new layer.
const BEHIND: f32 = 0.05;
const AHEAD: f32 = 0.1;

/// What counts for a layer besides evidence: its share of the anchors, and being the point's own.
const SIZE_BONUS: f32 = 0.08;
const OWN_BONUS: f32 = 0.01;

/// The contrast at which two colours are half alike.
const ALIKE: f32 = 25.0;

/// How much evidence passes between anchors of one colour, and from an anchor to a point of its colour.
const POOLING: f32 = 0.8;
const VOTE: f32 = 0.5;

pub(super) struct Group {
    lattice: Lattice,
    /// The anchors, and then the queries.
    points: Vec<Point>,
    layers: Vec<Layer>,
    /// How much brighter the last frame was than that of the queries.
    pub(super) gain: f32,
    frames: usize,
    /// Whether the clip shows another scene.
    is_cut_off: bool,
}

/// What its neighbours may know of an anchor.
struct Neighbour {
    colour: Pixel,
    /// Pooled over the region of like colour.
    evidence: Evidence,
    /// Its own motion, if it was recognised in this frame.
    motion: Option<Affine>,
}

impl Group {
    pub(super) fn new(picture: &Picture, queries: impl Iterator<Item = Xy>) -> Self {
        let spacing = (picture.height * picture.width / MAX_ANCHORS).isqrt().max(MIN_SPACING);
        let lattice = Lattice::over(picture, spacing);
        let places: Vec<Xy> = lattice.places().chain(queries).collect();
        let points = places.into_par_iter().map(|place| Point::new(picture, place)).collect();
        let layer = Layer::still(lattice.len());
        Self { lattice, points, layers: vec![layer], gain: 1.0, frames: 0, is_cut_off: false }
    }

    pub(super) fn queries(&self) -> &[Point] {
        &self.points[self.lattice.len()..]
    }

    /// How the surroundings of `point` have moved since the queries' frame.
    pub(super) fn motion(&self, point: &Point) -> Affine {
        Affine::through(self.layers[point.layer].map.linear, point.origin, point.at)
    }

    pub(super) fn advance(&mut self, prepared: &Prepared) {
        self.frames += 1;
        self.gain = self.measure_gain(prepared).unwrap_or(self.gain);
        let scene = Scene::new(prepared, self.gain);

        let were_visible: Vec<bool> = self.anchors().iter().map(|anchor| anchor.is_visible).collect();
        self.each_point(|point, layers| point.follow(&scene, &layers[point.layer]));
        refind(&scene, &mut self.points[..self.lattice.len()], self.lattice, &self.layers, self.frames);
        let sightings = self.sightings();
        for birth in layers::update(&mut self.layers, sightings) {
            self.welcome(&birth);
        }
        let rate = (self.frames as f32).recip().max(EVIDENCE_RATE);
        self.each_point(|point, layers| point.weigh(&scene, layers, rate));

        let neighbours = self.neighbours();
        let lattice = self.lattice;
        self.each_point(|point, layers| {
            let near = |origin: Xy| lattice.around(origin, 1.5).map(|index| &neighbours[index]);
            point.layer = choose_layer(point, layers, near(point.origin));
            point.settle(&scene, &layers[point.layer], near(point.origin).filter_map(|anchor| anchor.motion));
        });
        self.count_members();
        self.notice_cut(scene.picture, &were_visible);
    }

    fn anchors(&self) -> &[Point] {
        &self.points[..self.lattice.len()]
    }

    fn each_point(&mut self, work: impl Fn(&mut Point, &[Layer]) + Sync) {
        self.points.par_iter_mut().with_min_len(POINTS_PER_TASK).for_each(|point| work(point, &self.layers));
    }

    /// The median change in the anchors' brightness, as from a camera's exposure.
    fn measure_gain(&self, prepared: &Prepared) -> Option<f32> {
        let brightness = |[red, green, blue, _]: Pixel| red + green + blue;
        let usable =
            |anchor: &&Point| anchor.is_visible && (45.0..720.0).contains(&brightness(anchor.colour));
        let gain = |anchor: &Point| {
            brightness(prepared.picture.at(prepared.flowed(anchor.at))) / brightness(anchor.colour)
        };
        let mut gains: Vec<f32> = self.anchors().iter().filter(usable).map(gain).collect();
        gains.sort_unstable_by(f32::total_cmp);
        // After a cut the ratios are all over the place.
        let [low, median, high] = [3, 5, 7].map(|tenths| gains.get(gains.len() * tenths / 10).copied());
        let is_clear = gains.len() >= MIN_WITNESSES && high? < 1.15 * low?;
        median.filter(|median| is_clear && (0.2..5.0).contains(median))
    }

    fn sightings(&self) -> Vec<Sighting> {
        let sighting = |(anchor, point): (usize, &Point)| {
            let pair =
                point.pair(self.layers[point.layer].map.linear).filter(|pair| pair.sureness.mean() > 0.05)?;
            Some(Sighting { anchor, layer: point.layer, pair, before: point.is_visible.then_some(point.at) })
        };
        self.anchors().iter().enumerate().filter_map(sighting).collect()
    }

    /// A new layer starts a little ahead for the anchors that showed it, and a little behind for all other points.
    fn welcome(&mut self, birth: &Birth) {
        for point in &mut self.points {
            point.evidence[birth.layer] = point.evidence[point.layer] - BEHIND;
        }
        for &anchor in &birth.anchors {
            self.points[anchor].evidence[birth.layer] += BEHIND + AHEAD;
            self.points[anchor].layer = birth.layer;
        }
    }

    fn neighbours(&self) -> Vec<Neighbour> {
        let neighbour = |point: &Point| {
            let recognised = point.found.filter(|found| found.is_first && point.sureness.determinant() > 0.2);
            let motion = |at: Xy| Affine::through(self.layers[point.layer].map.linear, point.origin, at);
            Neighbour {
                colour: point.colour,
                evidence: point.evidence,
                motion: recognised.map(|found| motion(found.fit.at)),
            }
        };
        let mut neighbours: Vec<Neighbour> = self.anchors().iter().map(neighbour).collect();
        if self.layers.len() > 1 {
            pool(&mut neighbours, self.lattice);
        }
        neighbours
    }

    /// In another scene a few points always fit by chance. So all are hidden when most anchors with texture vanish at
    /// once, and stay so until a good part of those that a layer puts in view are back.
    fn notice_cut(&mut self, picture: &Picture, were_visible: &[bool]) {
        let is_expected = |&(anchor, &was_visible): &(&Point, &bool)| {
            let is_placed = self.is_cut_off && self.layers[anchor.layer].is_held();
            anchor.sureness.mean() > 0.5 && (was_visible || is_placed) && picture.holds(anchor.at)
        };
        let expected = self.anchors().iter().zip(were_visible).filter(is_expected);
        let recognised = |anchor: &Point| anchor.is_visible && anchor.misfit < CUT_MISFIT;
        let seen = expected.clone().filter(|(anchor, _)| recognised(anchor)).count();
        let expected = expected.count();
        if expected >= MIN_WITNESSES {
            self.is_cut_off = (seen as f32) < CUT_SHARE * expected as f32;
        }
        if self.is_cut_off {
            self.points.iter_mut().for_each(|point| point.is_visible = false);
        }
    }

    fn count_members(&mut self) {
        let mut sums = [(0, Xy::default()); MAX_LAYERS];
        for anchor in self.anchors() {
            let (count, sum) = sums[anchor.layer];
            sums[anchor.layer] = (count + 1, sum + anchor.origin);
        }
        for (layer, (count, sum)) in self.layers.iter_mut().zip(sums) {
            layer.members = count;
            layer.centre = sum * (count.max(1) as f32).recip();
        }
    }
}

/// From 1 for the same colour to 0.
fn likeness(a: Pixel, b: Pixel) -> f32 {
    1.0 / (1.0 + (contrast(a, b) / ALIKE).powi(2))
}

/// Spreads evidence along rows and columns as far as the colour stays alike, since a plain region has little of its own.
fn pool(anchors: &mut [Neighbour], Lattice { columns, rows, .. }: Lattice) {
    let mut pass_on = |from: usize, to: usize| {
        let share = POOLING * likeness(anchors[from].colour, anchors[to].colour);
        let given = anchors[from].evidence;
        anchors[to].evidence.iter_mut().zip(given).for_each(|(own, given)| *own += share * (given - *own));
    };
    let lines = (0..rows)
        .map(|row| (row * columns, 1, columns))
        .chain((0..columns).map(|column| (column, columns, rows)));
    for (start, step, len) in lines {
        let links = (1..len).map(|place| (start + (place - 1) * step, start + place * step));
        links.clone().for_each(|(before, after)| pass_on(before, after));
        links.rev().for_each(|(before, after)| pass_on(after, before));
    }
}

fn choose_layer<'a>(
    point: &Point,
    layers: &[Layer],
    neighbours: impl Iterator<Item = &'a Neighbour>,
) -> usize {
    let mut votes = point.evidence;
    let mut total = 1.0;
    for neighbour in neighbours {
        let weight = VOTE * likeness(point.colour, neighbour.colour);
        votes.iter_mut().zip(neighbour.evidence).for_each(|(vote, evidence)| *vote += weight * evidence);
        total += weight;
    }
    let anchors: usize = layers.iter().map(|layer| layer.members).sum();
    let merit = |index: usize| {
        let size = layers[index].members as f32 / anchors as f32;
        votes[index] / total + SIZE_BONUS * size + if index == point.layer { OWN_BONUS } else { 0.0 }
    };
    (0..layers.len()).max_by(|&a, &b| merit(a).total_cmp(&merit(b))).unwrap_or(0)
}
