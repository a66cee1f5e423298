//! The cells of an FCOS's pyramid, as torchvision's anchors.

use fatwood_images::Bounds;
use ndarray::ArrayView1;

use crate::architectures::Fcos;

/// How many cells from a box's centre one may lie to be responsible for it.
const RADIUS: f32 = 1.5;
/// A level is responsible for boxes whose farthest edge is between so many of its cells away.
const LEAST_REACH: f32 = 4.0;
const MOST_REACH: f32 = 8.0;

#[derive(Clone, Copy)]
pub(super) struct Cell {
    /// Its top left corner in pixels, from which its box is measured.
    x: f32,
    y: f32,
    pub side: f32,
}

/// Those of an input of this height and width: row by row, and the finest level first.
pub(super) fn cells([height, width]: [usize; 2]) -> Vec<Cell> {
    let mut cells = Vec::new();
    for side in Fcos::STRIDES {
        for y in (0..height).step_by(side) {
            cells.extend((0..width).step_by(side).map(|x| Cell {
                x: x as f32,
                y: y as f32,
                side: side as f32,
            }));
        }
    }
    cells
}

impl Cell {
    /// The box that `reaches` so many cells to the left, up, to the right and down.
    pub(super) fn bounds(self, reaches: ArrayView1<f32>) -> Bounds {
        let [left, up, right, down] = [0, 1, 2, 3].map(|edge| reaches[edge] * self.side);
        [self.x - left, self.y - up, self.x + right, self.y + down].into()
    }

    /// In pixels, in the same order. One is negative if the cell is outside.
    fn distances(self, bounds: Bounds) -> [f32; 4] {
        [self.x - bounds.x0, self.y - bounds.y0, bounds.x1 - self.x, bounds.y1 - self.y]
    }

    /// Whether it is to find this box: it lies near the centre, and its level suits the size.
    pub(super) fn is_responsible_for(self, bounds: Bounds) -> bool {
        let across = (self.x - bounds.x0.midpoint(bounds.x1)).abs();
        let down = (self.y - bounds.y0.midpoint(bounds.y1)).abs();
        let distances = self.distances(bounds);
        let farthest = distances.into_iter().fold(0.0, f32::max);
        let [finest, .., coarsest] = Fcos::STRIDES.map(|stride| stride as f32);
        across.max(down) < RADIUS * self.side
            && distances.into_iter().all(|distance| distance > 0.0)
            && (self.side == finest || farthest > LEAST_REACH * self.side)
            && (self.side == coarsest || farthest < MOST_REACH * self.side)
    }

    /// From 1 at the centre of a box that it lies in, to 0 at the edges.
    pub(super) fn centredness(self, bounds: Bounds) -> f64 {
        let [left, up, right, down] = self.distances(bounds).map(f64::from);
        (left.min(right) / left.max(right) * up.min(down) / up.max(down)).sqrt()
    }
}
