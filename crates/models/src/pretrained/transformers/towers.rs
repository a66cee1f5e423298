//! The configurations of CLIP and SigLIP, which have a section for each tower.

use fatwood_nn::Sequential;
use serde_json::{Map, Value, json};

use super::{Family, INERT, Keys, Shape, TensorNames, check_size, processor, refuse_common_keys, vit};
use crate::Error;
use crate::architectures::DELICATE_RATE;
use crate::architectures::towers::{Activation, Encoder, HEAD, PictureTower, TextTower, Towers};

/// The most tokens of a text, and in a vocabulary.
const MAX_POSITIONS: usize = 1 << 12;
const MAX_VOCABULARY: usize = 1 << 24;

const ACTIVATIONS: [(&str, Activation); 6] = [
    ("gelu", Activation::Gelu),
    ("gelu_python", Activation::Gelu),
    ("gelu_pytorch_tanh", Activation::GeluTanh),
    ("gelu_python_tanh", Activation::GeluTanh),
    ("gelu_new", Activation::GeluTanh),
    ("quick_gelu", Activation::QuickGelu),
];

/// What no picture passes through, and then what only a backbone's do.
const UNUSED: &[&str] = &[
    "text_model",
    "text_projection",
    "logit_scale",
    "logit_bias",
    "position_ids",
    "visual_projection",
    "vision_model.head",
];

pub(super) const CLIP: Family = Family {
    model_type: "clip",
    classifier: "CLIPForImageClassification",
    head: HEAD,
    tuning_rate: DELICATE_RATE,
    processor: &processor::CLIP,
    unused: UNUSED,
    renamed: &[],
    stochastic_depth: None,
    layers: |keys, shape| layers(Towers::Clip, keys, shape),
    amend: resize,
};

pub(super) const SIGLIP: Family = Family {
    model_type: "siglip",
    classifier: "SiglipForImageClassification",
    processor: &processor::SIGLIP,
    layers: |keys, shape| layers(Towers::Siglip, keys, shape),
    amend: |config, size| {
        resize(config, size);
        if config.get("architectures") == Some(&json!([SIGLIP.classifier])) {
            set_for_pictures(config, "vision_use_head", &false.into());
        }
    },
    ..CLIP
};

impl Family {
    pub(in crate::pretrained) fn towers(&self) -> Option<Towers> {
        let kinds = [(CLIP.model_type, Towers::Clip), (SIGLIP.model_type, Towers::Siglip)];
        kinds.into_iter().find(|&(name, _)| name == self.model_type).map(|(_, towers)| towers)
    }
}

/// The keys of the whole model's file are those of the layers, with or without `classes`.
pub(super) fn tensor_names(classes: usize) -> TensorNames {
    let unused = if classes == 0 { &UNUSED[..UNUSED.len() - 2] } else { UNUSED };
    TensorNames { unused, ..TensorNames::default() }
}

fn layers(towers: Towers, keys: &mut Keys, shape: Shape) -> Result<Sequential, Error> {
    keys.inert("initializer_factor logit_scale_init_value");
    let pictures = section(towers, keys, "vision_config", |keys| picture_tower(towers, keys, shape))?;
    if shape.classes > 0 {
        keys.inert("text_config text_config_dict projection_dim");
        return Ok(pictures.classifier(shape.classes));
    }
    Ok(pictures.backbone(text_tower(towers, keys)?.features))
}

/// Old files of CLIP may have the section a second time, and that one counts.
fn section<T>(
    towers: Towers,
    keys: &mut Keys,
    name: &str,
    reader: impl FnOnce(&mut Keys) -> Result<T, Error>,
) -> Result<T, Error> {
    let second = format!("{name}_dict");
    let counts = if towers == Towers::Clip && keys.peek(&second).is_some() { &second } else { name };
    let read = keys.section(counts, |keys| {
        refuse_common_keys(keys)?;
        let read = reader(keys)?;
        // Older releases wrote these into each section, where none is read.
        keys.inert(
            "model_type architectures id2label problem_type dropout projection_dim initializer_factor",
        );
        keys.inert(INERT);
        Ok(read)
    });
    keys.inert(name);
    read
}

