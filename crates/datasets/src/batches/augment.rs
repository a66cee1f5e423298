//! Random changes that keep a picture's class.

use rand::{Rng, RngExt};

use crate::{Collection, Frame, Preprocess};

/// A crop's width over its height is at most this factor from the result's.
const MAX_STRETCH: f64 = 4.0 / 3.0;

/// Random changes to each training sample. The default changes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Augment {
    pub(super) flip: bool,
    pub(super) least_area: f64,
}

impl Default for Augment {
    fn default() -> Self {
        Self::none()
    }
}

impl Augment {
    /// No changes.
    pub fn none() -> Self {
        Self { flip: false, least_area: 1.0 }
    }

    /// Crops of 60% of the area or more, and flips where the names of the classes suggest that they do no harm.
    ///
    /// They do harm if half of the classes or more are called like digits or letters (so also if they have no
    /// names), or one has `left` or `right` in its name.
    pub fn suited_to(collection: &Collection) -> Self {
        Self { flip: collection.may_flip(), least_area: 0.6 }
    }

    /// Whether half of the samples are mirrored left to right.
    pub fn flip(self, flip: bool) -> Self {
        Self { flip, ..self }
    }

    /// Keeps a random part of each picture, of `least_area` (above 0) to all of it. 1 turns this off.
    ///
    /// With a [`Preprocess`], the part replaces its resize and crop, much as in torchvision's
    /// `RandomResizedCrop`. Arrays that are used as they are keep their scale: they are shifted, and padded
    /// with zeros.
    pub fn crop(self, least_area: f64) -> Self {
        Self { least_area, ..self }
    }

    /// Whether samples are mirrored.
    pub fn flips(&self) -> bool {
        self.flip
    }

    /// Whether samples are cropped.
    pub fn crops(&self) -> bool {
        self.least_area < 1.0
    }

    /// The size that a large picture may be reduced to while its smallest crop still needs no enlarging.
    pub(super) fn working_size(&self, picture: [usize; 2], result: [usize; 2]) -> [usize; 2] {
        let ratio = |axis: usize| result[axis] as f64 / picture[axis] as f64;
        let scale = (ratio(0).max(ratio(1)) / self.least_area.sqrt()).min(1.0);
        picture.map(|side| ((side as f64 * scale).ceil() as usize).clamp(1, side))
    }

    /// A random part of `frame`, resized to the result of `preprocess`.
    pub(super) fn cut(
        &self,
        frame: &Frame,
        preprocess: &Preprocess,
        random: &mut impl Rng,
    ) -> fatwood_video_io::Result<Frame> {
        let ([_, height, width], picture) = (preprocess.shape(), [frame.height(), frame.width()]);
        let result = [height, width];
        let area = random.random_range(self.least_area..=1.0);
        let stretch = MAX_STRETCH.powf(random.random_range(-0.5..=0.5));
        // Of the largest part with the result's proportions, so that a panorama is not squeezed.
        let scale = (height as f64 / picture[0] as f64).max(width as f64 / picture[1] as f64) / area.sqrt();
        let side =
            |axis: usize, scale: f64| ((picture[axis] as f64 * scale).round() as usize).max(result[axis]);
        let size = [side(0, scale * stretch), side(1, scale / stretch)];
        let origin = [0, 1].map(|axis| random.random_range(0..=size[axis] - result[axis]));
        frame.resize_and_crop(size, preprocess.filter(), origin, result)
    }

    /// Moves each plane of `size` in `values` by one random offset.
    pub(super) fn shift(
        &self,
        values: &mut [f32],
        size @ [height, width]: [usize; 2],
        random: &mut impl Rng,
    ) {
        let [down, right] = size.map(|side| {
            let most = (side as f64 * (1.0 - self.least_area.sqrt()) / 2.0).round() as i64;
            random.random_range(-most..=most) as isize
        });
        for plane in values.chunks_exact_mut(height * width) {
            slide(plane, down * width as isize);
            plane.chunks_exact_mut(width).for_each(|row| slide(row, right));
        }
    }
}

/// Moves `values` towards their end, and zeroes what that uncovers.
fn slide(values: &mut [f32], by: isize) {
    let (gap, kept) = (by.unsigned_abs(), values.len() - by.unsigned_abs());
    if by > 0 {
        values.copy_within(..kept, gap);
        values[..gap].fill(0.0);
    } else {
        values.copy_within(gap.., 0);
        values[kept..].fill(0.0);
    }
}
