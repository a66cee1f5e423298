//! From a model's published files to a [`Predictor`].

mod card;
mod design;
mod files;
pub(crate) mod imagenet;
mod keys;
pub(crate) mod text;
mod timm;
#[cfg_attr(not(feature = "text"), path = "no_tokenizer.rs")]
mod tokenizer;
mod transformers;

use std::path::Path;

use fatwood_hub::{HfModel, Hub};
use fatwood_nn::{Network, Sequential};
use fatwood_run_folder::Finished;

pub(crate) use self::card::Card;
pub(crate) use self::design::{Design, Designed};
use self::files::Files;
use self::text::TextFiles;
use crate::architectures::with_head;
use crate::error::{Error, ErrorKind};
use crate::{Architecture, Preprocess, Problem};

/// The most classes that a configuration may claim.
const MAX_CLASSES: usize = 1 << 20;
/// The most blocks, and the most channels in one.
const MAX_BLOCKS: usize = 1024;
const MAX_CHANNELS: usize = 1 << 16;

/// What a model's configuration says, before any weights are fetched.
struct Recipe {
    layers: Sequential,
    preprocess: Preprocess,
    /// Zero for a backbone.
    classes: usize,
    /// Those of the first classes.
    labels: Vec<String>,
    problem: Problem,
    /// The name of the layer that gives the scores.
    head: &'static str,
    tuning_rate: f64,
    tensors: TensorNames,
}

/// How the keys of a file of weights differ from those of the layers.
#[derive(Clone, Copy, Default)]
struct TensorNames {
    /// What all the layers' keys start with, before a dot, though the file's may not. Empty to take them as they are.
    prefix: &'static str,
    /// Layers and tensors to pass over in the file.
    unused: &'static [&'static str],
    /// Parts of keys as a file may have them, each with the layers' own.
    renamed: &'static [(&'static str, &'static str)],
}

impl TensorNames {
    /// The layers' key for the file's `key`, unless they have no use for it.
    fn key(&self, key: &str) -> Option<String> {
        let mut dotted = format!(".{key}.");
        if self.unused.iter().any(|unused| dotted.contains(&format!(".{unused}."))) {
            return None;
        }
        for (theirs, ours) in self.renamed {
            dotted = dotted.replacen(&format!(".{theirs}."), &format!(".{ours}."), 1);
        }
        if !self.prefix.is_empty() && !dotted.starts_with(&format!(".{}.", self.prefix)) {
            dotted = format!(".{}{dotted}", self.prefix);
        }
        Some(dotted[1..dotted.len() - 1].into())
    }
}

fn wrong(cause: impl Into<fatwood_trainer::BoxError>) -> Error {
    Error::new(ErrorKind::Config, cause)
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}

/// The error for a network that does not run here. `native` lists those that do.
fn not_native(what: impl std::fmt::Display, native: &str) -> Error {
    let advice =
        "export it to ONNX with `fatwood hub load` or `torch.onnx.export`, and it predicts and trains";
    Error::new(
        ErrorKind::Unsupported,
        format!("{what} is not supported; {native} run natively; for any other, {advice}"),
    )
}

/// `depths` are the blocks in each stage, and `keys` names those that gave the counts.
fn check_size(keys: &str, depths: &[usize], channels: impl IntoIterator<Item = usize>) -> Result<(), Error> {
    let blocks = depths.iter().fold(0_usize, |sum, &depth| sum.saturating_add(depth));
    let is_too_deep = blocks.max(depths.len()) > MAX_BLOCKS;
    match is_too_deep || channels.into_iter().any(|channels| channels > MAX_CHANNELS) {
        true => Err(wrong(format!("{keys} claim over {MAX_BLOCKS} blocks, or over {MAX_CHANNELS} channels"))),
        false => Ok(()),
    }
}

/// `value` as it is typed, without the digits that widening to f64 would add.
fn typed(value: f32) -> serde_json::Value {
    value.to_string().parse::<f64>().ok().into()
}

/// A model as its files have it.
pub(crate) enum Loaded {
    Classifier(Box<Classified>),
    Detector(Box<Designed>),
}

pub(crate) struct Classified {
    pub network: Network,
    pub preprocess: Preprocess,
    pub classes: usize,
    pub labels: Vec<String>,
    pub problem: Problem,
    pub card: Card,
    pub text: Option<TextFiles>,
}

/// `own` is the architecture that the model must have, if that is not a built-in one.
pub(crate) fn load(model: &Path, own: Option<Architecture>, hub: &Hub) -> Result<Loaded, Error> {
    let published = published(model, hub)?;
    let (files, run) = match &published {
        Some(published) => (Files::Hub(published), None),
        _ if model.is_dir() => (Files::Folder(model), Finished::find(model).map_err(wrong)?),
        _ => return Err(no_model(model)),
    };
    if let Some(detector) = design::open(&files, &files.document(card::CONFIG)?, own)? {
        return Ok(Loaded::Detector(detector.into()));
    }
    let (card, recipe) = Card::read(&files, own, run.as_ref())?;
    let Recipe { layers, preprocess, classes, labels, problem, head, tensors, .. } = recipe;
    let weights = files.weights()?.rename(|key| tensors.key(key))?;
    let network = Network::from_weights(layers, &preprocess.shape(), &weights)?;
    let network = with_head(network, head, classes)?;
    let text = TextFiles::of(&card, model, published.as_ref(), hub);
    Ok(Loaded::Classifier(Classified { network, preprocess, classes, labels, problem, card, text }.into()))
}

/// The model on Hugging Face, if that is what the name stands for.
fn published(model: &Path, hub: &Hub) -> Result<Option<HfModel>, Error> {
    Ok(model.to_str().filter(|name| name.starts_with("hf:")).map(|name| hub.hf_model(name)).transpose()?)
}

fn no_model(model: &Path) -> Error {
    let fault = "a model is `hf:owner/name`, a folder with config.json and weights, or an .onnx file";
    let hint = meant_by(model).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
    Error::new(ErrorKind::Files, format!("{fault}{hint}")).at(model.display())
}

/// The name of the model that one of its files, its page, or another library's name for it stands for.
fn meant_by(model: &Path) -> Option<String> {
    let folder = model.parent().map(|folder| if folder == "" { Path::new(".") } else { folder })?;
    if model.is_file() {
        return folder.join(card::CONFIG).is_file().then(|| folder.display().to_string());
    }
    let name = model.to_str()?;
    let starts = ["hf-hub:", "hf_hub:", "https://huggingface.co/", "huggingface.co/", "https://hf.co/"];
    let after_start = starts.iter().find_map(|start| name.strip_prefix(start));
    match after_start.unwrap_or(name).split('/').collect::<Vec<_>>()[..] {
        [owner, name, ..] if after_start.is_some() => Some(format!("hf:{owner}/{name}")),
        [_, _] if !folder.exists() => Some(format!("hf:{name}")),
        _ => None,
    }
}
