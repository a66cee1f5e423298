//! transformers' `DetrForObjectDetection`, and its image processor.

use fatwood_images::{Filter, Framing, Sizing};
use fatwood_nn::{Network, Scope, Sequential};
use serde_json::{Map, Value, json};

use super::Designed;
use crate::architectures::{self, Activation, Block, Detr, Matching, ResNet, Stack};
use crate::pretrained::card::{image_processor, name_unfollowed, read};
use crate::pretrained::files::{Document, Files};
use crate::pretrained::keys::{Findings, Keys, Sides};
use crate::pretrained::transformers::{
    INERT, labels, processor, refuse_common_keys, resnet, set_aside_unread,
};
use crate::pretrained::{Design, MAX_BLOCKS, MAX_CHANNELS, TensorNames, unsupported, wrong};
use crate::{Error, Preprocess};

pub(super) const MODEL_TYPE: &str = "detr";

/// transformers 5 has other names in memory than in the files that it saves by default.
const TENSORS: TensorNames = TensorNames {
    prefix: "",
    unused: &[],
    renamed: &[
        ("backbone.model", "backbone.conv_encoder.model"),
        ("o_proj", "out_proj"),
        ("mlp.fc1", "fc1"),
        ("mlp.fc2", "fc2"),
    ],
};

const ACTIVATIONS: [(&str, Activation); 2] = [("relu", Scope::relu), ("gelu", Scope::gelu)];

/// timm's names.
const BACKBONES: [(&str, (Block, [usize; 4])); 5] = [
    ("resnet18", (Block::Basic, [2, 2, 2, 2])),
    ("resnet34", (Block::Basic, [3, 4, 6, 3])),
    ("resnet50", (Block::Bottleneck, [3, 4, 6, 3])),
    ("resnet101", (Block::Bottleneck, [3, 4, 23, 3])),
    ("resnet152", (Block::Bottleneck, [3, 8, 36, 3])),
];

pub(super) fn open(files: &Files, config: &Document) -> Result<Designed, Error> {
    let mut in_config = Findings::default();
    let (layers, matching, labels) = read(config, &mut in_config, network)?;
    let processor = image_processor(files)?;
    let mut in_processor = Findings::default();
    // A null turns a switch off, and no key leaves it on.
    let is_on = |key: &str| !processor.object.get(key).is_some_and(Value::is_null);
    let framing = read(&processor, &mut in_processor, |keys| framing(keys, is_on))?;
    for (document, mut found) in [(config, in_config), (&processor, in_processor)] {
        set_aside_unread(&config.object, &mut found);
        name_unfollowed(document, found, false)?;
    }

    let weights = files.weights()?.rename(|key| TENSORS.key(key))?;
    let network = Network::from_weights(layers.clone(), &framing.shape_for([3, 4]), &weights)?;
    let design =
        Design::Detr { layers, matching, config: config.object.clone(), processor: processor.object };
    Ok(Designed { design, network, framing, labels })
}

/// Makes an image processor give pictures this size.
pub(super) fn resize(processor: &mut Map<String, Value>, sizing: Sizing) -> Result<(), Error> {
    let size = match sizing {
        Sizing::Sides { short, long } => json!({"shortest_edge": short, "longest_edge": long}),
        Sizing::Within([height, width]) => json!({"max_height": height, "max_width": width}),
        Sizing::Exact([height, width]) => json!({"height": height, "width": width}),
        other => return Err(unsupported(format_args!("saving a DETR with {other:?}"))),
    };
    processor.remove("max_size");
    processor.insert("size".into(), size);
    Ok(())
}

