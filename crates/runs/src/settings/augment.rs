//! From settings to the random changes that they describe.

use std::str::FromStr;

use fatwood_datasets::Augment;
use serde::{Deserialize, Serialize};

use super::{Augmentation, Training};
use crate::error::{Error, ErrorKind};

/// The least share of a picture's area that a crop keeps, unless the settings have another.
const CROP_AREA: f64 = 0.6;

/// The strengths of [colour jitter](Augment::color_jitter): brightness, contrast, saturation and hue.
///
/// Flags and JSON give all four, or the first three, or one number for each of those three, as timm takes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Strengths")]
pub struct ColorJitter(pub [f64; 4]);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a number, or a list of three or four")]
enum Strengths {
    One(f64),
    Several(Vec<f64>),
}

impl TryFrom<Strengths> for ColorJitter {
    type Error = Error;

    fn try_from(strengths: Strengths) -> Result<Self, Error> {
        let list = match strengths {
            Strengths::One(all) => vec![all],
            Strengths::Several(list) => list,
        };
        match list[..] {
            [all] => Ok(Self([all, all, all, 0.0])),
            [brightness, contrast, saturation] => Ok(Self([brightness, contrast, saturation, 0.0])),
            [brightness, contrast, saturation, hue] => Ok(Self([brightness, contrast, saturation, hue])),
            _ => Err(ErrorKind::Setting.because(format!(
                "colour jitter has one strength, such as 0.4, or those of brightness, contrast, saturation and perhaps \
                 hue; not {}",
                list.len()
            ))),
        }
    }
}

impl FromStr for ColorJitter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let list = text.split(',').map(|number| number.trim().parse()).collect::<Result<_, _>>();
        let fault = |_| ErrorKind::Setting.because(format!("`{text}` is not numbers between commas"));
        Strengths::Several(list.map_err(fault)?).try_into()
    }
}

impl Training {
    /// All that the settings ask to be done to training samples. Defaults count once they are filled in.
    pub(crate) fn augmentation(&self) -> Augment {
        let crops = matches!(self.augment, Some(Augmentation::Crop | Augmentation::CropFlip));
        let [brightness, contrast, saturation, hue] = self.color_jitter.map_or([0.0; 4], |jitter| jitter.0);
        let augment = Augment::none().crop(self.crop_area.unwrap_or(if crops { CROP_AREA } else { 1.0 }));
        augment
            .squash(augment.crops() && self.image_width.is_some())
            .flip(matches!(self.augment, Some(Augmentation::Flip | Augmentation::CropFlip)))
            .vertical_flip(self.vertical_flip)
            .trivial(self.trivial_augment)
            .rotate(self.rotation.unwrap_or(0.0))
            .color_jitter(brightness, contrast, saturation, hue)
            .erase(self.erase.unwrap_or(0.0))
            .mixup(self.mixup.unwrap_or(0.0))
            .cutmix(self.cutmix.unwrap_or(0.0))
    }

    /// The parts of the [augmentation](Self::augmentation), as their flags have them.
    pub(crate) fn augmentation_names(&self) -> Vec<String> {
        let with_strength =
            |name, strength: Option<f64>| strength.filter(|&it| it > 0.0).map(|it| format!("{name} {it}"));
        let jitter = self.color_jitter.filter(|jitter| jitter.0 != [0.0; 4]);
        let kind = match (self.augmentation().crops(), self.augmentation().flips()) {
            (true, true) => Some(Augmentation::CropFlip),
            (true, false) => Some(Augmentation::Crop),
            (false, true) => Some(Augmentation::Flip),
            (false, false) => None,
        };
        let names = [
            kind.map(|kind| kind.to_string()),
            self.trivial_augment.then(|| "trivial-augment".into()),
            with_strength("rotation", self.rotation),
            jitter.map(|jitter| format!("color-jitter {}", jitter.0.map(|it| it.to_string()).join(","))),
            self.vertical_flip.then(|| "vertical-flip".into()),
            with_strength("erase", self.erase),
            with_strength("mixup", self.mixup),
            with_strength("cutmix", self.cutmix),
        ];
        names.into_iter().flatten().collect()
    }

    /// The height and the width that pictures are brought to, if they are given.
    pub(crate) fn image_sides(&self) -> Option<[usize; 2]> {
        self.image_size.map(|height| [height, self.image_width.unwrap_or(height)])
    }
}
