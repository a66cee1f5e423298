//! The entries of `pytorch/vision` that run natively.

use std::path::PathBuf;

use fatwood_hub::Hub;
use fatwood_nn::{Network, Weights};
use fatwood_video_io::Resize;

use super::{Card, imagenet_labels};
use crate::error::{Error, ErrorKind};
use crate::{Architecture, Classifier, Preprocess};

const REPOSITORY: &str = "pytorch/vision";
const IMAGENET_CLASSES: usize = 1000;

/// Each entry, and the hash prefixes in the file names of its `IMAGENET1K_V1`, `_V2`, … weights.
const ENTRIES: &[(&str, &[&str])] = &[
    ("resnet18", &["f37072fd"]),
    ("resnet34", &["b627a593"]),
    ("resnet50", &["0676ba61", "11ad3fa6"]),
    ("resnet101", &["63fe2227", "cd907fc2"]),
    ("resnet152", &["394f9c45", "f82ba261"]),
];
/// The short side that pictures are resized to, for each version of the weights.
const SHORT_SIDES: [usize; 2] = [256, 232];

/// Starts what `torch.hub.load(repo, entry)` does, for an entry that runs natively: `pytorch/vision`'s `resnet18`,
/// `resnet34`, `resnet50`, `resnet101` and `resnet152`. The repository itself is not downloaded.
///
/// ```no_run
/// let mut model = fatwood_models::load("pytorch/vision", "resnet50").weights("DEFAULT").build()?;
/// println!("{}", model.label_file("cat.jpg")?.top(1)[0].label);
/// # Ok::<(), fatwood_models::Error>(())
/// ```
pub fn load(repo: &str, entry: &str) -> Load {
    let (repo, entry) = (repo.into(), entry.into());
    Load { repo, entry, version: None, file: None, classes: None, seed: 0, hub: Hub::new() }
}

/// The arguments of a [`load`]. With no weights the network starts from random ones, as in torchvision.
#[derive(Clone, Debug)]
#[must_use]
pub struct Load {
    repo: String,
    entry: String,
    version: Option<String>,
    file: Option<PathBuf>,
    classes: Option<usize>,
    seed: u64,
    hub: Hub,
}

impl Load {
    /// Takes published weights and their preprocessing: `DEFAULT`, `IMAGENET1K_V1` or `IMAGENET1K_V2`, with or
    /// without a prefix such as `ResNet50_Weights.`.
    pub fn weights(self, version: &str) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// Reads the weights from a `.pth` or safetensors file instead of downloading them. The preprocessing is that of
    /// [`Load::weights`], or else of `IMAGENET1K_V1`.
    pub fn weights_file(self, path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Sizes the last layer for so many classes, instead of the weights' number or 1,000. If the weights have
    /// another number, that layer starts from random values and the rest is loaded, ready for fine-tuning.
    pub fn num_classes(self, classes: usize) -> Self {
        Self { classes: Some(classes), ..self }
    }

    /// Draws any random weights from this seed, instead of 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Downloads through this hub.
    pub fn hub(self, hub: Hub) -> Self {
        Self { hub, ..self }
    }

    /// Builds the model, downloading its weights unless PyTorch's cache has them.
    pub fn build(self) -> Result<Classifier, Error> {
        let hashes = self.hashes()?;
        let version =
            self.version.as_deref().map(|name| self.version_index(name, hashes.len())).transpose()?;
        let weights = match (&self.file, version) {
            (Some(path), _) => Some(Weights::open(path)?),
            (None, Some(index)) => {
                let url = format!("https://download.pytorch.org/models/{}-{}.pth", self.entry, hashes[index]);
                Some(self.hub.load_state_dict_from_url(url.as_str())?)
            }
            (None, None) => None,
        };
        let preprocess = Preprocess::builder(Resize::ShortSide(SHORT_SIDES[version.unwrap_or(0)]))
            .center_crop([224; 2])
            .normalize(&Preprocess::IMAGENET_MEAN, &Preprocess::IMAGENET_STD)
            .build()?;

        let architecture: Architecture = self.entry.parse()?;
        let stored = weights.as_ref().and_then(|weights| architecture.classes_in(weights));
        let classes = self.classes.or(stored).unwrap_or(IMAGENET_CLASSES);
        let (layers, shape) = (architecture.layers(classes), preprocess.shape());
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
        let labels = if classes == IMAGENET_CLASSES { imagenet_labels() } else { Vec::new() };
        let card = Card::native(architecture, &preprocess)?;
        Ok(Classifier::new(network, preprocess, labels).with_card(card))
    }

    fn hashes(&self) -> Result<&'static [&'static str], Error> {
        let Self { repo, entry, .. } = self;
        let in_repository = repo.split(':').next().is_some_and(|name| name.eq_ignore_ascii_case(REPOSITORY));
        let found = ENTRIES.iter().find(|(name, _)| in_repository && name == entry);
        found.map(|&(_, hashes)| hashes).ok_or_else(|| {
            let native = ENTRIES.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
            let fault = format!("`{entry}` of {repo} does not run natively; {REPOSITORY}'s {native} do");
            Error::new(ErrorKind::Unsupported, fault)
        })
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