/// Reads a `DetrConfig`.
fn network(keys: &mut Keys) -> Result<(Detr, Matching, Vec<String>), Error> {
    refuse_common_keys(keys)?;
    keys.only("architectures", &[json!(["DetrForObjectDetection"])])?;
    keys.only("num_channels", &[3])?;
    keys.only("position_embedding_type", &["sine"])?;
    let labels = labels(keys)?;
    if labels.is_empty() {
        return Err(keys.wrong("id2label", "names no class"));
    }
    let width = count(keys, "d_model", 256, MAX_CHANNELS)?;
    if !width.is_multiple_of(4) {
        return Err(keys.wrong("d_model", format_args!("must be a multiple of 4, not {width}")));
    }
    let layers = Detr {
        backbone: backbone(keys)?,
        width,
        encoder: stack(keys, "encoder", width)?,
        decoder: stack(keys, "decoder", width)?,
        queries: count(keys, "num_queries", 100, MAX_CHANNELS)?,
        classes: labels.len(),
        activation: keys.choice("activation_function", &ACTIVATIONS)?.unwrap_or(Scope::relu),
        dropout: keys.share("dropout", 0.1)?,
        activation_dropout: keys.share("activation_dropout", 0.0)?,
        normalizes_between: keys.or("auxiliary_loss", false)?,
    };
    // Older releases wrote a copy of the encoder's.
    keys.only("num_hidden_layers", &[layers.encoder.layers])?;
    keys.unapplied("attention_dropout *_layerdrop")?;
    let matching = Matching {
        queries: layers.queries,
        class_cost: keys.or("class_cost", 1.0)?,
        bbox_cost: keys.or("bbox_cost", 5.0)?,
        giou_cost: keys.or("giou_cost", 2.0)?,
        bbox_weight: keys.or("bbox_loss_coefficient", 5.0)?,
        giou_weight: keys.or("giou_loss_coefficient", 2.0)?,
        no_object_weight: keys.or("eos_coefficient", 0.1)?,
    };
    // The weights of the masks' loss, and keys that came from a model of text and were never read.
    keys.inert("*_coefficient init_std init_xavier_std problem_type");
    keys.inert("model_type image_processor_type classifier_dropout max_position_embeddings scale_embedding");
    keys.inert(INERT);
    Ok((layers, matching, labels))
}

fn count(keys: &mut Keys, key: &str, default: usize, most: usize) -> Result<usize, Error> {
    match keys.at_most(key, most)?.unwrap_or(default) {
        0 => Err(keys.wrong(key, "cannot be 0")),
        count => Ok(count),
    }
}

fn stack(keys: &mut Keys, name: &str, width: usize) -> Result<Stack, Error> {
    let heads_key = format!("{name}_attention_heads");
    let heads = count(keys, &heads_key, 8, MAX_CHANNELS)?;
    if !width.is_multiple_of(heads) {
        return Err(keys.wrong(&heads_key, format_args!("is {heads}, which cannot share {width} features")));
    }
    Ok(Stack {
        layers: count(keys, &format!("{name}_layers"), 6, MAX_BLOCKS)?,
        heads,
        hidden: count(keys, &format!("{name}_ffn_dim"), 2048, MAX_CHANNELS)?,
    })
}

/// Newer files have a configuration of the backbone's own, which overrules the older keys.
fn backbone(keys: &mut Keys) -> Result<Sequential, Error> {
    let layers = if keys.peek("backbone_config").is_some() {
        keys.section("backbone_config", own_backbone)?
    } else {
        keys.only("use_timm_backbone", &[true])?;
        let is_dilated = keys.or("dilation", false)?;
        let stride = keys.section("backbone_kwargs", |keys| {
            keys.only("in_chans", &[3])?;
            last_stage(keys, "out_indices", 4)?;
            dilation(keys)
        })?;
        if stride.is_some_and(|stated| stated != is_dilated) {
            return Err(keys.wrong("dilation", "disagrees with `backbone_kwargs.output_stride`"));
        }
        timm_resnet(keys, is_dilated)?
    };
    keys.inert("backbone backbone_kwargs dilation use_timm_backbone use_pretrained_backbone");
    Ok(layers)
}

fn own_backbone(keys: &mut Keys) -> Result<Sequential, Error> {
    let is_timms = keys.choice("model_type", &[("timm_backbone", true), ("resnet", false)])?;
    refuse_common_keys(keys)?;
    keys.only("num_channels", &[3])?;
    let (layers, stages) = if is_timms == Some(true) {
        keys.only("features_only", &[true])?;
        let is_dilated = dilation(keys)?.unwrap_or(false);
        (timm_resnet(keys, is_dilated)?, 4)
    } else {
        let network = ResNet { keys: architectures::Keys::TransformersBackbone, ..resnet::read(keys)? };
        (network.features(false), network.stages.len())
    };
    last_stage(keys, "out_indices", stages)?;
    let last: Vec<String> = keys.or("out_features", Vec::new())?;
    if last.last().is_some_and(|last| !last.ends_with(&stages.to_string())) {
        return Err(keys.unsupported("out_features", format_args!("{last:?}, without the last stage,")));
    }
    // Each normalization is frozen anyway.
    keys.inert("architectures id2label num_labels problem_type use_pretrained_backbone freeze_batch_norm_2d");
    keys.inert(INERT);
    Ok(layers)
}

