use fatwood_video_io::{Filter, Frame};
use ndarray::{Array3, Axis};

use crate::error::{Error, ErrorKind};

/// The longest side that a model may ask an image to be resized or cropped to, before the aspect ratio.
const MAX_SIDE: usize = 4096;

pub(crate) const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
pub(crate) const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];

/// What a model expects to be done to a picture: an antialiased resize, a crop from the centre, and a
/// normalization of each channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Preprocess {
    pub(crate) resize: Resize,
    pub(crate) filter: Filter,
    /// Height and width.
    pub(crate) crop: [usize; 2],
    pub(crate) rounding: Rounding,
    /// What a byte is multiplied by before the mean is taken off.
    pub(crate) scale: f32,
    pub(crate) mean: [f32; 3],
    pub(crate) std: [f32; 3],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resize {
    /// Keeps the aspect ratio; the long side rounds down.
    ShortSide(usize),
    /// To this height and width.
    Exact([usize; 2]),
}

/// Where a crop starts when an odd number of pixels is left over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    /// As torchvision and timm.
    TiesToEven,
    /// As transformers.
    Down,
}

impl Preprocess {
    /// The shape of each result: 3, height, width.
    pub fn shape(&self) -> [usize; 3] {
        [3, self.crop[0], self.crop[1]]
    }

    /// The network's input for one picture.
    pub fn apply(&self, frame: &Frame) -> Result<Array3<f32>, Error> {
        let (size, corner) = self.geometry([frame.height(), frame.width()]);
        let cropped = frame.resize_and_crop(size, self.filter, corner, self.crop)?;
        let (bytes, mut values) = (cropped.view(), Array3::zeros(self.shape()));
        for (channel, mut plane) in values.outer_iter_mut().enumerate() {
            let (mean, std) = (self.mean[channel], self.std[channel]);
            let normalize =
                |value: &mut f32, &byte: &u8| *value = (f32::from(byte) * self.scale - mean) / std;
            plane.zip_mut_with(&bytes.index_axis(Axis(2), channel), normalize);
        }
        Ok(values)
    }

    /// The size that a picture is resized to, and where the crop starts in that.
    fn geometry(&self, picture: [usize; 2]) -> ([usize; 2], [usize; 2]) {
        let size = match self.resize {
            Resize::ShortSide(short) => picture.map(|side| side * short / picture[0].min(picture[1])),
            Resize::Exact(size) => size,
        };
        let corner = [0, 1].map(|axis| match (size[axis] - self.crop[axis], self.rounding) {
            (excess, Rounding::TiesToEven) => (excess as f64 / 2.0).round_ties_even() as usize,
            (excess, Rounding::Down) => excess / 2,
        });
        (size, corner)
    }

    /// Checks settings that came from a file.
    pub(crate) fn checked(self) -> Result<Self, Error> {
        let Self { crop, scale, mean, std, .. } = self;
        let least = match self.resize {
            Resize::ShortSide(short) => [short; 2],
            Resize::Exact(size) => size,
        };
        let fault = if !(0..2)
            .all(|axis| 0 < crop[axis] && crop[axis] <= least[axis] && least[axis] <= MAX_SIDE)
        {
            format!(
                "cannot crop {crop:?} from pictures resized to {least:?}; the longest side allowed is {MAX_SIDE}"
            )
        } else if !(0..3).all(|channel| ((255.0 * scale - mean[channel]) / std[channel]).is_finite()) {
            format!("cannot normalize by the mean {mean:?} and the deviation {std:?}")
        } else {
            return Ok(self);
        };
        Err(Error::new(ErrorKind::Config, fault))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn geometry_rounds_as_each_library_does() {
        let geometry = |short, rounding, picture| {
            let (resize, crop) = (Resize::ShortSide(short), [224; 2]);
            let (filter, mean, std) = (Filter::Bicubic, IMAGENET_MEAN, IMAGENET_STD);
            Preprocess { resize, filter, crop, rounding, scale: 1.0, mean, std }.geometry(picture)
        };
        // Half of an excess of 11 is 6 in Python's rounding, and half of 129 is 64.
        assert_eq!(geometry(235, Rounding::TiesToEven, [300, 451]), ([235, 353], [6, 64]));
        assert_eq!(geometry(235, Rounding::Down, [451, 300]), ([353, 235], [64, 5]));
        assert_eq!(geometry(256, Rounding::Down, [1, 1]), ([256, 256], [16, 16]));
    }
}
