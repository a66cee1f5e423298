//! Every pixel, each carried by the one of the tracked points around it that suits it best.

use rayon::prelude::*;

use super::geometry::xy;
use super::group::Group;
use super::lattice::Lattice;
use super::picture::{Picture, contrast};
use super::scene::Scale;

const SPACING: usize = 4;

/// A pixel whose colour has changed so much more than its carrier's is hidden.
const HIDDEN: f32 = 90.0;
/// A hidden carrier is chosen only if it is so much more alike.
const HIDDEN_CARRIER: f32 = 45.0;

pub(super) struct Dense {
    /// The queries' frame.
    first: Picture,
    pub(super) carriers: Lattice,
}

impl Dense {
    pub(super) fn new(first: &Picture) -> Self {
        Self { first: first.clone(), carriers: Lattice::over(first, SPACING) }
    }

    /// Fills `tracks` with the x, y and visibility of every pixel in rows of `width`.
    pub(super) fn fill(
        &self,
        group: &Group,
        picture: &Picture,
        scale: Scale,
        width: usize,
        tracks: &mut [[f32; 3]],
    ) {
        let change = |colour, at| contrast(colour, picture.at(at).map(|value| value / group.gain));
        let carriers = group
            .queries()
            .par_iter()
            .map(|point| (point, group.motion(point), change(point.colour, point.at)));
        let carriers: Vec<_> = carriers.collect();
        tracks.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            for (x, track) in row.iter_mut().enumerate() {
                let origin = scale.shrink(xy(x as f32, y as f32));
                let colour = self.first.at(origin);
                let options = self.carriers.around(origin, 1.0).map(|index| {
                    let (carrier, motion, own_change) = carriers[index];
                    let at = motion.apply(origin);
                    let change = (change(colour, at) - own_change).max(0.0);
                    let cost = contrast(colour, carrier.colour)
                        + if carrier.is_visible { change } else { HIDDEN_CARRIER };
                    (cost, at, carrier.is_visible && change < HIDDEN && picture.holds(at))
                });
                let (_, at, is_visible) =
                    options.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a place is always near");
                let at = scale.enlarge(at);
                *track = [at.x, at.y, u8::from(is_visible).into()];
            }
        });
    }
}
