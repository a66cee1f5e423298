use fatwood_nn::Sequential;
use serde::Deserialize;
use serde_json::Value;

use super::{Family, Kind, check_size, unsupported, wrong};
use crate::Error;
use crate::architectures::{Block, Keys, NORMALIZED_RATE, ResNet};

pub(super) const RESNET: Family = Family {
    model_type: "resnet",
    classifier: "ResNetForImageClassification",
    head: Keys::Transformers.head(),
    tuning_rate: NORMALIZED_RATE,
    processor: Kind::ConvNext,
    unused: &[],
    layers,
    amend: |_, _| {},
};

/// `ResNetConfig`, with its defaults.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    embedding_size: usize,
    hidden_sizes: Vec<usize>,
    depths: Vec<usize>,
    layer_type: String,
    hidden_act: String,
    downsample_in_first_stage: bool,
    downsample_in_bottleneck: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            embedding_size: 64,
            hidden_sizes: vec![256, 512, 1024, 2048],
            depths: vec![3, 4, 6, 3],
            layer_type: "bottleneck".into(),
            hidden_act: "relu".into(),
            downsample_in_first_stage: false,
            downsample_in_bottleneck: false,
        }
    }
}

fn layers(config: &Value, classes: usize) -> Result<Sequential, Error> {
    let config = Config::deserialize(config).map_err(wrong)?;
    let block = match (config.layer_type.as_str(), config.downsample_in_bottleneck) {
        ("basic", _) => Block::Basic,
        ("bottleneck", false) => Block::Bottleneck,
        ("bottleneck", true) => Block::EarlyStrideBottleneck,
        (other, _) => return Err(unsupported(format_args!("the layer_type `{other}`"))),
    };
    if config.hidden_act != "relu" {
        return Err(unsupported(format_args!("the hidden_act `{}`", config.hidden_act)));
    }
    let (stem, halve_first) = (config.embedding_size, config.downsample_in_first_stage);
    let blocks = config.depths.iter().fold(0_usize, |sum, &depth| sum.saturating_add(depth));
    check_size(blocks, config.hidden_sizes.iter().copied().chain([stem]))?;
    let stages = config.depths.into_iter().zip(config.hidden_sizes).collect();
    Ok(ResNet { block, keys: Keys::Transformers, stem, stages, halve_first }.layers(classes))
}
