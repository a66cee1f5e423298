//! What a user says about preprocessing, where a model says nothing or something else.

use fatwood_video_io::{Filter, Resize};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Preprocess};

/// Changes to a model's usual [`Preprocess`]. Start from the default, which changes nothing, and set fields.
///
/// `resize`, `mean` and `std` together are a whole preprocessing, which takes nothing from the model's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PreprocessChanges {
    /// The size that pictures are brought to first.
    pub resize: Option<Resize>,
    /// The height and width to keep from the centre. After a new `resize`, it is by default the most that always fits.
    pub crop: Option<[usize; 2]>,
    /// How the resize weighs pixels.
    pub filter: Option<Filter>,
    /// What a byte is multiplied by.
    pub scale: Option<f32>,
    /// What is then taken off red, green and blue. One value means a grey input.
    pub mean: Option<Vec<f32>>,
    /// What they are then divided by.
    pub std: Option<Vec<f32>>,
}

impl PreprocessChanges {
    /// The `usual` preprocessing with these changes.
    ///
    /// # Errors
    /// If the result is impossible, or if there is no usual one and the changes are not a whole one.
    pub fn apply(&self, usual: Option<&Preprocess>) -> Result<Preprocess, Error> {
        let mut builder = match (self.resize, &self.mean, &self.std, usual) {
            (Some(resize), Some(mean), Some(std), _) => Preprocess::builder(resize).normalize(mean, std),
            (resize, mean, std, Some(usual)) => {
                let resized = |resize| {
                    let builder = Preprocess::builder(resize).filter(usual.filter());
                    builder.rounding(usual.rounding()).scale(usual.scale())
                };
                let builder = resize.map_or_else(|| usual.to_builder(), resized);
                builder
                    .normalize(mean.as_deref().unwrap_or(usual.mean()), std.as_deref().unwrap_or(usual.std()))
            }
            (.., None) => {
                let fault = "the file does not say how to preprocess pictures; give that with --resize, --mean and \
                    --std (for torchvision's usual way: --resize 256 --crop 224 --mean 0.485,0.456,0.406 \
                    --std 0.229,0.224,0.225), or with `Classifier::from_graph` from Rust";
                return Err(Error::new(ErrorKind::Config, fault));
            }
        };
        if let Some(filter) = self.filter {
            builder = builder.filter(filter);
        }
        if let Some(crop) = self.crop {
            builder = builder.center_crop(crop);
        }
        if let Some(scale) = self.scale {
            builder = builder.scale(scale);
        }
        Ok(builder.build()?)
    }
}
