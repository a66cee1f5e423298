use fatwood_nn::Sequential;

use super::{Family, Keys, Shape, check_size, processor};
use crate::Error;
use crate::architectures::{self, Block, NORMALIZED_RATE, ResNet};

const NAMES: architectures::Keys = architectures::Keys::Transformers;

pub(super) const RESNET: Family = Family {
    model_type: "resnet",
    classifier: "ResNetForImageClassification",
    head: NAMES.head(),
    tuning_rate: NORMALIZED_RATE,
    processor: &processor::CONVNEXT,
    unused: &[],
    renamed: &[],
    stochastic_depth: None,
    layers,
    amend: |_, _| {},
};

fn layers(keys: &mut Keys, shape: Shape) -> Result<Sequential, Error> {
    Ok(read(keys)?.layers(shape.classes))
}

/// Reads a `ResNetConfig`.
pub(crate) fn read(keys: &mut Keys) -> Result<ResNet, Error> {
    keys.only("hidden_act", &["relu"])?;
    let bottleneck = match keys.or("downsample_in_bottleneck", false)? {
        true => Block::EarlyStrideBottleneck,
        false => Block::Bottleneck,
    };
    let block = keys.choice("layer_type", &[("basic", Block::Basic), ("bottleneck", bottleneck)])?;
    let halve_first = keys.or("downsample_in_first_stage", false)?;
    let stem = keys.or("embedding_size", 64)?;
    let depths = keys.or("depths", vec![3, 4, 6, 3])?;
    let widths = keys.or("hidden_sizes", vec![256, 512, 1024, 2048])?;

    check_size(
        "`depths`, `hidden_sizes` and `embedding_size`",
        &depths,
        widths.iter().copied().chain([stem]),
    )?;
    let stages = depths.into_iter().zip(widths).collect();
    Ok(ResNet { block: block.unwrap_or(bottleneck), keys: NAMES, stem, stages, halve_first })
}
