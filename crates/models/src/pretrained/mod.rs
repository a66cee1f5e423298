//! From a model's published files to a [`Classifier`].

mod card;
mod timm;
pub(crate) mod torchvision;
mod transformers;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use fatwood_hub::{HfModel, Hub};
use fatwood_nn::{Network, Sequential, Weights};
use serde::de::DeserializeOwned;

pub(crate) use self::card::Card;
use crate::architectures::with_head;
use crate::error::{Error, ErrorKind};
use crate::{Architecture, Classifier, Preprocess};

/// Configurations hold class names, so they reach a few megabytes.
const MAX_CONFIG_BYTES: u64 = 32 << 20;
/// The most classes that a configuration may claim.
const MAX_CLASSES: usize = 1 << 20;
/// The newest format of a run folder that is understood here.
const RUN_FORMAT: u64 = 1;

/// What a model's configuration says, before any weights are fetched.
struct Recipe {
    layers: Sequential,
    preprocess: Preprocess,
    /// Zero for a backbone.
    classes: usize,
    /// Those of the first classes.
    labels: Vec<String>,
    /// The name of the layer that gives the scores.
    head: &'static str,
    tuning_rate: f64,
    /// What all the layers' keys start with, before a dot, though the file's may not. Empty to take them as they are.
    prefix: &'static str,
    /// Layers and tensors to pass over in the file.
    unused: &'static [&'static str],
}

enum Files<'a> {
    Hub(&'a HfModel),
    Folder(PathBuf),
    /// A configuration alone, in memory.
    Card(&'a Card),
}

impl Files<'_> {
    fn path(&self, name: &str) -> Result<PathBuf, Error> {
        match self {
            Self::Hub(model) => Ok(model.file(name)?),
            Self::Folder(folder) => Ok(folder.join(name)),
            Self::Card(_) => Err(wrong(format!("there is no {name}"))),
        }
    }

    fn weights(&self) -> Result<Weights, Error> {
        let folder = match self {
            Self::Hub(model) => return Ok(model.weights()?),
            Self::Folder(folder) => folder,
            Self::Card(_) => return Err(wrong("there are no weights")),
        };
        let names = HfModel::WEIGHT_FILES;
        let found = names.iter().map(|name| folder.join(name)).find(|path| path.exists());
        Ok(Weights::open(found.unwrap_or_else(|| folder.join(names[0])))?)
    }

    /// Reads a JSON file and makes something of it. An error names the file.
    fn config<T: DeserializeOwned, R>(
        &self,
        name: &str,
        apply: impl FnOnce(T) -> Result<R, Error>,
    ) -> Result<R, Error> {
        if let Self::Card(card) = self {
            return serde_json::from_value(card.file(name)).map_err(wrong).and_then(apply);
        }
        let (path, mut bytes) = (self.path(name)?, Vec::new());
        let read = File::open(&path).and_then(|file| file.take(MAX_CONFIG_BYTES + 1).read_to_end(&mut bytes));
        let parsed = match read {
            Err(error) => Err(wrong(error)),
            Ok(len) if len as u64 > MAX_CONFIG_BYTES => {
                Err(wrong(format!("is over {MAX_CONFIG_BYTES} bytes")))
            }
            Ok(_) => serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(wrong),
        };
        parsed.and_then(apply).map_err(|error| error.at(path.display()))
    }
}

fn wrong(cause: impl Into<fatwood_trainer::BoxError>) -> Error {
    Error::new(ErrorKind::Config, cause)
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}

/// The names of ImageNet-1k's classes.
fn imagenet_labels() -> Vec<String> {
    include_str!("imagenet.txt").lines().map(String::from).collect()
}

/// `own` is the architecture that the model must have, if that is not a built-in one.
pub(crate) fn open(model: &Path, own: Option<Architecture>, hub: &Hub) -> Result<Classifier, Error> {
    let published =
        model.to_str().filter(|name| name.starts_with("hf:")).map(|name| hub.hf_model(name)).transpose()?;
    let files = match &published {
        Some(published) => Files::Hub(published),
        _ if model.is_dir() => check_run(model).map(|()| Files::Folder(model.into()))?,
        _ if crate::onnx::is_named_so(model) => return crate::onnx::open(model),
        _ => {
            let fault = "a model is `hf:owner/name`, a folder with config.json and weights, or an .onnx file";
            return Err(Error::new(ErrorKind::Files, fault).at(model.display()));
        }
    };
    let Recipe { layers, preprocess, classes, labels, head, prefix, unused, .. } = recipe(&files, own)?;
    let weights = files.weights()?.rename(|key| {
        let dotted = format!(".{key}.");
        let is_used = !unused.iter().any(|unused| dotted.contains(&format!(".{unused}.")));
        let has_prefix = prefix.is_empty() || dotted.starts_with(&format!(".{prefix}."));
        is_used.then(|| if has_prefix { key.into() } else { format!("{prefix}.{key}") })
    })?;
    let network = Network::from_weights(layers, &preprocess.shape(), &weights)?;
    let network = with_head(network, head, classes)?;
    Ok(Classifier::new(network, preprocess, classes, labels).with_card(Card::read(&files, own)?))
}

fn recipe(files: &Files, own: Option<Architecture>) -> Result<Recipe, Error> {
    let from_transformers =
        files.config("config.json", |config: serde_json::Value| Ok(config.get("model_type").is_some()))?;
    match from_transformers && own.is_none() {
        true => transformers::recipe(files),
        false => files.config("config.json", |config| timm::recipe(config, own)),
    }
}

/// What to do about a run that has no weights yet.
fn unfinished(folder: &Path) -> String {
    let typed = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let mut advice =
        format!("the run is not finished; go on with `fatwood train --resume --out {}`", typed(folder));
    let replaced = folder.join("replaced");
    if replaced.join("model.safetensors").exists() {
        advice += &format!(", or take the model that it is to replace, {}", typed(&replaced));
    }
    advice
}

/// If `folder` is a training run that cannot label pictures, says why.
fn check_run(folder: &Path) -> Result<(), Error> {
    let has = |name| folder.join(name).exists();
    if !has("run.json") {
        return Ok(());
    }
    let format = |record: serde_json::Value| Ok(record["format"].as_u64());
    let fault = match Files::Folder(folder.into()).config("run.json", format)? {
        None => return Ok(()),
        Some(newer) if newer > RUN_FORMAT => {
            format!("the run has the format {newer}, and this version of fatwood reads up to {RUN_FORMAT}")
        }
        _ if !has("model.safetensors") => unfinished(folder),
        _ if !has("config.json") => {
            "the run has no config.json: it was trained on floats or rows, which no picture is known to map to".into()
        }
        _ => return Ok(()),
    };
    Err(wrong(fault).at(folder.display()))
}
