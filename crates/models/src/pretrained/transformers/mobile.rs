//! MobileNetV2 and EfficientNet.
//!
//! transformers gives PyTorch the momentum of their batch normalizations as TensorFlow counts it, 0.99 or more, so that
//! their running statistics are those of the last batch. Here they move by PyTorch's default.

use fatwood_nn::{BatchNorm, Sequential};

use super::{Family, Keys, MAX_CHANNELS, Shape, check_size, processor};
use crate::Error;
use crate::architectures::mobile::{self, Activation, Block, Kind, Line, Mobile, Padding, round_channels};
use crate::architectures::{Library, NORMALIZED_RATE, Rates};

const MOBILENET_NAMES: mobile::Keys =
    mobile::Keys { library: Library::Transformers, line: Line::MobileNetV2 };
const EFFICIENTNET_NAMES: mobile::Keys = mobile::Keys { line: Line::EfficientNet, ..MOBILENET_NAMES };

/// The widest kernel that a configuration may claim.
const MAX_KERNEL: usize = 63;

pub(super) const MOBILENET_V2: Family = Family {
    model_type: "mobilenet_v2",
    classifier: "MobileNetV2ForImageClassification",
    head: MOBILENET_NAMES.head(),
    tuning_rate: NORMALIZED_RATE,
    processor: &processor::MOBILENET_V2,
    unused: &[],
    renamed: &[],
    stochastic_depth: None,
    layers: mobilenet,
    amend: |_, _| {},
};

pub(super) const EFFICIENTNET: Family = Family {
    model_type: "efficientnet",
    classifier: "EfficientNetForImageClassification",
    head: EFFICIENTNET_NAMES.head(),
    processor: &processor::EFFICIENTNET,
    stochastic_depth: Some("drop_connect_rate"),
    layers: efficientnet,
    ..MOBILENET_V2
};

/// Reads a `MobileNetV2Config`.
fn mobilenet(keys: &mut Keys, shape: Shape) -> Result<Sequential, Error> {
    keys.inert("image_size semantic_loss_ignore_index");
    keys.only("output_stride", &[32])?;
    let width = keys.or("depth_multiplier", 1.0)?;
    let expansion = keys.or("expand_ratio", 6.0)?;
    let step = step(keys, "depth_divisible_by")?;
    let least = keys.or("min_depth", 8)?;
    let times = |channels: usize, factor: f64| {
        round_channels((channels as f64 * factor).round_ties_even(), step, least)
    };
    let padding = if keys.or("tf_padding", true)? { Padding::Same } else { Padding::Symmetric };
    let activation = keys.choice("hidden_act", &Activation::NAMED)?.unwrap_or(Activation::Relu6);

    let stem = times(32, width);
    let mut blocks = mobile::stages::MOBILE_V2.network().blocks;
    let mut inputs = stem;
    for block in &mut blocks {
        let inner = if block.stage == 0 { stem } else { times(inputs, expansion) };
        let outputs = times(block.outputs, width);
        let is_residual = block.stage > 0 && block.stride == 1 && inputs == outputs;
        *block = Block { inner, outputs, padding, activation, is_residual, ..*block };
        inputs = outputs;
    }
    if !keys.or("first_layer_is_expansion", true)? {
        blocks[0].kind = Kind::Inverted;
    }
    let features =
        if keys.or("finegrained_output", true)? && width < 1.0 { 1280 } else { times(1280, width) };
    let channels = blocks.iter().map(|block| block.inner).chain([features]);
    check_size("`depth_multiplier`, `expand_ratio` and `min_depth`", &[], channels)?;

    let norm = BatchNorm::new().epsilon(keys.or("layer_norm_eps", 1e-3)?);
    let rates = Rates { dropout: keys.share("classifier_dropout_prob", 0.8)?, ..Rates::NONE };
    let network = Mobile { keys: MOBILENET_NAMES, stem, padding, blocks, features, activation, norm, rates };
    Ok(network.layers(shape.classes))
}

