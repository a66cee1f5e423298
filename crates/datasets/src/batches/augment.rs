//! Random changes that keep a picture's class.

use rand::{Rng, RngExt};

use crate::{Collection, Error, Frame, Preprocess, Result};

/// A crop's width over its height is at most this factor from the result's.
const MAX_STRETCH: f64 = 4.0 / 3.0;

/// Random changes to each training sample. The default changes nothing.
///
/// They come in this order: the crop, TrivialAugment, the rotation, colour jitter, the normalization, the flips,
/// erasing, and the mixing of a batch. Each has random numbers of its own, so turning one on leaves the others' as
/// they were. TrivialAugment, the rotation and the jitter need pictures of bytes, in grey or RGB.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Augment {
    pub(super) flip: bool,
    pub(super) least_area: f64,
    squash: bool,
    pub(super) vertical_flip: bool,
    pub(super) trivial: bool,
    pub(super) degrees: f64,
    /// Brightness, contrast, saturation and hue.
    pub(super) jitter: [f64; 4],
    pub(super) erase: f64,
    pub(super) mixup: f64,
    pub(super) cutmix: f64,
}

impl Default for Augment {
    fn default() -> Self {
        Self::none()
    }
}

impl Augment {
    /// No changes.
    pub fn none() -> Self {
        Self {
            flip: false,
            least_area: 1.0,
            squash: false,
            vertical_flip: false,
            trivial: false,
            degrees: 0.0,
            jitter: [0.0; 4],
            erase: 0.0,
            mixup: 0.0,
            cutmix: 0.0,
        }
    }

    /// Crops of 60% of the area or more, and flips where the names of the classes suggest that they do no harm.
    ///
    /// They do harm if half of the classes or more are called like digits or letters (so also if they have no
    /// names), or one has `left` or `right` in its name.
    pub fn suited_to(collection: &Collection) -> Self {
        Self { flip: collection.may_flip(), least_area: 0.6, ..Self::none() }
    }

    /// Whether half of the samples are mirrored left to right.
    pub fn flip(self, flip: bool) -> Self {
        Self { flip, ..self }
    }

    /// Keeps a random part of each picture, of `least_area` (above 0) to all of it. 1 turns this off.
    ///
    /// With a [`Preprocess`], the part replaces its resize and crop, much as in torchvision's
    /// `RandomResizedCrop`. Arrays that are used as they are keep their scale: they are shifted, and padded
    /// with zeros. With a [`Framing`](crate::Framing), the picture may also shrink to that share of its area.
    pub fn crop(self, least_area: f64) -> Self {
        Self { least_area, ..self }
    }

    /// Whether a crop has about the picture's proportions and is squashed to the result's, as by
    /// [`Resize::Exact`](crate::Resize::Exact). By default it has about the result's.
    pub fn squash(self, squash: bool) -> Self {
        Self { squash, ..self }
    }

    /// Whether half of the samples are mirrored top to bottom.
    pub fn vertical_flip(self, vertical_flip: bool) -> Self {
        Self { vertical_flip, ..self }
    }

    /// Whether each sample gets one of 14 changes at one of 31 strengths, as by torchvision's `TrivialAugmentWide()`.
    pub fn trivial(self, trivial: bool) -> Self {
        Self { trivial, ..self }
    }

    /// Turns each sample by up to so many degrees either way, as torchvision's `RandomRotation(degrees)` does.
    pub fn rotate(self, degrees: f64) -> Self {
        Self { degrees, ..self }
    }

    /// As torchvision's `ColorJitter`: in a random order, the first three are multiplied by factors that lie up to so
    /// far from 1, and the hue is turned by up to this share of the wheel, which is at most 0.5.
    pub fn color_jitter(self, brightness: f64, contrast: f64, saturation: f64, hue: f64) -> Self {
        Self { jitter: [brightness, contrast, saturation, hue], ..self }
    }

    /// With this probability, zeroes a rectangle of 2 to 33% of the area, as torchvision's `RandomErasing(p)` does.
    pub fn erase(self, probability: f64) -> Self {
        Self { erase: probability, ..self }
    }

    /// Blends each batch with itself in reverse order, in a share from Beta(`alpha`, `alpha`), as timm's
    /// `Mixup(mixup_alpha)` does. 0 turns this off. [`Batch::mixed`](crate::Batch::mixed) tells what was done.
    pub fn mixup(self, alpha: f64) -> Self {
        Self { mixup: alpha, ..self }
    }

    /// As [`mixup`](Self::mixup), but pastes a rectangle, as timm's `Mixup(cutmix_alpha)` does. With both, each gets
    /// half of the batches.
    pub fn cutmix(self, alpha: f64) -> Self {
        Self { cutmix: alpha, ..self }
    }

    /// Fails if a setting is out of range. Batches check this too.
    ///
    /// # Errors
    ///
    /// One that names the setting and its range.
    pub fn check(&self) -> Result<()> {
        let [brightness, contrast, saturation, hue] = self.jitter;
        if !(self.least_area > 0.0 && self.least_area <= 1.0) {
            let cause = format_args!("a crop keeps above 0 and up to 1 of the area, not {}", self.least_area);
            return Err(Error::invalid_argument(cause));
        }
        let limits = [
            ("the rotation, in degrees,", self.degrees, 360.0),
            ("the jitter of brightness", brightness, 10.0),
            ("the jitter of contrast", contrast, 10.0),
            ("the jitter of saturation", saturation, 10.0),
            ("the jitter of hue", hue, 0.5),
            ("the probability of erasing", self.erase, 1.0),
            ("mixup's alpha", self.mixup, 100.0),
            ("CutMix's alpha", self.cutmix, 100.0),
        ];
        match limits.into_iter().find(|(_, value, most)| !(0.0..=*most).contains(value)) {
            Some((name, value, most)) => {
                Err(Error::invalid_argument(format_args!("{name} must be from 0 to {most}, not {value}")))
            }
            None => Ok(()),
        }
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
        [0, 1].map(|axis| {
            let scale = if self.squash { ratio(axis) / self.least_area.sqrt() } else { scale };
            ((picture[axis] as f64 * scale).ceil() as usize).clamp(1, picture[axis])
        })
    }

    /// A random part of `frame`, resized to the result of `preprocess`.
    pub(super) fn cut(
        &self,
        frame: &Frame,
        preprocess: &Preprocess,
        random: &mut impl Rng,
    ) -> fatwood_video_io::Result<Frame> {
        let [_, height, width] = preprocess.shape();
        let result = [height, width];
        let picture = if self.squash { result } else { [frame.height(), frame.width()] };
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
    pub(super) fn shift<T: Copy + Default>(
        &self,
        values: &mut [T],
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
fn slide<T: Copy + Default>(values: &mut [T], by: isize) {
    let gap = by.unsigned_abs();
    let kept = values.len() - by.unsigned_abs();
    if by > 0 {
        values.copy_within(..kept, gap);
        values[..gap].fill(T::default());
    } else {
        values.copy_within(gap.., 0);
        values[kept..].fill(T::default());
    }
}
