//! What transformers adds to timm's `config.json` when it saves one of timm's networks. It makes no processor's file.

use serde_json::{Map, Value};

use crate::Error;
use crate::pretrained::keys::Keys;
use crate::pretrained::transformers;

const MODEL_TYPE: &str = "timm_wrapper";

pub(in crate::pretrained) fn is_wrapped(config: &Map<String, Value>) -> bool {
    config.get("model_type").is_some_and(|model_type| model_type == MODEL_TYPE)
}

/// What a wrapper says of its classes, where timm's keys do not.
#[derive(Default)]
pub(super) struct Wrapper {
    /// Whether it was saved with no head, whatever `num_classes` says.
    pub is_backbone: bool,
    /// From `id2label`, which transformers wrote before it wrote `label_names`.
    pub labels: Option<Vec<String>>,
}

impl Wrapper {
    pub(super) fn read(keys: &mut Keys) -> Result<Self, Error> {
        if !keys.peek("model_type").is_some_and(|model_type| model_type == MODEL_TYPE) {
            return Ok(Self::default());
        }
        let has_names = keys.peek("id2label").is_some();
        let labels = transformers::labels(keys)?;
        // `do_pooling` is for a backbone's second output.
        keys.inert("model_type do_pooling");
        transformers::refuse_common_keys(keys)?;
        keys.inert(transformers::INERT);
        Ok(Self { is_backbone: labels.is_empty(), labels: has_names.then_some(labels) })
    }
}

/// Leaves the classes to timm's keys, which transformers reads too.
pub(super) fn relabel(config: &mut Map<String, Value>, labels: &[String]) {
    config.retain(|key, _| {
        !["id2label", "label2id", "num_labels", "torch_dtype", "transformers_weights"].contains(&key.as_str())
    });
    if !labels.is_empty() {
        config.insert("architectures".into(), ["TimmWrapperForImageClassification"].into());
    }
}
