//! Searches a whole frame for a few lost anchors. Those that are found lead their layer and their neighbours back.

use pulp::Simd;
use rayon::prelude::*;

use super::geometry::{Xy, xy};
use super::lattice::Lattice;
use super::layers::Layer;
use super::picture::{Picture, offset};
use super::point::{Found, Point};
use super::scene::Scene;
use super::template::{Match, Template, View};
use crate::lanes::{LANES, with_lanes};

const SEARCHES_PER_FRAME: usize = 8;
const PEAKS: usize = 4;

/// The rows and columns of a patch that the search compares.
const LINES: [usize; 4] = [0, 2, 5, 7];

/// So many neighbours must be found beside an anchor.
const WITNESSES: usize = 2;

/// Every other pixel of every other row, for each channel.
struct Coarse {
    width: usize,
    channels: [Vec<f32>; 3],
}

pub(super) fn refind(
    scene: &Scene<'_>,
    anchors: &mut [Point],
    lattice: Lattice,
    layers: &[Layer],
    turn: usize,
) {
    // A rigid point on a measured layer is known to be hidden, and all that a search could find is its double.
    let is_lost =
        |anchor: &Point| anchor.found.is_none() && !(anchor.is_rigid && layers[anchor.layer].is_held());
    let is_worth = |&index: &usize| is_lost(&anchors[index]) && anchors[index].is_corner();
    let lost: Vec<usize> = (0..anchors.len()).filter(is_worth).collect();
    if lost.is_empty() {
        return;
    }
    let coarse = Coarse::new(scene.picture);
    let searches = SEARCHES_PER_FRAME.min(lost.len());
    let search = |number: usize| -> Option<Vec<(usize, Match)>> {
        // Spread over the lost, and elsewhere in each frame.
        let seed = &anchors[lost[(number * lost.len() / searches + turn * 7) % lost.len()]];
        let view = scene.view(layers[seed.layer].map.linear);
        let at = coarse.find(seed, view)?.at;
        let fits = lattice.around(seed.origin, 2.5).filter_map(|index| {
            let anchor =
                Some(&anchors[index]).filter(|anchor| is_lost(anchor) && anchor.sureness.mean() > 0.4)?;
            let guess = at + view.linear * (anchor.origin - seed.origin);
            Some((index, Template::new(&anchor.first).align(view, guess))).filter(|(_, fit)| fit.convinces())
        });
        Some(fits.collect::<Vec<_>>()).filter(|fits| fits.len() > WITNESSES)
    };
    let found: Vec<(usize, Match)> =
        (0..searches).into_par_iter().filter_map(search).flatten_iter().collect();
    for (index, fit) in found {
        anchors[index].found = Some(Found { fit, is_first: true });
        anchors[index].is_visible = false;
    }
}

impl Coarse {
    fn new(picture: &Picture) -> Self {
        let rows = || (0..picture.height).step_by(2).map(|y| picture.row(y));
        let channel = |channel: usize| {
            let mut values = Vec::new();
            rows().for_each(|row| values.extend(row.chunks(2).map(|pair| pair[0][channel])));
            values
        };
        Self { width: picture.width.div_ceil(2), channels: [0, 1, 2].map(channel) }
    }

    /// Where `anchor` is, if one place alone looks like it.
    fn find(&self, anchor: &Point, view: View<'_>) -> Option<Match> {
        let len = self.channels[0].len();
        let mut errors = vec![0.0; len];
        let mut range = 0..len;
        for (row, column) in LINES.into_iter().flat_map(|row| LINES.map(|column| (row, column))) {
            let Xy { x, y } = view.linear * xy(offset(column), offset(row)) * 0.5;
            // Rows run on into each other, which spoils only places at the edges.
            let shift = y.round() as isize * self.width as isize + x.round() as isize;
            range = range.start.max(shift.min(0).unsigned_abs())
                ..range.end.min(len.saturating_add_signed(-shift));
            let seen =
                self.channels.each_ref().map(|values| values.get(range.start.saturating_add_signed(shift)..));
            let colour = [0, 1, 2].map(|channel| view.gain * anchor.first[channel][row * LANES + column]);
            let seen = [seen[0]?, seen[1]?, seen[2]?];
            let errors = errors.get_mut(range.clone())?;
            with_lanes!(add_errors(errors, seen, colour));
        }
        let template = Template::new(&anchor.first);
        let mut fits = Vec::new();
        for _ in 0..PEAKS {
            let least = with_lanes!(least(&errors[range.clone()]));
            let Some(peak) = range.clone().find(|&index| errors[index] == least) else { break };
            fits.push(template.align(view, xy((peak % self.width) as f32, (peak / self.width) as f32) * 2.0));
            for row in -2..=2 {
                let middle = peak.saturating_add_signed(row * self.width as isize);
                errors.iter_mut().skip(middle.saturating_sub(2)).take(5).for_each(|error| *error = f32::MAX);
            }
        }
        let best = *fits.iter().min_by(|a, b| a.misfit.total_cmp(&b.misfit))?;
        let is_rival =
            |fit: &Match| (fit.at - best.at).length() > 4.0 && fit.misfit < 1.3 * best.misfit + 0.02;
        (best.convinces() && !fits.iter().any(is_rival)).then_some(best)
    }
}

#[inline(always)]
fn add_errors(_: impl Simd, errors: &mut [f32], [red, green, blue]: [&[f32]; 3], colour: [f32; 3]) {
    for (((error, red), green), blue) in errors.iter_mut().zip(red).zip(green).zip(blue) {
        *error += (red - colour[0]).abs() + (green - colour[1]).abs() + (blue - colour[2]).abs();
    }
}

/// Floats that are not negative are ordered as their bits are, and the least of integers is found in vectors.
#[inline(always)]
fn least(_: impl Simd, errors: &[f32]) -> f32 {
    f32::from_bits(errors.iter().fold(u32::MAX, |least, error| least.min(error.to_bits())))
}
