//! How published weights see pictures.

use fatwood_video_io::{Filter, Resize};

use crate::{Error, Preprocess};

/// A [`Preprocess`] that can stand in a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    /// The side of the central square that the network sees.
    pub crop: usize,
    /// The short side before that crop.
    resized: usize,
    /// Whether the long side is brought to that length too.
    is_squashed: bool,
    filter: Filter,
    /// Each channel's mean, and each one's deviation.
    statistics: &'static [[f32; 3]; 2],
}

/// With ImageNet's means and deviations.
pub(crate) const fn bilinear(crop: usize, resized: usize) -> View {
    let statistics = &[Preprocess::IMAGENET_MEAN, Preprocess::IMAGENET_STD];
    View { crop, resized, is_squashed: false, filter: Filter::Bilinear, statistics }
}

pub(super) const fn bicubic(crop: usize, resized: usize) -> View {
    View { filter: Filter::Bicubic, ..bilinear(crop, resized) }
}

/// The means and deviations of CLIP's pictures.
const CLIP: [[f32; 3]; 2] =
    [[0.481_454_66, 0.457_827_5, 0.408_210_73], [0.268_629_54, 0.261_302_6, 0.275_777_1]];

impl View {
    pub(super) const fn squashed(self) -> Self {
        Self { is_squashed: true, ..self }
    }

    /// With means and deviations of a half, for values from -1 to 1.
    pub(super) const fn halves(self) -> Self {
        Self { statistics: &[[0.5; 3]; 2], ..self }
    }

    pub(super) const fn clip(self) -> Self {
        Self { statistics: &CLIP, ..self }
    }

    pub(crate) fn preprocess(self) -> Result<Preprocess, Error> {
        let resize =
            if self.is_squashed { Resize::Exact([self.resized; 2]) } else { Resize::ShortSide(self.resized) };
        let [mean, deviation] = self.statistics;
        let builder = Preprocess::builder(resize).filter(self.filter).center_crop([self.crop; 2]);
        Ok(builder.normalize(mean, deviation).build()?)
    }
}
