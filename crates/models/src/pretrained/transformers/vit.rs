use fatwood_nn::{Sequential, TokenPool};
use serde_json::{Value, json};

use super::{Family, Keys, Shape, check_size, processor};
use crate::Error;
use crate::architectures::{DELICATE_RATE, Vit, VitKeys};
use crate::pretrained::keys::Sides;

/// The first four are DINOv2's too.
const RENAMED: &[(&str, &str)] = &[
    ("q_proj", "attention.query"),
    ("k_proj", "attention.key"),
    ("v_proj", "attention.value"),
    ("o_proj", "output.dense"),
    ("layers", "encoder.layer"),
    ("mlp.fc1", "intermediate.dense"),
    ("mlp.fc2", "output.dense"),
];

pub(super) const VIT: Family = Family {
    model_type: "vit",
    classifier: "ViTForImageClassification",
    head: VitKeys::TRANSFORMERS.head,
    tuning_rate: DELICATE_RATE,
    processor: &processor::VIT,
    unused: &["pooler", "embeddings.mask_token"],
    renamed: RENAMED,
    stochastic_depth: None,
    layers: vit,
    amend: |config, size| _ = config.insert("image_size".into(), size_value(size)),
};

pub(super) const DINOV2: Family = Family {
    model_type: "dinov2",
    classifier: "Dinov2ForImageClassification",
    head: VitKeys::DINOV2.head,
    tuning_rate: DELICATE_RATE,
    processor: &processor::BIT,
    unused: &["embeddings.mask_token"],
    renamed: RENAMED.split_at(4).0,
    stochastic_depth: None,
    layers: dinov2,
    amend: |config, _| _ = config.insert("use_mask_token".into(), false.into()),
};

/// Reads what `ViTConfig` and `Dinov2Config` share. `patch` and `epsilon` are the family's defaults.
fn encoder(keys: &mut Keys, patch: usize, epsilon: f32) -> Result<Vit, Error> {
    keys.only("hidden_act", &["gelu", "gelu_python"])?;
    keys.unapplied("attention_probs_dropout_prob")?;
    let width = keys.or("hidden_size", 768)?;
    let depth = keys.or("num_hidden_layers", 12)?;
    let heads = keys.or("num_attention_heads", 12)?;
    check_size("`num_hidden_layers` and `hidden_size`", &[depth], [width])?;
    keys.only("head_dim", &[width.checked_div(heads)])?;
    Ok(Vit {
        heads,
        epsilon: keys.or("layer_norm_eps", epsilon)?,
        qkv_bias: keys.or("qkv_bias", true)?,
        dropout: keys.or("hidden_dropout_prob", 0.0)?,
        ..Vit::new(keys.square("patch_size", patch)?, width, depth)
    })
}

fn vit(keys: &mut Keys, shape: Shape) -> Result<Sequential, Error> {
    // For the pooler, and for the decoder of masked pictures.
    keys.inert("pooler_output_size pooler_act encoder_stride");
    let plain = encoder(keys, 16, 1e-12)?;
    let hidden = keys.at_most("intermediate_size", super::MAX_CHANNELS)?.unwrap_or(3072);
    check_grid(keys, plain.patch, shape)?;
    Ok(Vit { keys: &VitKeys::TRANSFORMERS, hidden, ..plain }.layers(shape.classes))
}

/// An `image_size`.
pub(super) fn size_value(size @ [height, width]: [usize; 2]) -> Value {
    if height == width { json!(height) } else { json!(size) }
}

/// Takes `image_size`, which must have as many patches down and across as the input.
pub(super) fn check_grid(keys: &mut Keys, patch: usize, shape: Shape) -> Result<(), Error> {
    // The weights tell only the number of positions, not their rows and columns.
    let grid = |size: [usize; 2]| size.map(|side| side.checked_div(patch));
    if let Some(size) = keys.get::<Sides>("image_size")?.map(Into::into)
        && grid(size) != grid(shape.size)
    {
        return Err(keys.wrong(
            "image_size",
            format_args!("is {size:?}, but the image processor gives {:?}", shape.size),
        ));
    }
    Ok(())
}

fn dinov2(keys: &mut Keys, shape: Shape) -> Result<Sequential, Error> {
    // For the feature maps of `Dinov2Backbone`, and for masked pictures.
    keys.inert("apply_layernorm reshape_hidden_states use_mask_token");
    keys.unapplied("drop_path_rate")?;
    keys.only("use_swiglu_ffn", &[false])?;
    let plain = encoder(keys, 14, 1e-6)?;
    let hidden = (plain.width as f64 * keys.or("mlp_ratio", 4.0)?) as usize;
    check_size("`hidden_size` and `mlp_ratio`", &[], [hidden])?;
    let scale = Some(keys.or("layerscale_value", 1.0)?);
    let grid = Some(keys.square("image_size", 224)?.checked_div(plain.patch).unwrap_or(0));
    // The backbone's `pooler_output` is the class token alone, but the classifier also reads the patches.
    let pool = if shape.classes == 0 { TokenPool::Class } else { TokenPool::ClassAndMean };
    Ok(Vit { keys: &VitKeys::DINOV2, hidden, scale, grid, pool, ..plain }.layers(shape.classes))
}
