//! transformers' `config.json`, and its image processors.

mod convnext;
mod mobile;
pub(super) mod processor;
pub(super) mod resnet;
pub(super) mod towers;
mod vit;

use std::collections::{BTreeMap, BTreeSet};

use fatwood_hub::HfModel;
use fatwood_nn::Sequential;
use serde_json::{Map, Value, json};

use super::keys::{Findings, Keys, Name};
use super::{
    MAX_BLOCKS, MAX_CHANNELS, MAX_CLASSES, Recipe, TensorNames, check_size, not_native, unsupported, wrong,
};
use crate::{Error, Preprocess};

/// The networks of one `model_type`.
pub(super) struct Family {
    /// Also the start of all keys but the head's, unless it has two towers.
    model_type: &'static str,
    /// transformers' class for the network with a head.
    classifier: &'static str,
    /// The name of that network's last layer.
    head: &'static str,
    /// As [`Architecture::tuning_rate`](crate::Architecture::tuning_rate).
    tuning_rate: f64,
    /// The image processor, unless the files name another.
    processor: &'static processor::Class,
    /// Layers and tensors in the files that have no part in the output.
    unused: &'static [&'static str],
    /// Parts of keys as transformers 5 has them in memory, each with the one that it saves by default.
    renamed: &'static [(&'static str, &'static str)],
    /// The key for the rate at which residual branches are dropped, if that is applied.
    pub stochastic_depth: Option<&'static str>,
    /// Takes the keys of the family's own configuration class, and gives the layers.
    layers: fn(&mut Keys, Shape) -> Result<Sequential, Error>,
    /// Makes a `config.json` true of our weights, for inputs of this height and width.
    amend: fn(&mut Map<String, Value>, [usize; 2]),
}

/// What a network takes and gives.
#[derive(Clone, Copy)]
struct Shape {
    /// The height and width of its input.
    size: [usize; 2],
    /// With none, there is no head.
    classes: usize,
}

const FAMILIES: &[Family] = &[
    resnet::RESNET,
    vit::VIT,
    vit::DINOV2,
    convnext::CONVNEXT,
    mobile::MOBILENET_V2,
    mobile::EFFICIENTNET,
    towers::CLIP,
    towers::SIGLIP,
];

/// The newest release of transformers whose sources the readers here were compared with.
const CHECKED: [u32; 2] = [5, 27];

/// Keys that any configuration may have, and that change no score: notes, the number format and the kernels to use,
/// further outputs, the shape of random weights, and what is for models of text.
pub(super) const INERT: &str = "_* transformers_version name_or_path label2id finetuning_task task_specific_params dtype \
    torch_dtype use_bfloat16 attn_implementation experts_implementation chunk_size_feed_forward torchscript \
    gradient_checkpointing tf_legacy_loss return_dict output_* out_features out_indices stage_names \
    initializer_range tokenizer_class prefix *_token_id tie_* is_decoder is_encoder_decoder add_cross_attention \
    cross_attention_hidden_size use_cache max_length min_length do_sample early_stopping num_beams num_beam_groups \
    num_return_sequences temperature top_k top_p typical_p *_penalty *no_repeat_ngram_size bad_words_ids \
    return_dict_in_generate remove_invalid_values *suppress_tokens";

/// Keys that any configuration may have, with the value that asks for no other code, weights or attention than usual.
fn neutral() -> Value {
    json!({
        "auto_map": {}, "custom_pipelines": {}, "configuration_files": [], "quantization_config": null,
        "pruned_heads": {}, "per_layer_config": {}, "is_causal": false,
    })
}

/// Takes the keys by which any configuration may ask for what does not run here.
pub(super) fn refuse_common_keys(keys: &mut Keys) -> Result<(), Error> {
    keys.neutral(neutral())?;
    keys.only("transformers_weights", HfModel::WEIGHT_FILES)
}

pub(super) fn family(config: &Map<String, Value>) -> Result<&'static Family, Error> {
    let model_type = config.get("model_type").unwrap_or(&Value::Null);
    FAMILIES.iter().find(|family| model_type == family.model_type).ok_or_else(|| {
        let native = FAMILIES.iter().map(|family| family.model_type).collect::<Vec<_>>().join(", ");
        not_native(format_args!("the model_type {model_type}"), &format!("{native}, detr and timm_wrapper"))
    })
}

