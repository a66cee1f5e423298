use fatwood_nn::Sequential;

use super::{Family, Keys, MAX_BLOCKS, Shape, check_size, processor};
use crate::Error;
use crate::architectures::{CONVNEXT_RATE, ConvNext, ConvNextKeys, Rates};

pub(super) const CONVNEXT: Family = Family {
    model_type: "convnext",
    classifier: "ConvNextForImageClassification",
    head: ConvNextKeys::TRANSFORMERS.head,
    tuning_rate: CONVNEXT_RATE,
    processor: &processor::CONVNEXT,
    unused: &[],
    renamed: &[],
    stochastic_depth: Some("drop_path_rate"),
    layers,
    amend: |_, _| {},
};

/// Reads a `ConvNextConfig`.
fn layers(keys: &mut Keys, shape: Shape) -> Result<Sequential, Error> {
    keys.inert("image_size");
    keys.only("hidden_act", &["gelu", "gelu_python"])?;
    let depths = keys.or("depths", vec![3, 3, 9, 3])?;
    let widths = keys.or("hidden_sizes", vec![96, 192, 384, 768])?;
    check_size("`depths` and `hidden_sizes`", &depths, widths.iter().copied())?;
    let count = keys.or("num_stages", 4)?;
    if count == 0 || depths.len() != count || widths.len() != count {
        let fault = format_args!(
            "is {count}, but there are {} `depths` and {} `hidden_sizes`",
            depths.len(),
            widths.len()
        );
        return Err(keys.wrong("num_stages", fault));
    }
    let stages: Vec<_> = depths.into_iter().zip(widths).collect();
    let patch = keys.square("patch_size", 4)?;
    if patch > MAX_BLOCKS {
        return Err(keys.wrong("patch_size", format_args!("must be at most {MAX_BLOCKS}, not {patch}")));
    }
    let network = ConvNext {
        keys: &ConvNextKeys::TRANSFORMERS,
        patch,
        last_epsilon: keys.or("layer_norm_eps", 1e-12)?,
        scale: Some(keys.or("layer_scale_init_value", 1e-6_f32)?).filter(|&start| start > 0.0),
        rates: Rates { stochastic_depth: keys.share("drop_path_rate", 0.0)?, ..Rates::NONE },
        ..ConvNext::new(&stages)
    };
    Ok(network.layers(shape.classes))
}
