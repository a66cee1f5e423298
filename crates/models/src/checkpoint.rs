//! A file of weights as a training script left it, fitted to an architecture.

use std::path::Path;

use fatwood_nn::{Network, Weights};

use crate::architectures::with_head;
use crate::pretrained::{Card, imagenet};
use crate::{Architecture, Classifier, Error, ErrorKind, Preprocess};

/// The parts of a key that `torch.compile`, activation checkpointing and FSDP put before any module that they wrap.
const WRAPPERS: [&str; 3] = ["_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"];
/// The words in a prefix that mark averaged weights.
const AVERAGED: [&str; 3] = ["ema", "swa", "averaged"];
const IMAGENET_CLASSES: usize = 1000;

/// The weights of one [`Architecture`] in a `.pth`, `.ckpt` or safetensors file, which has no configuration.
///
/// The network may lie under any prefix, beside other things, and may have been compiled in whole or in part. Its head
/// may be missing, or of the script's own making. A vision transformer may have been trained at any square size.
#[derive(Debug)]
pub struct Checkpoint {
    architecture: Architecture,
    weights: Weights,
}

impl Checkpoint {
    /// Opens the file, and finds the network in it.
    ///
    /// `prefix`, such as `model` or `teacher.backbone`, says which network to take if there are several. Without it,
    /// averaged (EMA) weights are taken before those that they follow, with a warning.
    pub fn open(
        architecture: Architecture,
        path: impl AsRef<Path>,
        prefix: Option<&str>,
    ) -> Result<Self, Error> {
        let path = path.as_ref();
        let weights = Weights::open(path)?.rename(|key| Some(unwrapped(key)))?;
        let architecture = architecture.fitting(&weights);
        let side = architecture.image_size();
        // An architecture of a user's own may not take pictures. Loading then looks for the prefix by itself.
        let keys = Network::parameter_keys(architecture.layers(2), &[3, side, side]).unwrap_or_default();
        let head = architecture.head();
        let body: Vec<_> = keys.iter().map(String::as_str).filter(|key| !is_within(key, head)).collect();
        let prefix = choose(&weights, &body, prefix).map_err(|error| error.at(path.display()))?;
        let weights = weights.rename(|key| Some(key.strip_prefix(&prefix)?.into()))?;

        let is_linear = keys.contains(&format!("{head}.weight"));
        let weights = if is_linear { with_head_gathered(weights, head, &body)? } else { weights };
        Ok(Self { architecture, weights })
    }

    /// The architecture that was named or, if the file has torchvision's keys, [its twin](Architecture::fitting).
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The network's tensors, under the architecture's keys.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// The number of its classes, if its head is one linear layer.
    pub fn classes(&self) -> Option<usize> {
        self.architecture.classes_in(&self.weights)
    }

    /// The architecture's [usual preprocessing](Architecture::preprocess), at the size that a transformer's positions
    /// are for.
    pub fn preprocess(&self) -> Result<Preprocess, Error> {
        let usual = self.architecture.preprocess()?;
        match self.other_shape(&usual.shape()) {
            Some([_, height, width]) => Ok(usual.with_size([height, width])?),
            None => Ok(usual),
        }
    }

    /// Gives a `network` of this architecture the file's weights. Its head stays as it is, unless the file has one for
    /// as many classes. A transformer's positions are resampled to its size.
    pub fn load_into(&self, network: &mut Network) -> Result<(), Error> {
        let head = self.architecture.head();
        let is_stored = |(key, tensor): &(String, fatwood_weights::Tensor)| {
            !is_within(key, head)
                || self.weights.get(key).is_some_and(|stored| stored.shape() == tensor.shape())
        };
        let fits = match self.classes() {
            Some(classes) => network.output_shape() == [classes],
            None => network.tensors()?.iter().all(is_stored),
        };
        let kept = if fits { &[][..] } else { &[head] };
        let shape = network.input_shape().to_vec();
        match self.other_shape(&shape) {
            Some(stored) => {
                let mut resized = network.with_input_shape(&stored)?;
                resized.load_except(&self.weights, kept)?;
                *network = resized.with_input_shape(&shape)?;
            }
            None => network.load_except(&self.weights, kept)?,
        }
        Ok(())
    }

    /// The model as it was saved. Its classes are numbered, unless there are as many as ImageNet's. With no head it is
    /// a backbone.
    ///
    /// # Errors
    /// If the tensors are not the architecture's, or the head has several layers: no file tells what lay between them.
    pub fn classifier(&self, preprocess: Preprocess) -> Result<Classifier, Error> {
        let head = self.architecture.head();
        let Some(classes) = self.classes() else {
            let backbone = self.backbone(preprocess)?;
            if self.weights.iter().any(|(key, _)| is_within(key, head)) {
                let fault = format!(
                    "the head `{head}` is not one linear layer, and weights do not tell what lies between layers; \
                     export the model to ONNX from PyTorch, or learn a new head with `train --init --freeze backbone`"
                );
                return Err(Error::new(ErrorKind::Unsupported, fault).at(self.weights.path().display()));
            }
            return Ok(backbone);
        };
        let shape = preprocess.shape();
        let stored = self.other_shape(&shape);
        let layers = self.architecture.layers(classes);
        let mut network = Network::from_weights(layers, &stored.unwrap_or(shape), &self.weights)?;
        if stored.is_some() {
            network = network.with_input_shape(&shape)?;
        }
        let card = Card::native(self.architecture, &preprocess).ok();
        let labels = if classes == IMAGENET_CLASSES { imagenet::names(classes) } else { Vec::new() };
        let mut model = Classifier::new(with_head(network, head, classes)?, preprocess, classes, labels);
        model.card = card.map(Into::into);
        model.name = Some(self.weights.path().into());
        Ok(model)
    }

