//! A model's configuration files as they were published, so that a tuned model is saved in the form it came in.

use std::path::Path;

use fatwood_nn::Sequential;
use fatwood_video_io::{Filter, Resize};
use serde_json::{Map, Value, json};

use super::{Files, Recipe, recipe, transformers, unsupported};
use crate::error::{Error, ErrorKind};
use crate::{Architecture, Preprocess};

const CONFIG: &str = "config.json";
const PROCESSOR: &str = "preprocessor_config.json";

#[derive(Clone, Debug)]
pub(crate) struct Card {
    config: Map<String, Value>,
    /// transformers has one, and timm has none.
    processor: Option<Value>,
    /// The architecture that the files name, if it is not a built-in one.
    own: Option<Architecture>,
}

impl Card {
    pub(super) fn read(files: &Files, own: Option<Architecture>) -> Result<Self, Error> {
        let config: Map<_, _> = files.config(CONFIG, Ok)?;
        let processor = config.contains_key("model_type").then(|| files.config(PROCESSOR, Ok)).transpose()?;
        Ok(Self { config, processor, own })
    }

    /// timm's form, for a network that came with no files.
    pub(crate) fn native(architecture: Architecture, preprocess: &Preprocess) -> Result<Self, Error> {
        let shape @ [channels, height, _] = preprocess.shape();
        let (crop_mode, resized) = match preprocess.resize() {
            Resize::ShortSide(short) => ("center", short),
            Resize::Exact([resized, _]) => ("squash", resized),
            other => return Err(unsupported(format_args!("the resize {other:?}"))),
        };
        // timm divides by the share and rounds down, so the share must not be a hair too large.
        let millionths = (height as f64 * 1e6 / resized as f64).floor();
        let too_large = ((height as f64 / (millionths / 1e6)) as usize) < resized;
        let interpolation = match preprocess.filter() {
            Filter::Nearest => "nearest",
            Filter::Bicubic => "bicubic",
            Filter::Lanczos => "lanczos",
            _ => "bilinear",
        };
        // As they are typed, without the digits that widening to f64 would add.
        let typed =
            |values: &[f32]| values.iter().map(|x| x.to_string().parse().ok()).collect::<Vec<Option<f64>>>();
        let settings = json!({
            "input_size": shape,
            "fixed_input_size": architecture.has_tokens(),
            "interpolation": interpolation,
            "crop_pct": (millionths - f64::from(too_large)) / 1e6,
            "crop_mode": crop_mode,
            "mean": typed(preprocess.mean()),
            "std": typed(preprocess.std()),
        });
        let mut config = Map::new();
        config.insert("architecture".into(), architecture.name().into());
        config.insert("pretrained_cfg".into(), settings);
        if channels != 3 {
            config.insert("model_args".into(), json!({"in_chans": channels}));
        }
        let own = Some(architecture).filter(Architecture::is_own);
        if own.is_some() {
            config.insert("own_architecture".into(), true.into());
        }
        let card = Self { config, processor: None, own };
        if card.preprocess()? != *preprocess {
            return Err(unsupported("preprocessing that timm's configuration cannot describe"));
        }
        Ok(card)
    }

    /// The contents of one of the files.
    pub(super) fn file(&self, name: &str) -> Value {
        if name == CONFIG { self.config.clone().into() } else { self.processor.clone().into() }
    }

    /// What the saved files would be read as.
    pub(crate) fn preprocess(&self) -> Result<Preprocess, Error> {
        Ok(self.recipe()?.preprocess)
    }

    /// The layers that the saved files would be read as.
    pub(crate) fn layers(&self) -> Result<Sequential, Error> {
        Ok(self.recipe()?.layers)
    }

    /// The name of the layer that gives the scores.
    pub(crate) fn head(&self) -> Result<&'static str, Error> {
        Ok(self.recipe()?.head)
    }

    pub(crate) fn tuning_rate(&self) -> Result<f64, Error> {
        Ok(self.recipe()?.tuning_rate)
    }

    pub(crate) fn is_own(&self) -> bool {
        self.own.is_some()
    }

    fn recipe(&self) -> Result<Recipe, Error> {
        recipe(&Files::Card(self), self.own)
    }

    /// The same, for a square crop of `side`.
    pub(crate) fn resized(&self, side: usize) -> Result<Self, Error> {
        let ([channels, height, _], mut card) = (self.preprocess()?.shape(), self.clone());
        if let Some(processor) = &mut card.processor {
            // A processor may leave its size to a default.
            if processor["size"].is_null() {
                processor["size"] = height.into();
            }
            for key in ["size", "crop_size"] {
                processor.get_mut(key).into_iter().for_each(|size| scale(size, side, height));
            }
        } else {
            forget(&mut card.config, &["input_size", "img_size", "test_input_size", "test_crop_pct"]);
            let settings = match card.config.get_mut("pretrained_cfg") {
                Some(Value::Object(inner)) => inner,
                _ => &mut card.config,
            };
            settings.insert("input_size".into(), json!([channels, side, side]));
        }
        Ok(card)
    }

    /// The same, with these names for the classes. None are a backbone's.
    pub(crate) fn labelled(&self, labels: &[String]) -> Result<Self, Error> {
        let ([_, height, width], mut config) = (self.preprocess()?.shape(), self.config.clone());
        if self.processor.is_some() {
            transformers::amend(&mut config, labels, [height, width])?;
        } else {
            forget(
                &mut config,
                &["num_classes", "labels", "label_names", "label_descriptions", "label_offset"],
            );
            config.insert("num_classes".into(), labels.len().into());
            config.insert("label_names".into(), labels.into());
        }
        Ok(Self { config, processor: self.processor.clone(), own: self.own })
    }

    /// Writes the files.
    pub(crate) fn save(&self, folder: &Path) -> Result<(), Error> {
        self.processor.iter().try_for_each(|processor| write(&folder.join(PROCESSOR), processor))?;
        write(&folder.join(CONFIG), &self.file(CONFIG))
    }
}

/// Removes keys from each place in which timm's configuration may have them.
fn forget(config: &mut Map<String, Value>, keys: &[&str]) {
    config.retain(|key, value| {
        if let ("pretrained_cfg" | "model_args", Value::Object(inner)) = (key.as_str(), value) {
            forget(inner, keys);
        }
        !keys.contains(&key.as_str())
    });
}

/// Scales a number of pixels, or each one in an object.
fn scale(size: &mut Value, times: usize, over: usize) {
    if let Some(pixels) = size.as_u64() {
        *size = (pixels.saturating_mul(times as u64) / over as u64).into();
    } else if let Some(sides) = size.as_object_mut() {
        sides.values_mut().for_each(|side| scale(side, times, over));
    }
}

fn write(path: &Path, json: &Value) -> Result<(), Error> {
    fatwood_files::write(path, format!("{json:#}\n"))
        .map_err(|error| Error::new(ErrorKind::Files, error).at(path.display()))
}
