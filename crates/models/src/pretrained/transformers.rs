//! transformers' `config.json` and `preprocessor_config.json`.

use std::collections::BTreeMap;

use fatwood_nn::Sequential;
use fatwood_video_io::{Filter, Resize, Rounding};
use serde::Deserialize;

use super::{Files, MAX_CLASSES, Recipe, unsupported, wrong};
use crate::architectures::{Block, Keys, ResNet};
use crate::{Error, Preprocess};

/// The most residual blocks, and the most channels in one, that a configuration may claim.
const MAX_BLOCKS: usize = 1024;
const MAX_CHANNELS: usize = 1 << 16;

pub(super) fn recipe(files: &Files) -> Result<Recipe, Error> {
    let (layers, labels) =
        files.config("config.json", |config: serde_json::Value| match &config["model_type"] {
            kind if kind == "resnet" => ResNetConfig::deserialize(config).map_err(wrong)?.network(),
            kind => Err(unsupported(format_args!("only \"resnet\" runs natively, so the model_type {kind}"))),
        })?;
    Ok(Recipe {
        layers,
        labels,
        preprocess: files.config("preprocessor_config.json", Processor::preprocess)?,
    })
}

/// `ResNetConfig`, with its defaults.
#[derive(Deserialize)]
#[serde(default)]
struct ResNetConfig {
    num_channels: usize,
    embedding_size: usize,
    hidden_sizes: Vec<usize>,
    depths: Vec<usize>,
    layer_type: String,
    hidden_act: String,
    downsample_in_first_stage: bool,
    downsample_in_bottleneck: bool,
    id2label: BTreeMap<usize, String>,
}

impl Default for ResNetConfig {
    fn default() -> Self {
        Self {
            num_channels: 3,
            embedding_size: 64,
            hidden_sizes: vec![256, 512, 1024, 2048],
            depths: vec![3, 4, 6, 3],
            layer_type: "bottleneck".into(),
            hidden_act: "relu".into(),
            downsample_in_first_stage: false,
            downsample_in_bottleneck: false,
            id2label: [0, 1].map(|index| (index, format!("LABEL_{index}"))).into(),
        }
    }
}

impl ResNetConfig {
    fn network(self) -> Result<(Sequential, Vec<String>), Error> {
        let block = match (self.layer_type.as_str(), self.downsample_in_bottleneck) {
            ("basic", _) => Block::Basic,
            ("bottleneck", false) => Block::Bottleneck,
            ("bottleneck", true) => Block::EarlyStrideBottleneck,
            (other, _) => return Err(unsupported(format_args!("the layer_type `{other}`"))),
        };
        if self.hidden_act != "relu" {
            return Err(unsupported(format_args!("the hidden_act `{}`", self.hidden_act)));
        }
        if self.num_channels != 3 {
            return Err(unsupported(format_args!("an input of {} channels", self.num_channels)));
        }
        let blocks = self.depths.iter().fold(0_usize, |sum, &depth| sum.saturating_add(depth));
        if blocks > MAX_BLOCKS
            || self.hidden_sizes.iter().chain([&self.embedding_size]).any(|&size| size > MAX_CHANNELS)
        {
            return Err(wrong(format!("claims over {MAX_BLOCKS} blocks, or over {MAX_CHANNELS} channels")));
        }
        let classes = self.id2label.len();
        if classes > MAX_CLASSES || !self.id2label.keys().copied().eq(0..classes) {
            return Err(wrong(format!(
                "id2label must number at most {MAX_CLASSES} classes from 0, with no gap"
            )));
        }
        let stages = self.depths.into_iter().zip(self.hidden_sizes).collect();
        let (stem, halve_first) = (self.embedding_size, self.downsample_in_first_stage);
        let resnet = ResNet { block, keys: Keys::Transformers, stem, stages, halve_first };
        Ok((resnet.layers(classes), self.id2label.into_values().collect()))
    }
}

/// `ConvNextImageProcessor`, which ResNets use, with its defaults.
#[derive(Deserialize)]
#[serde(default)]
struct Processor {
    image_processor_type: Option<String>,
    feature_extractor_type: Option<String>,
    do_resize: bool,
    size: serde_json::Value,
    crop_pct: Option<f64>,
    resample: u8,
    do_rescale: bool,
    rescale_factor: f32,
    do_normalize: bool,
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

impl Default for Processor {
    fn default() -> Self {
        Self {
            image_processor_type: None,
            feature_extractor_type: None,
            do_resize: true,
            size: WARPED_FROM.into(),
            crop_pct: None,
            resample: 3,
            do_rescale: true,
            rescale_factor: 1.0 / 255.0,
            do_normalize: true,
            image_mean: [0.5; 3],
            image_std: [0.5; 3],
        }
    }
}

/// From this size up, the processor stretches the whole picture instead of cropping it.
const WARPED_FROM: usize = 384;

impl Processor {
    fn preprocess(self) -> Result<Preprocess, Error> {
        let kind = self.image_processor_type.or(self.feature_extractor_type);
        if let Some(kind) = kind.filter(|kind| !kind.starts_with("ConvNext")) {
            return Err(unsupported(format_args!("the image processor `{kind}`")));
        }
        if !self.do_resize {
            return Err(unsupported("an image processor that does not resize"));
        }
        let side =
            usize::deserialize(self.size.get("shortest_edge").unwrap_or(&self.size)).map_err(|_| {
                wrong(format!("size must be a number or have a shortest_edge, not {}", self.size))
            })?;
        let resize = match side < WARPED_FROM {
            true => Resize::ShortSide((side as f64 / self.crop_pct.unwrap_or(0.875)) as usize),
            false => Resize::Exact([side; 2]),
        };
        // Pillow's numbers.
        let filters = [Filter::Nearest, Filter::Lanczos, Filter::Bilinear, Filter::Bicubic];
        let filter = filters.get(usize::from(self.resample));
        let filter =
            *filter.ok_or_else(|| unsupported(format_args!("the resample filter {}", self.resample)))?;
        let scale = if self.do_rescale { self.rescale_factor } else { 1.0 };
        let (mean, std) =
            if self.do_normalize { (self.image_mean, self.image_std) } else { ([0.0; 3], [1.0; 3]) };
        let builder =
            Preprocess::builder(resize).filter(filter).center_crop([side; 2]).rounding(Rounding::Down);
        builder.scale(scale).normalize(&mean, &std).build().map_err(|error| wrong(error.to_string()))
    }
}
