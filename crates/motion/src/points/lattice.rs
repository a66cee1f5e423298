//! Evenly spaced places in a frame.

use super::geometry::{Xy, xy};
use super::picture::Picture;

#[derive(Clone, Copy)]
pub(super) struct Lattice {
    pub(super) columns: usize,
    pub(super) rows: usize,
    cell: Xy,
}

impl Lattice {
    /// The centres of `columns` by `rows` cells that fill a frame.
    pub(super) fn new([height, width]: [usize; 2], columns: usize, rows: usize) -> Self {
        Self { columns, rows, cell: xy(width as f32 / columns as f32, height as f32 / rows as f32) }
    }

    /// With places at most `spacing` apart.
    pub(super) fn over(picture: &Picture, spacing: usize) -> Self {
        let Picture { height, width, .. } = *picture;
        Self::new([height, width], width.div_ceil(spacing), height.div_ceil(spacing))
    }

    pub(super) fn len(self) -> usize {
        self.columns * self.rows
    }

    /// Row by row.
    pub(super) fn places(self) -> impl Iterator<Item = Xy> {
        let centre = |index: usize, cell: f32| (index as f32 + 0.5) * cell - 0.5;
        (0..self.len()).map(move |index| {
            xy(centre(index % self.columns, self.cell.x), centre(index / self.columns, self.cell.y))
        })
    }

    /// The indices of the places that are less than `reach` cells from `place` along both axes.
    pub(super) fn around(self, place: Xy, reach: f32) -> impl Iterator<Item = usize> {
        let near = |at: f32, cell: f32, count: usize| {
            let at = (at + 0.5) / cell - 0.5;
            ((at - reach + 1.0) as usize).min(count - 1)..=((at + reach) as usize).min(count - 1)
        };
        let columns = near(place.x, self.cell.x, self.columns);
        near(place.y, self.cell.y, self.rows)
            .flat_map(move |row| columns.clone().map(move |column| row * self.columns + column))
    }
}
