//! transformers' image processors.

use fatwood_video_io::{Filter, Resize, Rounding};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{unsupported, wrong};
use crate::{Error, Preprocess};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Resizes the short side by `crop_pct`, and crops.
    ConvNext,
    /// Stretches the picture.
    Vit,
    /// Resizes the short side, and crops to `crop_size`.
    Bit,
}

/// How the name of each kind's classes starts.
const KINDS: [(&str, Kind); 3] = [("ConvNext", Kind::ConvNext), ("ViTImage", Kind::Vit), ("Bit", Kind::Bit)];
/// From this size up, [`Kind::ConvNext`] stretches the whole picture instead of cropping it.
const WARPED_FROM: usize = 384;
const SIDE: usize = 224;
/// The default mean and deviation of [`Kind::Bit`], which are CLIP's.
const BIT_NORMAL: [[f32; 3]; 2] =
    [[0.481_454_66, 0.457_827_5, 0.408_210_73], [0.268_629_54, 0.261_302_6, 0.275_777_1]];

/// The keys that matter. Their defaults depend on the [`Kind`].
#[derive(Deserialize)]
pub(super) struct Processor {
    image_processor_type: Option<String>,
    feature_extractor_type: Option<String>,
    do_resize: Option<bool>,
    size: Option<Value>,
    resample: Option<usize>,
    crop_pct: Option<f64>,
    do_center_crop: Option<bool>,
    crop_size: Option<Value>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f32>,
    do_normalize: Option<bool>,
    image_mean: Option<[f32; 3]>,
    image_std: Option<[f32; 3]>,
}

impl Processor {
    pub(super) fn preprocess(self, usual: Kind) -> Result<Preprocess, Error> {
        let kind = self.kind()?.unwrap_or(usual);
        if self.do_resize == Some(false) {
            return Err(unsupported("an image processor that does not resize"));
        }
        let (resize, crop) = self.geometry(kind)?;
        // Pillow's numbers.
        let filters = [Filter::Nearest, Filter::Lanczos, Filter::Bilinear, Filter::Bicubic];
        let number = self.resample.unwrap_or(if kind == Kind::Vit { 2 } else { 3 });
        let filter =
            filters.get(number).ok_or_else(|| unsupported(format_args!("the resample filter {number}")))?;
        let scale =
            if self.do_rescale == Some(false) { 1.0 } else { self.rescale_factor.unwrap_or(1.0 / 255.0) };
        let [mean, std] = if kind == Kind::Bit { BIT_NORMAL } else { [[0.5; 3]; 2] };
        let [mean, std] = match self.do_normalize {
            Some(false) => [[0.0; 3], [1.0; 3]],
            _ => [self.image_mean.unwrap_or(mean), self.image_std.unwrap_or(std)],
        };
        let builder = Preprocess::builder(resize).filter(*filter).center_crop(crop).rounding(Rounding::Down);
        builder.scale(scale).normalize(&mean, &std).build().map_err(|error| wrong(error.to_string()))
    }

    fn kind(&self) -> Result<Option<Kind>, Error> {
        let find = |name: &String| {
            let class = name.replace("FeatureExtractor", "ImageProcessor");
            let found = KINDS.iter().find(|(start, _)| class.starts_with(start));
            found
                .map(|&(_, kind)| kind)
                .ok_or_else(|| unsupported(format_args!("the image processor `{name}`")))
        };
        self.image_processor_type.as_ref().or(self.feature_extractor_type.as_ref()).map(find).transpose()
    }

    fn geometry(&self, kind: Kind) -> Result<(Resize, [usize; 2]), Error> {
        let usual = json!(if kind == Kind::ConvNext { WARPED_FROM } else { SIDE });
        let size = self.size.as_ref().unwrap_or(&usual);
        let short = match size {
            Value::Number(_) if kind != Kind::Vit => size,
            _ if !size["longest_edge"].is_null() => return Err(unsupported("a size with a longest_edge")),
            _ => &size["shortest_edge"],
        };
        let short = usize::deserialize(short).ok();
        if kind == Kind::ConvNext {
            let side = short
                .ok_or_else(|| wrong(format!("size must be a number or have a shortest_edge, not {size}")))?;
            let resize = match side < WARPED_FROM {
                true => Resize::ShortSide((side as f64 / self.crop_pct.unwrap_or(0.875)) as usize),
                false => Resize::Exact([side; 2]),
            };
            return Ok((resize, [side; 2]));
        }
        let crops = self.do_center_crop.unwrap_or(kind == Kind::Bit);
        let crop =
            crops.then(|| sides("crop_size", self.crop_size.as_ref().unwrap_or(&usual))).transpose()?;
        match (short, crop) {
            (Some(short), Some(crop)) => Ok((Resize::ShortSide(short), crop)),
            (Some(_), None) => Err(unsupported("resizing the shortest_edge without a crop")),
            (None, _) => sides("size", size).map(|size| (Resize::Exact(size), crop.unwrap_or(size))),
        }
    }
}

/// A height and a width.
fn sides(key: &str, size: &Value) -> Result<[usize; 2], Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Sides {
        Square(usize),
        Listed([usize; 2]),
        Named { height: usize, width: usize },
    }
    match Sides::deserialize(size) {
        Ok(Sides::Square(side)) => Ok([side; 2]),
        Ok(Sides::Listed([height, width]) | Sides::Named { height, width }) => Ok([height, width]),
        Err(_) => Err(wrong(format!("{key} must be a number or have a height and a width, not {size}"))),
    }
}
