//! Boxes around objects.

use serde::{Deserialize, Serialize};

/// An upright box. It is stored as `[x0, y0, x1, y1]`.
///
/// Whole coordinates are pixels' edges, as in COCO: a whole picture is `[0, 0, width, height]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 4]", into = "[f32; 4]")]
pub struct Bounds {
    /// The left edge.
    pub x0: f32,
    /// The top edge.
    pub y0: f32,
    /// The right edge.
    pub x1: f32,
    /// The bottom edge.
    pub y1: f32,
}

impl Bounds {
    /// From the centre's x and y, the width and the height.
    pub fn from_centre([x, y, width, height]: [f32; 4]) -> Self {
        [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0].into()
    }

    /// From the left edge, the top edge, the width and the height.
    pub fn from_corner([x, y, width, height]: [f32; 4]) -> Self {
        [x, y, x + width, y + height].into()
    }

    /// All of a picture of this height and width.
    pub fn whole([height, width]: [usize; 2]) -> Self {
        [0.0, 0.0, width as f32, height as f32].into()
    }

    /// From left to right.
    pub fn width(self) -> f32 {
        self.x1 - self.x0
    }

    /// From top to bottom.
    pub fn height(self) -> f32 {
        self.y1 - self.y0
    }

    /// It is 0 if two edges have changed places.
    pub fn area(self) -> f32 {
        self.width().max(0.0) * self.height().max(0.0)
    }

    /// The part that lies in `other`. It has no area if there is none.
    #[must_use]
    pub fn within(self, other: Self) -> Self {
        let across = |x: f32| x.max(other.x0).min(other.x1);
        let down = |y: f32| y.max(other.y0).min(other.y1);
        [across(self.x0), down(self.y0), across(self.x1), down(self.y1)].into()
    }

    /// With each x and each y multiplied.
    #[must_use]
    pub fn scaled(self, across: f32, down: f32) -> Self {
        [self.x0 * across, self.y0 * down, self.x1 * across, self.y1 * down].into()
    }

    /// Moved so far.
    #[must_use]
    pub fn moved(self, right: f32, down: f32) -> Self {
        [self.x0 + right, self.y0 + down, self.x1 + right, self.y1 + down].into()
    }

    /// The area of the intersection over that of the union, from 0 to 1.
    pub fn iou(self, other: Self) -> f32 {
        match self.within(other).area() {
            shared if shared > 0.0 => shared / (self.area() + other.area() - shared),
            _ => 0.0,
        }
    }
}

impl From<[f32; 4]> for Bounds {
    fn from([x0, y0, x1, y1]: [f32; 4]) -> Self {
        Self { x0, y0, x1, y1 }
    }
}

impl From<Bounds> for [f32; 4] {
    fn from(Bounds { x0, y0, x1, y1 }: Bounds) -> Self {
        [x0, y0, x1, y1]
    }
}

/// Non-maximum suppression, as torchvision's `batched_nms`: the places of the boxes that stay.
///
/// `ranked` has each box with its class, the likeliest first. One goes if its [IoU](Bounds::iou) with an earlier one of
/// its class that stays is above `iou`. The work is done as the places are asked for, so `take` bounds it.
pub fn suppress(ranked: impl IntoIterator<Item = (Bounds, usize)>, iou: f32) -> impl Iterator<Item = usize> {
    let mut kept: Vec<(Bounds, usize)> = Vec::new();
    ranked.into_iter().enumerate().filter_map(move |(place, (bounds, class))| {
        if kept.iter().any(|&(other, its_class)| its_class == class && bounds.iou(other) > iou) {
            return None;
        }
        kept.push((bounds, class));
        Some(place)
    })
}