    /// All before the head, whatever that is.
    pub(crate) fn backbone(&self, preprocess: Preprocess) -> Result<Classifier, Error> {
        let mut network = self.architecture.network(2, &preprocess.shape(), 0)?;
        self.load_into(&mut network)?;
        let (body, _) = network.split_before(self.architecture.head())?;
        let mut model = Classifier::new(body, preprocess, 0, Vec::new());
        model.name = Some(self.weights.path().into());
        Ok(model)
    }

    /// The shape of the samples that a transformer's positions are for, unless they suit samples of `shape`.
    fn other_shape(&self, shape: &[usize]) -> Option<[usize; 3]> {
        let &[_, tokens, _] = self.weights.get("pos_embed")?.shape() else { return None };
        let &[_, channels, patch, _] = self.weights.get("patch_embed.proj.weight")?.shape() else {
            return None;
        };
        let &[height, width] = shape.last_chunk()?;
        let patches = tokens.checked_sub(1)?;
        let grid = patches.isqrt();
        let suits = height.checked_div(patch)? * (width / patch) == patches;
        (!suits && grid * grid == patches).then_some([channels, grid * patch, grid * patch])
    }
}

fn is_within(key: &str, layer: &str) -> bool {
    key.strip_prefix(layer).is_some_and(|end| end.starts_with('.'))
}

fn unwrapped(key: &str) -> String {
    key.split('.').filter(|part| !WRAPPERS.contains(part)).collect::<Vec<_>>().join(".")
}

/// Moves what a script put in the place of the linear `head`, or beside it in its group, to that name. One linear
/// layer, as in `Sequential(Dropout(), Linear())`, becomes the head itself, and anything else goes under it.
fn with_head_gathered(weights: Weights, head: &str, body: &[&str]) -> Result<Weights, Error> {
    fn layer(key: &str) -> &str {
        key.rsplit_once('.').map_or(key, |(layer, _)| layer)
    }
    let group = head.split_once('.').map_or(head, |(group, _)| group);
    let is_of_head = |key: &str| is_within(key, group) && body.iter().all(|own| layer(own) != layer(key));
    let parts: Vec<_> = weights.iter().filter(|(key, _)| is_of_head(key)).collect();
    let matrix = parts.iter().find(|(_, tensor)| tensor.shape().len() == 2);
    let start = matrix.and_then(|(key, _)| key.strip_suffix("weight"));
    let is_alone = |start: &&str| {
        parts.iter().all(|(key, _)| matches!(key.strip_prefix(start), Some("weight" | "bias")))
    };
    let dropped = start.filter(is_alone).map_or(0, str::len);
    Ok(weights.rename(|key| {
        Some(if is_of_head(key) { format!("{head}.{}", &key[dropped..]) } else { key.into() })
    })?)
}

/// The prefix, with its dot, of the network whose keys include the `body`.
fn choose(weights: &Weights, body: &[&str], asked: Option<&str>) -> Result<String, Error> {
    let asked = asked.map(|asked| unwrapped(asked.trim_matches('.')));
    let first = body.first().copied().unwrap_or_default();
    let prefixes = weights.iter().filter_map(|(key, _)| key.strip_suffix(first));
    let found =
        |prefix: &str| body.iter().filter(|key| weights.get(&format!("{prefix}{key}")).is_some()).count();
    let counted: Vec<_> = prefixes
        .filter(|prefix| prefix.is_empty() || prefix.ends_with('.'))
        .map(|prefix| (prefix, found(prefix)))
        .collect();
    let most = counted.iter().map(|&(_, count)| count).max();
    let mut best: Vec<_> =
        counted.iter().filter(|&&(_, count)| Some(count) == most).map(|&(prefix, _)| prefix).collect();
    let listed = |prefixes: &[&str]| {
        prefixes
            .iter()
            .map(|prefix| format!("`{}`", prefix.trim_end_matches('.')))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let refuse = |fault: String| Err(Error::new(ErrorKind::Config, fault));

    if let Some(asked) = asked {
        let dotted = if asked.is_empty() { asked.clone() } else { format!("{asked}.") };
        if best.contains(&&dotted[..]) || body.is_empty() {
            return Ok(dotted);
        }
        if !best.is_empty() && !best.iter().any(|prefix| prefix.starts_with(&dotted)) {
            return refuse(format!("the network is not under `{asked}`, but under {}", listed(&best)));
        }
        best.retain(|prefix| prefix.starts_with(&dotted));
    }
    let is_averaged =
        |prefix: &str| prefix.to_lowercase().split(['.', '_']).any(|word| AVERAGED.contains(&word));
    match best[..] {
        [] => Ok(String::new()),
        [only] => Ok(only.into()),
        [averaged, plain] | [plain, averaged] if is_averaged(averaged) && !is_averaged(plain) => {
            log::warn!(
                "{}: took the averaged weights, under {}; --weights-prefix chooses those under {}",
                weights.path().display(),
                listed(&[averaged]),
                listed(&[plain])
            );
            Ok(averaged.into())
        }
        _ => refuse(format!(
            "the file holds the model more than once, under {}; choose one with --weights-prefix",
            listed(&best)
        )),
    }
}
