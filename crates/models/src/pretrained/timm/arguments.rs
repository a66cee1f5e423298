//! `model_args`: what timm passes to the constructor of a network.

use serde_json::json;

use super::{Layers, families};
use crate::architectures::Design;
use crate::pretrained::MAX_CLASSES;
use crate::pretrained::keys::{Keys, Sides};
use crate::{Architecture, Error};

/// The arguments that overrule the rest of the configuration.
pub(super) struct Arguments {
    pub layers: Layers,
    pub classes: Option<usize>,
    pub channels: Option<usize>,
    /// The height and width that the weights are for.
    pub size: Option<[usize; 2]>,
    /// Whether timm would resample the weights for a picture of another size.
    pub takes_any_size: bool,
}

impl Arguments {
    pub(super) fn read(keys: &mut Keys, architecture: Architecture) -> Result<Self, Error> {
        pool(keys, architecture)?;
        keys.inert("device dtype scriptable exportable no_jit pretrained_strict zero_init_last");
        keys.only("features_only", &[false])?;
        let layers: Layers = match architecture.design() {
            Design::Ours(layers) => Box::new(layers),
            Design::ResNet(layers) => resnet(keys).map(|()| Box::new(layers))?,
            Design::Vit(layers) => vit(keys).map(|()| Box::new(layers))?,
            Design::Mobile(network) => families::mobile(keys, network)?,
            Design::ConvNext(network) => families::convnext(keys, network)?,
        };
        keys.unapplied("drop_* *_drop_rate")?;
        Ok(Self {
            layers,
            classes: keys.at_most("num_classes", MAX_CLASSES)?,
            channels: keys.get("in_chans")?,
            size: keys.get::<Sides>("img_size")?.map(Into::into),
            takes_any_size: keys.or("dynamic_img_size", false)?,
        })
    }
}

/// `global_pool`, which is also noted at the top of the file.
pub(super) fn pool(keys: &mut Keys, architecture: Architecture) -> Result<(), Error> {
    match architecture.design() {
        Design::Vit(_) => keys.only("global_pool", &["token"]),
        _ => keys.only("global_pool", &["avg", "fast", "fastavg"]),
    }
}

fn resnet(keys: &mut Keys) -> Result<(), Error> {
    keys.only("norm_layer", &["batchnorm", "batchnorm2d"])?;
    keys.neutral(json!({
        "output_stride": 32, "cardinality": 1, "base_width": 64, "stem_width": 64, "stem_type": "",
        "replace_stem_pool": false, "block_reduce_first": 1, "down_kernel_size": 1, "avg_down": false,
        "channels": [64, 128, 256, 512], "act_layer": "relu", "aa_layer": null, "block_args": {},
    }))
}

fn vit(keys: &mut Keys) -> Result<(), Error> {
    // The first two shape random weights, and the others serve other heads and outputs than ours.
    keys.inert("weight_init fix_init pool_include_prefix out_indices");
    keys.neutral(json!({
        "mlp_ratio": 4, "qkv_bias": true, "qk_norm": false, "scale_attn_norm": false, "scale_mlp_norm": false,
        "proj_bias": true, "init_values": null, "class_token": true, "pos_embed": "learn", "no_embed_class": false,
        "reg_tokens": 0, "pre_norm": false, "final_norm": true, "fc_norm": false, "dynamic_img_pad": false,
        "norm_layer": "layernorm", "act_layer": "gelu", "use_naflex": false,
    }))
}
