//! The `model_args` of timm's mobile networks and ConvNeXts.

use serde_json::json;

use super::Layers;
use crate::Error;
use crate::architectures::ConvNext;
use crate::architectures::mobile::{Activation, Padding, Scaled};
use crate::pretrained::keys::Keys;
use crate::pretrained::{MAX_BLOCKS, MAX_CHANNELS, check_size};

pub(super) const DROPOUT: &str = "drop_rate";
pub(in crate::pretrained) const STOCHASTIC_DEPTH: &str = "drop_path_rate";

pub(super) fn mobile(keys: &mut Keys, mut network: Scaled) -> Result<Layers, Error> {
    keys.neutral(json!({
        "output_stride": 32, "stem_kernel_size": 3, "group_size": null, "channel_divisor": 8, "head_bias": true,
        "head_norm": false, "aa_layer": null, "se_layer": null, "layer_scale_init_value": null,
    }))?;
    // A named normalization is made without the epsilon that the architecture has.
    keys.neutral(json!({"norm_layer": null}))?;
    let paddings = [("", Padding::Symmetric), ("same", Padding::Same)];
    network.padding = keys.choice("pad_type", &paddings)?.unwrap_or(network.padding);
    network.activation = keys.choice("act_layer", &Activation::NAMED)?.unwrap_or(network.activation);
    network.epsilon = keys.or("bn_eps", network.epsilon)?;
    network.momentum = keys.share("bn_momentum", network.momentum)?;
    network.rates.dropout = keys.share(DROPOUT, network.rates.dropout)?;
    network.rates.stochastic_depth = keys.share(STOCHASTIC_DEPTH, network.rates.stochastic_depth)?;
    Ok(Box::new(move |classes| network.network().layers(classes)))
}

pub(super) fn convnext(keys: &mut Keys, mut network: ConvNext<'static>) -> Result<Layers, Error> {
    // It shapes random weights.
    keys.inert("head_init_scale");
    keys.only("norm_layer", &["layernorm", "layernorm2d"])?;
    keys.only("kernel_sizes", &[json!(7), json!([7, 7, 7, 7])])?;
    keys.neutral(json!({
        "output_stride": 32, "stem_type": "patch", "conv_bias": true, "use_grn": false, "act_layer": "gelu",
    }))?;
    let depths: [usize; 4] = keys.or("depths", std::array::from_fn(|stage| network.stages[stage].0))?;
    let widths: [usize; 4] = keys.or("dims", std::array::from_fn(|stage| network.stages[stage].1))?;
    check_size("`model_args.depths` and `model_args.dims`", &depths, widths)?;
    let stages: Vec<_> = depths.into_iter().zip(widths).collect();

    network.patch = keys.at_most("patch_size", MAX_BLOCKS)?.unwrap_or(network.patch);
    if network.patch == 2 {
        return Err(keys.unsupported("patch_size", "2, after which timm halves the image once more,"));
    }
    network.epsilon = keys.or("norm_eps", network.epsilon)?;
    network.last_epsilon = network.epsilon;
    network.scale = keys.get("ls_init_value")?.or(network.scale);
    network.has_conv_mlp = keys.or("conv_mlp", network.has_conv_mlp)?;
    network.has_norm_first = keys.or("head_norm_first", network.has_norm_first)?;
    network.hidden = keys.at_most("head_hidden_size", MAX_CHANNELS)?.unwrap_or(network.hidden);
    network.rates.dropout = keys.share(DROPOUT, network.rates.dropout)?;
    network.rates.stochastic_depth = keys.share(STOCHASTIC_DEPTH, network.rates.stochastic_depth)?;
    Ok(Box::new(move |classes| ConvNext { stages: &stages, ..network }.layers(classes)))
}
