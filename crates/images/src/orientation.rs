//! The eight ways in which a stored picture may be turned and mirrored.

use ndarray::{ArrayView3, Axis};

use crate::Bounds;

/// What makes a stored picture upright: first a transposition, then reversals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    transpose: bool,
    reverse_rows: bool,
    reverse_columns: bool,
}

impl Orientation {
    /// From EXIF's and TIFF's number. Any but 1 to 8 leaves the picture as it is.
    pub(crate) fn from_exif(number: u32) -> Self {
        Self {
            transpose: matches!(number, 5..=8),
            reverse_rows: matches!(number, 3 | 4 | 7 | 8),
            reverse_columns: matches!(number, 2 | 3 | 6 | 7),
        }
    }

    /// A box on a picture of the `stored` size, on the upright one.
    pub fn turn(self, bounds: Bounds, stored: [usize; 2]) -> Bounds {
        let whole = Bounds::whole(self.size(stored));
        let Bounds { x0, y0, x1, y1 } = bounds;
        let [x0, y0, x1, y1] = if self.transpose { [y0, x0, y1, x1] } else { [x0, y0, x1, y1] };
        let [x0, x1] = if self.reverse_columns { [whole.x1 - x1, whole.x1 - x0] } else { [x0, x1] };
        let [y0, y1] = if self.reverse_rows { [whole.y1 - y1, whole.y1 - y0] } else { [y0, y1] };
        Bounds { x0, y0, x1, y1 }
    }

    /// From a video's display matrix, which takes (x, y) to (ax + cy, bx + dy), to the nearest quarter turn.
    pub fn from_matrix([a, b, _, c, d, ..]: [i32; 9]) -> Self {
        if b.unsigned_abs() > a.unsigned_abs() {
            Self { transpose: true, reverse_rows: b < 0, reverse_columns: c < 0 }
        } else {
            Self { transpose: false, reverse_rows: d < 0, reverse_columns: a < 0 }
        }
    }

    /// A stored pair of lengths, down and across, as it is when upright.
    pub fn size<T>(self, [height, width]: [T; 2]) -> [T; 2] {
        if self.transpose { [width, height] } else { [height, width] }
    }

    /// Turns an H,W,C view, without a copy.
    pub fn apply<S>(self, mut view: ArrayView3<'_, S>) -> ArrayView3<'_, S> {
        if self.transpose {
            view.swap_axes(0, 1);
        }
        if self.reverse_rows {
            view.invert_axis(Axis(0));
        }
        if self.reverse_columns {
            view.invert_axis(Axis(1));
        }
        view
    }

    /// For each upright row of a picture stored at `size`, the numbers of its stored pixels.
    pub(crate) fn rows(self, size: [usize; 2]) -> impl Iterator<Item = impl Iterator<Item = usize>> {
        let [height, width] = self.size(size);
        let [down, across] = self.size([size[1], 1]);
        (0..height).map(move |y| {
            let start = down * if self.reverse_rows { height - 1 - y } else { y };
            (0..width).map(move |x| start + across * if self.reverse_columns { width - 1 - x } else { x })
        })
    }
}