fn timm_resnet(keys: &mut Keys, is_dilated: bool) -> Result<Sequential, Error> {
    let (block, depths) = keys.choice("backbone", &BACKBONES)?.unwrap_or(BACKBONES[2].1);
    Ok(ResNet::new(block, depths).features(is_dilated))
}

fn dilation(keys: &mut Keys) -> Result<Option<bool>, Error> {
    keys.choice("output_stride", &[(32, false), (16, true)])
}

/// DETR takes the last of the stages that are asked for.
fn last_stage(keys: &mut Keys, key: &str, stages: usize) -> Result<(), Error> {
    let indices: Vec<isize> = keys.or(key, Vec::new())?;
    match indices.last() {
        Some(&last) if last != -1 && last != stages as isize => {
            Err(keys.unsupported(key, format_args!("{indices:?}, without the last stage,")))
        }
        _ => Ok(()),
    }
}

/// Reads a `DetrImageProcessor`.
fn framing(keys: &mut Keys, is_on: impl Fn(&str) -> bool) -> Result<Framing, Error> {
    let kinds = ["ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"];
    for key in ["image_processor_type", "feature_extractor_type"] {
        keys.only(key, &kinds.map(|kind| format!("Detr{kind}")))?;
    }
    processor::take_common_keys(keys)?;
    // For training's annotations, and for batches of several shapes.
    keys.inert("format do_convert_annotations return_segmentation_masks do_pad pad_and_return_pixel_mask");
    keys.neutral(json!({"pad_size": null, "do_center_crop": false, "default_to_square": false}))?;
    let switch = |keys: &mut Keys, key| keys.or(key, is_on(key));
    if !switch(keys, "do_resize")? {
        return Err(keys.unsupported("do_resize", "false, which leaves each picture its own size,"));
    }
    let mut framing = Framing::new(sizing(keys)?);
    framing.filter = Some(keys.choice("resample", &processor::FILTERS)?.unwrap_or(Filter::Bilinear));
    framing.scale = if switch(keys, "do_rescale")? { keys.or("rescale_factor", framing.scale)? } else { 1.0 };
    if switch(keys, "do_normalize")? {
        framing.mean = keys.per_channel("image_mean", 3, &Preprocess::IMAGENET_MEAN)?;
        framing.std = keys.per_channel("image_std", 3, &Preprocess::IMAGENET_STD)?;
    }
    // Any that are left belong to steps that are off.
    keys.inert("crop_size rescale_factor image_mean image_std");
    framing.check().map_err(wrong)?;
    Ok(framing)
}

fn sizing(keys: &mut Keys) -> Result<Sizing, Error> {
    let long = keys.or("max_size", 1333)?;
    if !keys.peek("size").is_some_and(Value::is_object) {
        return Ok(match keys.get("size")? {
            None => Sizing::Sides { short: 800, long: 1333 },
            Some(Sides::Square(short)) => Sizing::Sides { short, long },
            Some(Sides::Listed(size)) => Sizing::Exact(size),
        });
    }
    let named = keys.section("size", |keys| {
        let mut pair = |first, second| Ok::<_, Error>([keys.get(first)?, keys.get(second)?]);
        Ok([
            pair("shortest_edge", "longest_edge")?,
            pair("max_height", "max_width")?,
            pair("height", "width")?,
        ])
    })?;
    match named {
        [[Some(short), Some(long)], [None, None], [None, None]] => Ok(Sizing::Sides { short, long }),
        [[None, None], [Some(height), Some(width)], [None, None]] => Ok(Sizing::Within([height, width])),
        [[None, None], [None, None], [Some(height), Some(width)]] => Ok(Sizing::Exact([height, width])),
        _ => Err(keys.wrong(
            "size",
            "must have a shortest_edge and a longest_edge, a max_height and a max_width, or a height and a width",
        )),
    }
}
