//! Makes timm's `config.json` true of a model that was made or changed here.

use fatwood_video_io::Resize;
use serde_json::{Map, Value, json};

use super::families::{DROPOUT, STOCHASTIC_DEPTH};
use super::{FILTERS, SOURCES, wrapper};
use crate::architectures::Design;
use crate::pretrained::{typed, unsupported};
use crate::{Architecture, Error, Preprocess};

/// The configuration of a network that came with none, but for its classes.
pub(in crate::pretrained) fn describe(
    architecture: Architecture,
    preprocess: &Preprocess,
) -> Result<Map<String, Value>, Error> {
    let shape @ [channels, height, _] = preprocess.shape();
    let (crop_mode, resized) = match preprocess.resize() {
        Resize::ShortSide(short) => ("center", short),
        Resize::Exact([resized, _]) => ("squash", resized),
        other => return Err(unsupported(format_args!("the resize {other:?}"))),
    };
    // timm divides by the share and rounds down, so the share must not be a hair too large.
    let millionths = (height as f64 * 1e6 / resized as f64).floor();
    let too_large = ((height as f64 / (millionths / 1e6)) as usize) < resized;
    let interpolation = FILTERS.iter().find(|(_, filter)| *filter == preprocess.filter());
    let listed = |values: &[f32]| values.iter().copied().map(typed).collect::<Vec<_>>();
    let settings = json!({
        "input_size": shape,
        "fixed_input_size": matches!(architecture.design(), Design::Vit(_)),
        "interpolation": interpolation.map(|(name, _)| name),
        "crop_pct": (millionths - f64::from(too_large)) / 1e6,
        "crop_mode": crop_mode,
        "mean": listed(preprocess.mean()),
        "std": listed(preprocess.std()),
    });
    let mut config = Map::new();
    config.insert("architecture".into(), architecture.name().into());
    config.insert("pretrained_cfg".into(), settings);
    if channels != 3 {
        arguments_in(&mut config).insert("in_chans".into(), channels.into());
    }
    let usual = architecture.name().parse().ok().and_then(Architecture::rates);
    if let Some(rates) = architecture.rates().filter(|&rates| Some(rates) != usual) {
        arguments_in(&mut config).insert(DROPOUT.into(), typed(rates.dropout));
        arguments_in(&mut config).insert(STOCHASTIC_DEPTH.into(), typed(rates.stochastic_depth));
    }
    if architecture.is_own() {
        config.insert("own_architecture".into(), true.into());
    }
    Ok(config)
}

/// The object `model_args`, which is made if there is none.
pub(in crate::pretrained) fn arguments_in(config: &mut Map<String, Value>) -> &mut Map<String, Value> {
    let arguments = config.entry("model_args").or_insert(Value::Null);
    if !arguments.is_object() {
        *arguments = json!({});
    }
    arguments.as_object_mut().expect("it was made an object")
}

/// For inputs of another `shape`.
pub(in crate::pretrained) fn resize(config: &mut Map<String, Value>, shape: [usize; 3]) {
    forget(config, "input_size pool_size test_input_size test_crop_pct test_pool_size");
    if let Some(Value::Object(arguments)) = config.get_mut("model_args")
        && (arguments.contains_key("img_size") || arguments.contains_key("dynamic_img_size"))
    {
        arguments.insert("img_size".into(), shape[1..].into());
    }
    set(config, "input_size", json!(shape));
}

/// For whole pictures that are squashed to `shape`.
pub(in crate::pretrained) fn squash(config: &mut Map<String, Value>, shape: [usize; 3]) {
    resize(config, shape);
    forget(config, "crop_mode crop_pct");
    set(config, "crop_mode", "squash".into());
    set(config, "crop_pct", 1.0.into());
}

/// Sets a key of the `PretrainedCfg`, which older files have at their top.
fn set(config: &mut Map<String, Value>, key: &str, value: Value) {
    let settings = match config.get_mut("pretrained_cfg") {
        Some(Value::Object(inner)) => inner,
        _ => config,
    };
    settings.insert(key.into(), value);
}

/// For our weights, with these classes.
pub(in crate::pretrained) fn relabel(config: &mut Map<String, Value>, labels: &[String]) {
    forget(config, "num_classes labels label_names label_descriptions label_offset dtype");
    forget(config, SOURCES);
    if wrapper::is_wrapped(config) {
        wrapper::relabel(config, labels);
    }
    config.insert("num_classes".into(), labels.len().into());
    config.insert("label_names".into(), labels.into());
}

/// Removes keys from each place in which the configuration may have them.
fn forget(config: &mut Map<String, Value>, names: &str) {
    config.retain(|key, value| {
        if let ("pretrained_cfg" | "model_args", Value::Object(inner)) = (key.as_str(), value) {
            forget(inner, names);
        }
        !names.split(' ').any(|name| name == key)
    });
}
