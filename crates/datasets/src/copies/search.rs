//! Finding the near copies among many pictures, with a bounded number of comparisons for each.
//!
//! Random trees sort the spectra into small leaves, in which near ones tend to meet. Each picture is then aligned with
//! the few nearest that it met. However alike the pictures are, a leaf does not grow, so the time is n log n.

use std::sync::{Mutex, PoisonError};

use rand::RngExt;
use rayon::prelude::*;

use super::align::misfit;
use super::look::{Look, Spectrum, distance};
use super::sets::Sets;
use crate::random::{Purpose, generator};

const LEAF: usize = 64;
/// The number of trees in each round. The first has all pictures. A picture with many copies may have met none but
/// those, so the later rounds join sets that large to each other.
const TREES: [usize; 5] = [12, 3, 3, 3, 3];
/// How many of a picture's nearest are remembered. The last tells how near mere look-alikes come.
const KEPT: usize = 8;
/// How many of them may be aligned with it.
const TRIED: usize = 4;
/// About the distance between two unrelated pictures of one kind.
const FAR: u32 = 2000;

/// A picture is aligned if it is this near, or this share of the way to the look-alikes.
const NEAR: u32 = 1150;
const NEARER: f32 = 0.85;
/// Within this share of the way to the look-alikes, a picture stands out from them, and needs less proof.
const OUTSTANDING: f32 = 0.62;
/// The misfit of textures that a copy may have, and one that stands out.
const TEXTURE: f32 = 0.085;
const OUTSTANDING_TEXTURE: f32 = 0.12;
/// Strong compression spoils a small picture's texture. Its edges may prove it a copy, if it stands out and has not moved.
const UNMOVED_EDGES: f32 = 0.085;
const UNMOVED: f32 = 0.035;

/// Joins the pictures that are near copies. Each look has its number in `sets`.
pub(super) fn join_near_copies(looks: &[(usize, &Look)], sets: &mut Sets) {
    let spectra: Vec<_> = looks.par_iter().map(|(_, look)| look.spectra()).collect();
    let mut pictures: Vec<_> = (0..looks.len()).collect();
    for (round, trees) in TREES.into_iter().enumerate() {
        let firsts = sets.firsts();
        let firsts: Vec<_> = looks.iter().map(|&(number, _)| firsts[number]).collect();
        if round > 0 {
            let mut sizes = std::collections::HashMap::<_, usize>::new();
            firsts.iter().for_each(|first| *sizes.entry(first).or_default() += 1);
            pictures = (0..looks.len()).filter(|&picture| sizes[&firsts[picture]] > TRIED / 2).collect();
        }
        let forest = Forest { spectra: spectra.as_flattened(), firsts: &firsts, round };
        let nearest = forest.nearest(&pictures, trees);

        let copies: Vec<_> = candidates(&nearest)
            .into_par_iter()
            .filter(|&([one, other], stands_out)| is_copy(looks[one].1, looks[other].1, stands_out))
            .collect();
        if copies.is_empty() && round > 0 {
            return;
        }
        copies.into_iter().for_each(|([one, other], _)| sets.join(looks[one].0, looks[other].0));
    }
}

/// Each pair that is worth an alignment, once, and whether it stands out.
fn candidates(nearest: &[Nearest]) -> Vec<([usize; 2], bool)> {
    let mut pairs = Vec::new();
    for (one, Nearest(list)) in nearest.iter().enumerate() {
        for &(distance, other) in list[..TRIED].iter().filter(|&&(distance, _)| distance < FAR) {
            let way = distance as f32 / list[KEPT - 1].0 as f32;
            if distance < NEAR || way < NEARER {
                pairs.push(([one.min(other), one.max(other)], way < OUTSTANDING));
            }
        }
    }
    pairs.par_sort_unstable_by_key(|&(pair, stands_out)| (pair, !stands_out));
    pairs.dedup_by_key(|(pair, _)| *pair);
    pairs
}

fn is_copy(one: &Look, other: &Look, stands_out: bool) -> bool {
    let Some(misfit) = one.has_colours_of(other).then(|| misfit(one, other)).flatten() else { return false };
    let is_unmoved_copy = misfit.motion < UNMOVED && misfit.edges < UNMOVED_EDGES;
    misfit.texture < TEXTURE || stands_out && (misfit.texture < OUTSTANDING_TEXTURE || is_unmoved_copy)
}

/// Pictures with their distances, the nearest first. The order in which they were offered does not matter.
#[derive(Clone, Copy)]
struct Nearest([(u32, usize); KEPT]);

impl Nearest {
    const NONE: Self = Self([(FAR, 0); KEPT]);

    fn offer(&mut self, offered @ (_, picture): (u32, usize)) {
        if offered >= self.0[KEPT - 1] {
            return;
        }
        let known = self.0.iter().position(|&(distance, other)| other == picture && distance < FAR);
        let replaced = &mut self.0[known.unwrap_or(KEPT - 1)];
        *replaced = offered.min(*replaced);
        self.0.sort_unstable();
    }
}

/// A point is an index into `spectra`, where each picture has two.
struct Forest<'a> {
    spectra: &'a [Spectrum],
    /// Each picture's set. Those of one set need not meet again.
    firsts: &'a [usize],
    round: usize,
}

impl Forest<'_> {
    /// For each picture, the nearest that it met in so many trees of `pictures`.
    fn nearest(&self, pictures: &[usize], trees: usize) -> Vec<Nearest> {
        let nearest: Vec<_> = self.firsts.iter().map(|_| Mutex::new(Nearest::NONE)).collect();
        // Trees of one leaf are all the same.
        let trees = if 2 * pictures.len() <= LEAF { 1 } else { trees };
        (0..trees).into_par_iter().for_each(|tree| {
            let points = pictures.iter().flat_map(|picture| [(0, 2 * picture), (0, 2 * picture + 1)]);
            let mut points: Vec<_> = points.collect();
            self.divide(&mut points, tree, 1);
            points.par_chunks(LEAF).for_each(|leaf| self.compare(leaf, &nearest));
        });
        nearest.into_iter().map(|list| list.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
    }

    /// Halves the points by which of two random ones they are nearer to, and so on down to the leaves. The number
    /// beside each is room for that.
    fn divide(&self, points: &mut [(i32, usize)], tree: usize, node: usize) {
        if points.len() <= LEAF {
            return;
        }
        let mut random = generator(Purpose::Search, self.round as u64, tree, node);
        let [left, right] = [(); 2].map(|()| &self.spectra[points[random.random_range(0..points.len())].1]);
        for (side, point) in &mut *points {
            *side =
                distance(&self.spectra[*point], left) as i32 - distance(&self.spectra[*point], right) as i32;
        }
        // A selection leaves an order that may differ between versions of Rust, and with it the next two points.
        points.sort_unstable();
        let (first, second) = points.split_at_mut(points.len().div_ceil(2 * LEAF) * LEAF);
        rayon::join(|| self.divide(first, tree, 2 * node), || self.divide(second, tree, 2 * node + 1));
    }

    fn compare(&self, leaf: &[(i32, usize)], nearest: &[Mutex<Nearest>]) {
        let members: Vec<_> =
            leaf.iter().map(|&(_, point)| (point / 2, self.firsts[point / 2], self.spectra[point])).collect();
        for (picture, first, spectrum) in &members {
            let mut list = nearest[*picture].lock().unwrap_or_else(PoisonError::into_inner);
            for (other, _, other_spectrum) in members.iter().filter(|(_, other, _)| other != first) {
                list.offer((distance(spectrum, other_spectrum), *other));
            }
        }
    }
}
