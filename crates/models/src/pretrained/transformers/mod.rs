//! transformers' `config.json` and `preprocessor_config.json`.

mod processor;
mod resnet;
mod vit;

use std::collections::BTreeMap;

use fatwood_nn::Sequential;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::processor::{Kind, Processor};
use super::{Files, MAX_CLASSES, Recipe, unsupported, wrong};
use crate::Error;

/// The networks of one `model_type`.
struct Family {
    /// Also the start of all keys but the head's.
    model_type: &'static str,
    /// transformers' class for the network with a head.
    classifier: &'static str,
    /// The name of that network's last layer.
    head: &'static str,
    /// As [`Architecture::tuning_rate`](crate::Architecture::tuning_rate).
    tuning_rate: f64,
    /// The image processor, unless its file names another.
    processor: Kind,
    /// Layers and tensors in the files that have no part in the output.
    unused: &'static [&'static str],
    /// The layers for a `config.json` and so many classes; with none, there is no head.
    layers: fn(&Value, usize) -> Result<Sequential, Error>,
    /// Makes a `config.json` that is being saved true of our weights, for inputs of this height and width.
    amend: fn(&mut Map<String, Value>, [usize; 2]),
}

const FAMILIES: &[Family] = &[resnet::RESNET, vit::VIT, vit::DINOV2];

/// The most blocks, and the most channels in one, that a configuration may claim.
const MAX_BLOCKS: usize = 1024;
const MAX_CHANNELS: usize = 1 << 16;

fn family(model_type: Option<&Value>) -> Result<&'static Family, Error> {
    let model_type = model_type.unwrap_or(&Value::Null);
    FAMILIES.iter().find(|family| model_type == family.model_type).ok_or_else(|| {
        let native = FAMILIES.iter().map(|family| family.model_type).collect::<Vec<_>>().join(", ");
        unsupported(format_args!("only {native} run natively, so the model_type {model_type}"))
    })
}

pub(super) fn recipe(files: &Files) -> Result<Recipe, Error> {
    let (family, layers, labels) = files.config("config.json", |config: Value| {
        let (family, labels) = (family(config.get("model_type"))?, labels(&config)?);
        if let Some(channels) = config.get("num_channels").filter(|&channels| channels != 3) {
            return Err(unsupported(format_args!("an input of {channels} channels")));
        }
        Ok((family, (family.layers)(&config, labels.len())?, labels))
    })?;
    let preprocess = files
        .config("preprocessor_config.json", |processor: Processor| processor.preprocess(family.processor))?;
    // A backbone's file has the keys of the classifier's body, without their common start.
    let prefix = if labels.is_empty() { family.model_type } else { "" };
    let Family { head, tuning_rate, unused, .. } = *family;
    Ok(Recipe { layers, preprocess, classes: labels.len(), labels, head, tuning_rate, prefix, unused })
}

/// The names of the classes. A backbone, such as `ViTModel`, has none.
fn labels(config: &Value) -> Result<Vec<String>, Error> {
    if config["architectures"][0].as_str().is_some_and(|class| class.ends_with("Model")) {
        return Ok(Vec::new());
    }
    let named = Option::<BTreeMap<usize, String>>::deserialize(&config["id2label"]).map_err(wrong)?;
    let named = named.unwrap_or_else(|| [0, 1].map(|index| (index, format!("LABEL_{index}"))).into());
    if named.len() > MAX_CLASSES || !named.keys().copied().eq(0..named.len()) {
        return Err(wrong(format!("id2label must number at most {MAX_CLASSES} classes from 0, with no gap")));
    }
    Ok(named.into_values().collect())
}

/// Makes `config` describe a network with these classes, or a backbone, for inputs of this height and width.
pub(super) fn amend(
    config: &mut Map<String, Value>,
    labels: &[String],
    size: [usize; 2],
) -> Result<(), Error> {
    let family = family(config.get("model_type"))?;
    (family.amend)(config, size);
    if !labels.is_empty() {
        let numbered = || labels.iter().enumerate();
        config.remove("num_labels");
        config.insert("architectures".into(), [family.classifier].into());
        config.insert("id2label".into(), numbered().map(|(id, label)| (id.to_string(), &**label)).collect());
        config.insert("label2id".into(), numbered().map(|(id, label)| (label, id)).collect());
    }
    Ok(())
}

fn check_size(blocks: usize, channels: impl IntoIterator<Item = usize>) -> Result<(), Error> {
    match blocks > MAX_BLOCKS || channels.into_iter().any(|channels| channels > MAX_CHANNELS) {
        true => Err(wrong(format!("claims over {MAX_BLOCKS} blocks, or over {MAX_CHANNELS} channels"))),
        false => Ok(()),
    }
}
