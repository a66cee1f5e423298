use fatwood_nn::{Sequential, TokenPool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Family, Kind, check_size, unsupported, wrong};
use crate::Error;
use crate::architectures::{DELICATE_RATE, Vit, VitKeys};

pub(super) const VIT: Family = Family {
    model_type: "vit",
    classifier: "ViTForImageClassification",
    head: VitKeys::TRANSFORMERS.head,
    tuning_rate: DELICATE_RATE,
    processor: Kind::Vit,
    unused: &["pooler", "embeddings.mask_token"],
    layers: vit,
    amend: |config, size @ [height, width]| {
        config.insert("image_size".into(), if height == width { json!(height) } else { json!(size) });
    },
};

pub(super) const DINOV2: Family = Family {
    model_type: "dinov2",
    classifier: "Dinov2ForImageClassification",
    head: VitKeys::DINOV2.head,
    tuning_rate: DELICATE_RATE,
    processor: Kind::Bit,
    unused: &["embeddings.mask_token"],
    layers: dinov2,
    amend: |config, _| _ = config.insert("use_mask_token".into(), false.into()),
};

/// `ViTConfig` and `Dinov2Config`, with the defaults that they share.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    hidden_act: String,
    hidden_dropout_prob: f32,
    qkv_bias: bool,
    patch_size: Option<usize>,
    layer_norm_eps: Option<f32>,
    // ViT's alone.
    intermediate_size: usize,
    // DINOv2's alone.
    mlp_ratio: f64,
    layerscale_value: f32,
    use_swiglu_ffn: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            hidden_act: "gelu".into(),
            hidden_dropout_prob: 0.0,
            qkv_bias: true,
            patch_size: None,
            layer_norm_eps: None,
            intermediate_size: 3072,
            mlp_ratio: 4.0,
            layerscale_value: 1.0,
            use_swiglu_ffn: false,
        }
    }
}

impl Config {
    /// The plain network. `patch` and `epsilon` are the family's defaults.
    fn network(
        &self,
        keys: &'static VitKeys,
        hidden: usize,
        patch: usize,
        epsilon: f32,
    ) -> Result<Vit, Error> {
        if self.hidden_act != "gelu" {
            return Err(unsupported(format_args!("the hidden_act `{}`", self.hidden_act)));
        }
        check_size(self.num_hidden_layers, [self.hidden_size, hidden])?;
        Ok(Vit {
            keys,
            hidden,
            heads: self.num_attention_heads,
            epsilon: self.layer_norm_eps.unwrap_or(epsilon),
            qkv_bias: self.qkv_bias,
            dropout: self.hidden_dropout_prob,
            ..Vit::new(self.patch_size.unwrap_or(patch), self.hidden_size, self.num_hidden_layers)
        })
    }
}

fn vit(config: &Value, classes: usize) -> Result<Sequential, Error> {
    let config = Config::deserialize(config).map_err(wrong)?;
    Ok(config.network(&VitKeys::TRANSFORMERS, config.intermediate_size, 16, 1e-12)?.layers(classes))
}

fn dinov2(config: &Value, classes: usize) -> Result<Sequential, Error> {
    let side = Option::<usize>::deserialize(&config["image_size"]).map_err(wrong)?.unwrap_or(224);
    let config = Config::deserialize(config).map_err(wrong)?;
    if config.use_swiglu_ffn {
        return Err(unsupported("use_swiglu_ffn"));
    }
    let hidden = (config.hidden_size as f64 * config.mlp_ratio) as usize;
    let plain = config.network(&VitKeys::DINOV2, hidden, 14, 1e-6)?;
    // The backbone's `pooler_output` is the class token alone, but the classifier also reads the patches.
    let pool = if classes == 0 { TokenPool::Class } else { TokenPool::ClassAndMean };
    let grid = Some(side.checked_div(plain.patch).unwrap_or(0));
    Ok(Vit { scale: Some(config.layerscale_value), grid, pool, ..plain }.layers(classes))
}
