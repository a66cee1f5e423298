//! timm's `config.json`.

use std::collections::HashMap;

use fatwood_video_io::{Filter, Resize};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{MAX_CLASSES, Recipe, imagenet_labels, unsupported, wrong};
use crate::{Architecture, Error, ErrorKind, Preprocess};

/// The keys that matter, with timm's defaults.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    architecture: Option<String>,
    /// Ours, not timm's: the architecture is a user's.
    own_architecture: bool,
    global_pool: Option<String>,
    model_args: Option<Map<String, Value>>,
    num_classes: usize,
    #[serde(alias = "labels")]
    label_names: Option<Names>,
    label_descriptions: Option<HashMap<String, String>>,
    input_size: [usize; 3],
    interpolation: String,
    crop_pct: f64,
    crop_mode: String,
    mean: Vec<f32>,
    std: Vec<f32>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    List(Vec<String>),
    ByIndex(HashMap<String, String>),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            architecture: None,
            own_architecture: false,
            global_pool: None,
            model_args: None,
            num_classes: 1000,
            label_names: None,
            label_descriptions: None,
            input_size: [3, 224, 224],
            interpolation: "bicubic".into(),
            crop_pct: 0.875,
            crop_mode: "center".into(),
            mean: Preprocess::IMAGENET_MEAN.into(),
            std: Preprocess::IMAGENET_STD.into(),
        }
    }
}

pub(super) fn recipe(mut top: Map<String, Value>, own: Option<Architecture>) -> Result<Recipe, Error> {
    // Older files have everything at the top. In newer ones the top overrules `pretrained_cfg`.
    let mut merged =
        if let Some(Value::Object(inner)) = top.remove("pretrained_cfg") { inner } else { Map::new() };
    merged.append(&mut top);
    let config: Config = serde_json::from_value(merged.into()).map_err(wrong)?;

    let architecture = config.architecture(own)?;
    let (pool, [_, height, width]) =
        (if architecture.has_tokens() { "token" } else { "avg" }, config.input_size);
    let changes_network = |(key, value): &(&String, &Value)| match key.as_str() {
        "global_pool" => **value != pool,
        "img_size" => **value != json!([height, width]) && (**value != height || height != width),
        "num_classes" | "in_chans" | "zero_init_last" => false,
        key => !key.starts_with("drop_") && !key.ends_with("_drop_rate"),
    };
    if let Some((key, value)) = config.model_args.iter().flatten().find(changes_network) {
        return Err(unsupported(format_args!("`{key}` of {value} in model_args")));
    }
    if let Some(other) = config.global_pool.as_ref().filter(|&other| other != pool) {
        return Err(unsupported(format_args!("the global_pool `{other}`")));
    }
    if config.num_classes > MAX_CLASSES {
        return Err(wrong(format!("num_classes must be at most {MAX_CLASSES}, not {}", config.num_classes)));
    }
    Ok(Recipe {
        layers: architecture.layers(config.num_classes),
        preprocess: config.preprocess()?,
        classes: config.num_classes,
        labels: config.labels(),
        head: architecture.head(),
        tuning_rate: architecture.tuning_rate(),
        prefix: "",
        unused: &[],
    })
}

impl Config {
    fn architecture(&self, own: Option<Architecture>) -> Result<Architecture, Error> {
        let name = self.architecture.as_deref();
        match (name, own) {
            (_, Some(own)) if name == Some(own.name()) => own.check().map(|()| own),
            (_, Some(own)) => {
                Err(wrong(format!("describes `{}`, not `{own}`", name.unwrap_or("another model"))))
            }
            (None, None) => Err(wrong("has neither timm's `architecture` nor transformers' `model_type`")),
            (Some(name), None) if self.own_architecture => {
                let advice =
                    "give it to `Classifier::open_as` there, or use a file that `Classifier::export` wrote";
                Err(Error::new(
                    ErrorKind::Unsupported,
                    format!("`{name}` is a Rust program's own architecture: {advice}"),
                ))
            }
            (Some(name), None) => Architecture::all().find(|known| known.name() == name).ok_or_else(|| {
                let native = Architecture::all().map(|known| known.name()).collect::<Vec<_>>().join(", ");
                unsupported(format_args!("only {native} run natively, so the architecture `{name}`"))
            }),
        }
    }

    fn preprocess(&self) -> Result<Preprocess, Error> {
        let [channels, height, width] = self.input_size;
        if !matches!(channels, 1 | 3) || channels != self.mean.len() {
            let means = self.mean.len();
            return Err(unsupported(format_args!("an input of {channels} channels with a mean for {means}")));
        }
        let size = [height, width].map(|side| (side as f64 / self.crop_pct) as usize);
        let resize = match self.crop_mode.as_str() {
            "center" if height == width => Resize::ShortSide(size[0]),
            "squash" => Resize::Exact(size),
            mode => {
                return Err(unsupported(format_args!(
                    "the crop_mode `{mode}` for an input of {height}x{width}"
                )));
            }
        };
        let filter = match self.interpolation.as_str() {
            "nearest" => Filter::Nearest,
            "bilinear" => Filter::Bilinear,
            "bicubic" => Filter::Bicubic,
            "lanczos" => Filter::Lanczos,
            other => return Err(unsupported(format_args!("the interpolation `{other}`"))),
        };
        let builder = Preprocess::builder(resize).filter(filter).center_crop([height, width]);
        builder.normalize(&self.mean, &self.std).build().map_err(|error| wrong(error.to_string()))
    }

    fn labels(&self) -> Vec<String> {
        let names = match &self.label_names {
            Some(Names::List(names)) => names.clone(),
            Some(Names::ByIndex(names)) => {
                let name = |index: String| names.get(&index).cloned().unwrap_or(index);
                (0..self.num_classes).map(|index| name(index.to_string())).collect()
            }
            None if self.num_classes == 1000 => imagenet_labels(),
            None => Vec::new(),
        };
        let describe = |name: String| {
            self.label_descriptions.as_ref().and_then(|all| all.get(&name)).cloned().unwrap_or(name)
        };
        names.into_iter().map(describe).collect()
    }
}