/// The defaults are for a tower of this `width`.
fn encoder(towers: Towers, keys: &mut Keys, width: usize) -> Result<Encoder, Error> {
    let (activation, epsilon) = match towers {
        Towers::Clip => (Activation::QuickGelu, 1e-5),
        Towers::Siglip => (Activation::GeluTanh, 1e-6),
    };
    let encoder = Encoder {
        width: keys.or("hidden_size", width)?,
        depth: keys.or("num_hidden_layers", 12)?,
        heads: keys.or("num_attention_heads", width / 64)?,
        hidden: keys.or("intermediate_size", 4 * width)?,
        epsilon: keys.or("layer_norm_eps", epsilon)?,
        activation: keys.choice("hidden_act", &ACTIVATIONS)?.unwrap_or(activation),
    };
    let Encoder { width, depth, heads, hidden, .. } = encoder;
    check_size("`num_hidden_layers`, `hidden_size` and `intermediate_size`", &[depth], [width, hidden])?;
    if depth == 0 {
        return Err(keys.wrong("num_hidden_layers", "must be 1 or more"));
    }
    if width == 0 || !width.is_multiple_of(heads) {
        return Err(
            keys.wrong("hidden_size", format_args!("of {width} cannot be shared among {heads} heads"))
        );
    }
    Ok(encoder)
}

fn picture_tower(towers: Towers, keys: &mut Keys, shape: Shape) -> Result<PictureTower, Error> {
    keys.only("num_channels", &[3])?;
    keys.unapplied("attention_dropout")?;
    if towers == Towers::Siglip {
        keys.only("vision_use_head", if shape.classes == 0 { &[true][..] } else { &[true, false] })?;
    }
    let patch = keys.square("patch_size", if towers == Towers::Clip { 32 } else { 16 })?;
    vit::check_grid(keys, patch, shape)?;
    Ok(PictureTower { towers, encoder: encoder(towers, keys, 768)?, patch })
}

pub(in crate::pretrained) fn text_tower(towers: Towers, keys: &mut Keys) -> Result<TextTower, Error> {
    let is_clip = towers == Towers::Clip;
    let projection = keys.at_most("projection_dim", super::MAX_CHANNELS)?.unwrap_or(512);
    section(towers, keys, "text_config", |keys| {
        keys.inert("attention_dropout");
        let (width, vocabulary, positions) = if is_clip { (512, 49_408, 77) } else { (768, 32_000, 64) };
        let encoder = encoder(towers, keys, width)?;
        let own_projection = keys.at_most("projection_size", super::MAX_CHANNELS)?.unwrap_or(encoder.width);
        // The first files of CLIP have a 2 here, which transformers takes for no id.
        let end_token =
            if is_clip { Some(keys.or("eos_token_id", 49_407)?).filter(|&id| id != 2) } else { None };
        Ok(TextTower {
            towers,
            encoder,
            vocabulary: keys.at_most("vocab_size", MAX_VOCABULARY)?.unwrap_or(vocabulary),
            positions: keys.at_most("max_position_embeddings", MAX_POSITIONS)?.unwrap_or(positions),
            features: if is_clip { projection } else { own_projection },
            end_token,
            hides_padding: false,
        })
    })
}

fn resize(config: &mut Map<String, Value>, size: [usize; 2]) {
    set_for_pictures(config, "image_size", &vit::size_value(size));
}

fn set_for_pictures(config: &mut Map<String, Value>, key: &str, value: &Value) {
    if config.get("vision_config").is_none_or(Value::is_null) {
        config.insert("vision_config".into(), json!({}));
    }
    for name in ["vision_config", "vision_config_dict"] {
        if let Some(Value::Object(section)) = config.get_mut(name) {
            section.insert(key.into(), value.clone());
        }
    }
}