/// Moves to the unread keys those of the unknown ones that the maker of the model's `config` cannot have needed.
pub(super) fn set_aside_unread(config: &Map<String, Value>, found: &mut Findings) {
    let version = config.get("transformers_version").and_then(Value::as_str).map(|version| {
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(u32::MAX));
        [numbers.next(), numbers.next()].map(Option::unwrap_or_default)
    });
    let refused = match version {
        // transformers stores any key that it is given, and these releases read none that is unknown here.
        Some(version) if version <= CHECKED => BTreeSet::new(),
        Some(_) => return,
        // It always writes its version, so this file is someone's own, and may hold their notes.
        None => found.switches.iter().collect(),
    };
    found.unread.extend(found.unknown.extract_if(.., |key| !refused.contains(key)));
}

impl Family {
    pub(super) fn recipe(&self, keys: &mut Keys, preprocess: Preprocess) -> Result<Recipe, Error> {
        // These chose the family and its processor.
        keys.inert("model_type image_processor_type");
        refuse_common_keys(keys)?;
        keys.only("num_channels", &[3])?;
        let labels = labels(keys)?;
        let problem = keys.or("problem_type", Default::default())?;
        let [_, height, width] = preprocess.shape();
        let classes = labels.len();
        let layers = (self.layers)(keys, Shape { size: [height, width], classes })?;
        // Last, so that a family can honour any of them.
        keys.inert(INERT);

        // A backbone's file has the keys of the classifier's body, without their common start.
        let prefix = if classes == 0 { self.model_type } else { "" };
        let tensors = match self.towers() {
            Some(_) => towers::tensor_names(classes),
            None => TensorNames { prefix, unused: self.unused, renamed: self.renamed },
        };
        let Self { head, tuning_rate, .. } = *self;
        Ok(Recipe { layers, preprocess, classes, labels, problem, head, tuning_rate, tensors })
    }
}

/// The names of the classes. A backbone, such as `ViTModel`, has none.
pub(super) fn labels(keys: &mut Keys) -> Result<Vec<String>, Error> {
    let classes: Vec<String> = keys.or("architectures", Vec::new())?;
    if classes.first().is_some_and(|class| class.ends_with("Model") || class.ends_with("Backbone")) {
        keys.inert("id2label num_labels");
        return Ok(Vec::new());
    }
    let count = keys.at_most("num_labels", MAX_CLASSES)?;
    let Some(named) = keys.get::<BTreeMap<usize, Name>>("id2label")? else {
        return Ok((0..count.unwrap_or(2)).map(|index| format!("LABEL_{index}")).collect());
    };
    if named.len() > MAX_CLASSES || !named.keys().copied().eq(0..named.len()) {
        return Err(keys.wrong(
            "id2label",
            format_args!("must number at most {MAX_CLASSES} classes from 0, with no gap"),
        ));
    }
    if let Some(count) = count.filter(|&count| count != named.len()) {
        return Err(keys
            .wrong("num_labels", format_args!("is {count}, but `id2label` names {} classes", named.len())));
    }
    Ok(named.into_values().map(String::from).collect())
}

/// Makes `config` describe our network, for inputs of this height and width.
pub(super) fn resize(config: &mut Map<String, Value>, size: [usize; 2]) -> Result<(), Error> {
    (family(config)?.amend)(config, size);
    Ok(())
}

/// Makes `config` describe the `model.safetensors` that we write, of a network with these classes or of a backbone.
pub(super) fn relabel(config: &mut Map<String, Value>, labels: &[String]) -> Result<(), Error> {
    let family = family(config)?;
    name_classes(config, labels);
    if !labels.is_empty() {
        config.insert("architectures".into(), [family.classifier].into());
    }
    Ok(())
}

/// [`relabel`], but for the name of the network's class.
pub(super) fn name_classes(config: &mut Map<String, Value>, labels: &[String]) {
    config.remove("transformers_weights");
    for key in ["dtype", "torch_dtype"] {
        config.entry(key).and_modify(|dtype| *dtype = "float32".into());
    }
    if !labels.is_empty() {
        let numbered = || labels.iter().enumerate();
        config.remove("num_labels");
        config.remove("_num_labels");
        config.insert("id2label".into(), numbered().map(|(id, label)| (id.to_string(), &**label)).collect());
        config.insert("label2id".into(), numbered().map(|(id, label)| (label, id)).collect());
    }
}

/// Removes the keys of which a run's `config.json` may hold values that its training did not follow.
pub(super) fn forget_unfollowed(config: &mut Map<String, Value>) {
    let neutral = neutral();
    config.retain(|key, _| {
        neutral.get(key).is_none()
            && !["problem_type", "transformers_weights", "head_dim"].contains(&key.as_str())
    });
}
