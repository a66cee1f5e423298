//! The few affine motions that explain most of a scene: the background's, and those of the larger objects.
//!
//! They place the points that have no texture or are hidden, and say how a point's surroundings have turned.

use super::fit::{Pair, consensus};
use super::geometry::{Affine, Matrix, Xy};

pub(super) const MAX_LAYERS: usize = 8;

/// In pixels: how far an anchor may be from a step or a map that it supports.
const STEP_TOLERANCE: f32 = 1.0;
const MAP_TOLERANCE: f32 = 1.5;

/// And from the map of its own layer, or of another, before it calls for a new one.
const OWN_TOLERANCE: f32 = 2.0;
const FOREIGN_TOLERANCE: f32 = 1.0;

/// In corners: the support that a step needs, a map, and a new layer.
const STEP_SUPPORT: f32 = 0.3;
const MAP_SUPPORT: f32 = 1.5;
const BIRTH_SUPPORT: f32 = 3.5;

#[derive(Clone, Copy)]
pub(super) struct Layer {
    /// From the queries' frame to this one.
    pub(super) map: Affine,
    /// From the last frame to this one.
    pub(super) step: Affine,
    /// About how many corners confirm `map` in this frame.
    support: f32,
    /// How many anchors belong to it.
    pub(super) members: usize,
    /// The middle of its anchors, in the queries' frame.
    pub(super) centre: Xy,
}

/// An anchor that was found in this frame.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub(super) anchor: usize,
    pub(super) layer: usize,
    /// From its place in the queries' frame.
    pub(super) pair: Pair,
    /// Its place in the last frame, if it was seen there.
    pub(super) before: Option<Xy>,
}

/// A new layer, and the anchors that showed it.
pub(super) struct Birth {
    pub(super) layer: usize,
    pub(super) anchors: Vec<usize>,
}

impl Layer {
    /// The one layer of the queries' frame.
    pub(super) fn still(members: usize) -> Self {
        Self {
            map: Affine::IDENTITY,
            step: Affine::IDENTITY,
            support: f32::INFINITY,
            members,
            centre: Xy::default(),
        }
    }

    /// Whether its map is measured, and not just guessed.
    pub(super) fn is_held(&self) -> bool {
        self.support >= MAP_SUPPORT
    }

    fn follow(&mut self, sightings: &[Sighting]) {
        // With nothing to go by, it glides to a halt.
        let centre = self.map.apply(self.centre);
        let glide = Affine { shift: (self.step.apply(centre) - centre) * 0.9, linear: Matrix::IDENTITY };
        let step = consensus(&steps(sightings), Some(self.step), STEP_TOLERANCE)
            .filter(|&(_, support)| support > STEP_SUPPORT);
        self.step = step
            .map(|(step, _)| step)
            .filter(|step| (step.linear * self.map.linear).is_plausible())
            .unwrap_or(glide);
        self.map = self.step.after(self.map);
        // Steps alone would drift.
        let pairs: Vec<Pair> = sightings.iter().map(|sighting| sighting.pair).collect();
        let (map, support) = consensus(&pairs, Some(self.map), MAP_TOLERANCE).unwrap_or((self.map, 0.0));
        self.support = support;
        if self.is_held() {
            self.map = map;
        }
    }
}

fn steps(sightings: &[Sighting]) -> Vec<Pair> {
    sightings.iter().filter_map(|sighting| Some(Pair { from: sighting.before?, ..sighting.pair })).collect()
}

/// Brings the layers up to this frame, and adds layers for the sightings that none explains.
pub(super) fn update(layers: &mut Vec<Layer>, mut sightings: Vec<Sighting>) -> Vec<Birth> {
    let mut order: Vec<usize> = (0..layers.len()).collect();
    order.sort_by(|&a, &b| layers[b].support.total_cmp(&layers[a].support));
    for index in order {
        let layer = &mut layers[index];
        layer.follow(
            &sightings.iter().copied().filter(|sighting| sighting.layer == index).collect::<Vec<_>>(),
        );
        // So that a lesser layer does not become a copy of this one.
        sightings.retain(|sighting| {
            let tolerance = if sighting.layer == index { OWN_TOLERANCE } else { FOREIGN_TOLERANCE };
            sighting.pair.error(layer.map) > tolerance * tolerance
        });
    }
    let mut births: Vec<Birth> = Vec::new();
    while births.len() < 2 {
        let pairs: Vec<Pair> = sightings.iter().map(|sighting| sighting.pair).collect();
        let Some((map, support)) =
            consensus(&pairs, None, MAP_TOLERANCE).filter(|&(_, support)| support >= BIRTH_SUPPORT)
        else {
            break;
        };
        let agreeing: Vec<Sighting> =
            sightings.extract_if(.., |sighting| sighting.pair.error(map) < OWN_TOLERANCE.powi(2)).collect();
        let step =
            consensus(&steps(&agreeing), None, STEP_TOLERANCE).map_or(Affine::IDENTITY, |(step, _)| step);
        let layer = Layer { map, step, support, members: agreeing.len(), centre: Xy::default() };
        let smallest = (0..layers.len()).min_by_key(|&index| layers[index].members).unwrap_or(0);
        let index = match layers[smallest].members {
            0 => smallest,
            _ if layers.len() < MAX_LAYERS => {
                layers.push(layer);
                layers.len() - 1
            }
            members if 2 * members < layer.members => smallest,
            _ => break,
        };
        layers[index] = layer;
        births
            .push(Birth { layer: index, anchors: agreeing.iter().map(|sighting| sighting.anchor).collect() });
    }
    births
}
