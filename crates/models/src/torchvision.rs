//! The entries of `pytorch/vision` that run natively.

use std::collections::BTreeMap;
use std::path::Path;

use fatwood_hub::Hub;
use fatwood_nn::{Network, Weights};
use serde_json::Value;

use crate::architectures::view::{View, bilinear};
use crate::architectures::{Design, TORCHVISION, with_head};
use crate::error::{Error, ErrorKind};
use crate::pretrained::{Card, imagenet};
use crate::{Architecture, Classifier};

const REPOSITORY: &str = "pytorch/vision";
const IMAGENET_CLASSES: usize = 1000;

/// Each entry, and what follows its name in those of the files of its `IMAGENET1K_V1`, `_V2`, … weights.
const ENTRIES: &[(&str, &[&str])] = &[
    ("resnet18", &["-f37072fd"]),
    ("resnet34", &["-b627a593"]),
    ("resnet50", &["-0676ba61", "-11ad3fa6"]),
    ("resnet101", &["-63fe2227", "-cd907fc2"]),
    ("resnet152", &["-394f9c45", "-f82ba261"]),
    ("mobilenet_v2", &["-b0353104", "-7ebf99e0"]),
    ("mobilenet_v3_small", &["-047dcff4"]),
    ("mobilenet_v3_large", &["-8738ca79", "-5c1a4163"]),
    ("efficientnet_b0", &["_rwightman-7f5810bc"]),
    ("efficientnet_b1", &["_rwightman-bac287d4", "-c27df63c"]),
    ("efficientnet_b2", &["_rwightman-c35c1473"]),
    ("efficientnet_b3", &["_rwightman-b3899882"]),
    ("efficientnet_b4", &["_rwightman-23ab8bcd"]),
    ("efficientnet_b5", &["_lukemelas-1a07897c"]),
    ("efficientnet_b6", &["_lukemelas-24a108a5"]),
    ("efficientnet_b7", &["_lukemelas-c5b4e57e"]),
    ("efficientnet_v2_s", &["-dd5fe13b"]),
    ("efficientnet_v2_m", &["-dc08266a"]),
    ("efficientnet_v2_l", &["-59c71312"]),
    ("convnext_tiny", &["-983f1562"]),
    ("convnext_small", &["-0c510722"]),
    ("convnext_base", &["-6075fbad"]),
    ("convnext_large", &["-ea097f82"]),
];

/// A call of one of these entries.
pub(crate) struct Native<'a> {
    pub entry: &'a str,
    pub architecture: Architecture,
    pub endings: &'static [&'static str],
    pub version: Option<&'a str>,
    pub classes: Option<usize>,
    pub file: Option<&'a Path>,
    pub seed: u64,
}

impl<'a> Native<'a> {
    /// `None` if the entry, or one of the keywords, is not native.
    pub(crate) fn new(repo: &Path, entry: &'a str, kwargs: &'a BTreeMap<String, Value>) -> Option<Self> {
        let in_repository =
            repo.to_str()?.split(':').next()?.eq_ignore_ascii_case(REPOSITORY) && !repo.is_dir();
        let &(_, endings) = ENTRIES.iter().find(|&&(name, _)| in_repository && name == entry)?;
        let architecture = format!("{TORCHVISION}{entry}").parse().or_else(|_| entry.parse()).ok()?;
        let mut native =
            Self { entry, architecture, endings, version: None, classes: None, file: None, seed: 0 };
        for (name, value) in kwargs {
            match (name.as_str(), value) {
                ("weights", Value::String(version)) => native.version = Some(version),
                ("pretrained", Value::Bool(true)) => _ = native.version.get_or_insert("IMAGENET1K_V1"),
                ("weights", Value::Null) | ("pretrained" | "progress", Value::Bool(_)) => {}
                ("num_classes", classes) => native.classes = Some(classes.as_u64()?.try_into().ok()?),
                ("dropout", rate) if matches!(architecture.design(), Design::Mobile(_)) => {
                    native.architecture.rates_mut()?.dropout = share(rate)?;
                }
                ("stochastic_depth_prob", rate) if !entry.starts_with("mobilenet") => {
                    native.architecture.rates_mut()?.stochastic_depth = share(rate)?;
                }
                _ => return None,
            }
        }
        Some(native)
    }

