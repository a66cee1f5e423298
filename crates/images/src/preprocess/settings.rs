//! The settings of a [`Preprocess`], and their check.

use serde::{Deserialize, Serialize};

use crate::{Error, Filter, Preprocess, Result};

/// The longest side that a picture may be resized or cropped to, before the aspect ratio.
pub(crate) const MAX_SIDE: usize = 4096;

/// The size that a [`Preprocess`] gives a picture before it crops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resize {
    /// Keeps the aspect ratio; the long side rounds down.
    ShortSide(usize),
    /// To this height and width.
    Exact([usize; 2]),
}

impl Resize {
    /// The height and width that every result has at least.
    pub(crate) fn least(self) -> [usize; 2] {
        match self {
            Self::ShortSide(short) => [short; 2],
            Self::Exact(size) => size,
        }
    }
}

/// Where a centre crop starts when an odd number of pixels is left over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rounding {
    /// As torchvision and timm.
    TiesToEven,
    /// As transformers.
    Down,
}

/// Makes a [`Preprocess`]. [`Preprocess::builder`] starts one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct PreprocessBuilder {
    pub(crate) resize: Resize,
    pub(crate) filter: Filter,
    pub(crate) crop: [usize; 2],
    pub(crate) rounding: Rounding,
    pub(crate) scale: f32,
    pub(crate) mean: Vec<f32>,
    pub(crate) std: Vec<f32>,
}

impl PreprocessBuilder {
    pub(crate) fn new(resize: Resize) -> Self {
        Self {
            resize,
            filter: Filter::Bilinear,
            crop: resize.least(),
            rounding: Rounding::TiesToEven,
            scale: 1.0 / 255.0,
            mean: vec![0.0; 3],
            std: vec![1.0; 3],
        }
    }

    /// How the resize weighs pixels. The default is bilinear.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Keeps this height and width from the centre.
    pub fn center_crop(self, crop: [usize; 2]) -> Self {
        Self { crop, ..self }
    }

    /// Where the crop starts. The default is torchvision's way.
    pub fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    /// What a byte is multiplied by first. The default is 1/255.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Takes `mean` off and divides by `std`. Three values each give RGB, and one each gives grey.
    pub fn normalize(self, mean: &[f32], std: &[f32]) -> Self {
        Self { mean: mean.into(), std: std.into(), ..self }
    }

    /// Checks the settings.
    ///
    /// # Errors
    /// If the crop is empty or may not fit, a side is past 4096, there are neither 1 nor 3 channels, or the
    /// results would not be finite.
    pub fn build(self) -> Result<Preprocess> {
        let Self { crop, scale, mean, std, .. } = &self;
        let least = self.resize.least();
        if !(0..2).all(|axis| 0 < crop[axis] && crop[axis] <= least[axis] && least[axis] <= MAX_SIDE) {
            return Err(Error::input(format_args!(
                "cannot crop {crop:?} from pictures resized to {least:?}; the longest side allowed is {MAX_SIDE}"
            )));
        }
        if !matches!((mean.len(), std.len()), (1, 1) | (3, 3))
            || !mean.iter().zip(std).all(|(mean, std)| ((255.0 * scale - mean) / std).is_finite())
        {
            return Err(Error::input(format_args!(
                "cannot normalize by the mean {mean:?} and the deviation {std:?}"
            )));
        }
        Ok(Preprocess(self))
    }
}

impl TryFrom<PreprocessBuilder> for Preprocess {
    type Error = Error;

    fn try_from(builder: PreprocessBuilder) -> Result<Self> {
        builder.build()
    }
}

impl From<Preprocess> for PreprocessBuilder {
    fn from(preprocess: Preprocess) -> Self {
        preprocess.0
    }
}