/// Reads an `EfficientNetConfig`.
fn efficientnet(keys: &mut Keys, shape: Shape) -> Result<Sequential, Error> {
    keys.inert("image_size num_hidden_layers");
    keys.unapplied("batch_norm_momentum")?;
    keys.only("pooling_type", &["mean"])?;
    let width = keys.or("width_coefficient", 2.0)?;
    let step = step(keys, "depth_divisor")?;
    let widened = |channels: usize| round_channels(channels as f64 * width, step, step);
    let activation = keys.choice("hidden_act", &Activation::NAMED)?.unwrap_or(Activation::Silu);

    let stem = widened(32);
    let features = widened(1280);
    check_size("`width_coefficient` and `depth_divisor`", &[], [features])?;
    let claimed = keys.or("hidden_dim", 2560)?;
    if claimed != features {
        return Err(
            keys.wrong("hidden_dim", format_args!("is {claimed}, but `width_coefficient` gives {features}"))
        );
    }
    let network = Mobile {
        keys: EFFICIENTNET_NAMES,
        stem,
        padding: Padding::Shifted,
        blocks: efficientnet_blocks(keys, widened, activation)?,
        features,
        activation,
        norm: BatchNorm::new().epsilon(keys.or("batch_norm_eps", 1e-3)?),
        rates: Rates {
            dropout: keys.share("dropout_rate", 0.5)?,
            stochastic_depth: keys.share("drop_connect_rate", 0.2)?,
        },
    };
    Ok(network.layers(shape.classes))
}

fn efficientnet_blocks(
    keys: &mut Keys,
    widened: impl Fn(usize) -> usize,
    activation: Activation,
) -> Result<Vec<Block>, Error> {
    let in_channels = keys.or("in_channels", vec![32, 16, 24, 40, 80, 112, 192])?;
    let mut column = |key: &str, default: [usize; 7], is_valid: fn(usize) -> bool| {
        let values = keys.or(key, default.to_vec())?;
        if values.len() != in_channels.len() {
            return Err(keys.wrong(key, "must be as long as `in_channels`"));
        }
        match values.iter().find(|&&value| !is_valid(value)) {
            Some(value) => Err(keys.unsupported(key, value)),
            None => Ok(values),
        }
    };
    let is_count = |count: usize| (1..=MAX_CHANNELS).contains(&count);
    let is_kernel = |side: usize| (3..=MAX_KERNEL).contains(&side) && side % 2 == 1;
    let out_channels = column("out_channels", [16, 24, 40, 80, 112, 192, 320], is_count)?;
    let kernels = column("kernel_sizes", [3, 3, 5, 3, 5, 5, 3], is_kernel)?;
    let strides = column("strides", [1, 2, 2, 2, 1, 2, 1], |stride| matches!(stride, 1 | 2))?;
    let expansions = column("expand_ratios", [1, 6, 6, 6, 6, 6, 6], is_count)?;
    let repeats = column("num_block_repeats", [1, 2, 2, 3, 3, 4, 1], is_count)?;
    let depth = keys.or("depth_coefficient", 3.1)?;
    let depths: Vec<_> = repeats.iter().map(|&repeats| (repeats as f64 * depth).ceil() as usize).collect();
    check_size("`num_block_repeats` and `depth_coefficient`", &depths, [])?;
    let symmetric: Vec<usize> = keys.or("depthwise_padding", Vec::new())?;
    let squeeze = keys.or("squeeze_expansion_ratio", 0.25)?;

    let mut blocks = Vec::new();
    let mut inputs = widened(32);
    for (stage, &depth) in depths.iter().enumerate() {
        if widened(in_channels[stage]) != inputs {
            return Err(
                keys.wrong("in_channels", "must start at 32, and go on with the `out_channels` before")
            );
        }
        let outputs = widened(out_channels[stage]);
        for index in 0..depth {
            let inner = inputs.saturating_mul(expansions[stage]);
            let squeezed = ((inputs as f64 * squeeze) as usize).max(1);
            check_size("`out_channels` and the ratios", &[], [inner, outputs, squeezed])?;
            blocks.push(Block {
                kind: if expansions[stage] == 1 { Kind::Separable } else { Kind::Inverted },
                stage,
                index,
                inner,
                outputs,
                kernel: kernels[stage],
                stride: if index == 0 { strides[stage] } else { 1 },
                padding: if symmetric.contains(&blocks.len()) {
                    Padding::Symmetric
                } else {
                    Padding::Shifted
                },
                activation,
                squeezed: Some(squeezed),
                is_residual: index > 0,
            });
            inputs = outputs;
        }
    }
    Ok(blocks)
}

/// Takes the number of which each count of channels is a multiple.
fn step(keys: &mut Keys, key: &str) -> Result<usize, Error> {
    match keys.at_most(key, MAX_CHANNELS)? {
        Some(0) => Err(keys.wrong(key, "must be at least 1")),
        step => Ok(step.unwrap_or(8)),
    }
}