    /// The native entries, for a message.
    pub(crate) fn entries() -> String {
        format!("{REPOSITORY}'s {}", ENTRIES.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", "))
    }

    /// The side of the pictures that the model takes.
    pub(crate) fn image_size(&self) -> usize {
        self.architecture.image_size()
    }

    /// How the version of the weights with this index sees pictures.
    fn view(&self, version: Option<usize>) -> View {
        let first = self.architecture.view();
        match version {
            Some(1) => bilinear(first.crop, if self.entry == "efficientnet_b1" { 255 } else { 232 }),
            _ => first,
        }
    }

    /// Writes the model into the hub's cache as an ONNX file, under a name that follows from its content. It takes
    /// squares of `side`, and holds the preprocessing if that makes those.
    #[cfg(feature = "onnx")]
    pub(crate) fn export(&self, hub: &Hub, side: usize) -> Result<std::path::PathBuf, Error> {
        use std::hash::{DefaultHasher, Hash, Hasher};

        let model = self.build(hub)?;
        let folder = hub.exports_dir()?;
        let mut key = DefaultHasher::new();
        self.version.hash(&mut key);
        let own_side = self.image_size();
        if side != own_side {
            side.hash(&mut key);
        }
        for (_, tensor) in model.network()?.tensors()? {
            tensor.to_bytes()?.hash(&mut key);
        }
        let path = folder.join(format!("{}-{:016x}.onnx", self.entry, key.finish()));
        std::fs::create_dir_all(&folder)
            .map_err(|error| Error::new(ErrorKind::Files, error).at(folder.display()))?;
        if side == own_side {
            return model.export(&path).map(|()| path);
        }
        log::warn!(
            "the weights' preprocessing is not stored, as it is for --input-shape 1,3,{own_side},{own_side}"
        );
        let network = model.network()?.with_input_shape(&[3, side, side])?;
        crate::export(&network, None, model.labels(), &path).map(|()| path)
    }

    /// Builds the model, downloading its weights unless PyTorch's cache has them.
    pub(crate) fn build(&self, hub: &Hub) -> Result<Classifier, Error> {
        let endings = self.endings;
        let version = self.version.map(|name| self.version_index(name, endings.len())).transpose()?;
        let weights = match (&self.file, version) {
            (Some(path), _) => Some(Weights::open(path)?),
            (None, Some(index)) => {
                let url = format!("https://download.pytorch.org/models/{}{}.pth", self.entry, endings[index]);
                Some(hub.load_state_dict_from_url(url.as_str())?)
            }
            (None, None) => None,
        };
        let preprocess = self.view(version).preprocess()?;

        let architecture = self.architecture;
        let stored = weights.as_ref().and_then(|weights| architecture.classes_in(weights));
        let classes = self.classes.or(stored).unwrap_or(IMAGENET_CLASSES);
        let layers = architecture.layers(classes);
        let shape = preprocess.shape();
        let network = match &weights {
            Some(weights) if self.classes.is_none() || self.classes == stored => {
                Network::from_weights(layers, &shape, weights)?
            }
            _ => {
                let mut network = Network::new(layers, &shape, self.seed)?;
                weights
                    .iter()
                    .try_for_each(|weights| network.load_except(weights, &[architecture.head()]))?;
                network
            }
        };
        let labels = if classes == IMAGENET_CLASSES { imagenet::names(classes) } else { Vec::new() };
        let card = Card::native(architecture, &preprocess)?;
        let network = with_head(network, architecture.head(), classes)?;
        Ok(Classifier::new(network, preprocess, classes, labels).with_card(card))
    }

    fn version_index(&self, name: &str, versions: usize) -> Result<usize, Error> {
        let known: Vec<_> = (1..=versions).map(|number| format!("IMAGENET1K_V{number}")).collect();
        let upper = name.to_uppercase();
        match upper.strip_prefix(&format!("{}_WEIGHTS.", self.entry.to_uppercase())).unwrap_or(&upper) {
            "DEFAULT" => Ok(versions - 1),
            bare => known.iter().position(|known| known == bare).ok_or_else(|| {
                let fault =
                    format!("{} has no weights `{name}`; it has DEFAULT, {}", self.entry, known.join(", "));
                Error::new(ErrorKind::Unsupported, fault)
            }),
        }
    }
}

fn share(value: &Value) -> Option<f32> {
    value.as_f64().map(|share| share as f32).filter(|share| (0.0..=1.0).contains(share))
}
