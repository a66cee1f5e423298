//! Networks by name, built from the public layers alone.

mod resnet;
mod small;
mod vit;

use std::fmt;
use std::str::FromStr;

use fatwood_nn::{Network, Sequential, Weights};
pub(crate) use resnet::{Block, Keys, ResNet};
pub use small::{convnet, mlp};
pub(crate) use vit::{Vit, VitKeys};

use crate::error::{Error, ErrorKind};

/// A family of classifiers, one for each number of classes, with what training must know of it.
///
/// The built-in ones are [parsed](str::parse) from their names, and fit any image size and number of channels. One of
/// your own goes wherever they do:
///
/// ```
/// use fatwood_models::Architecture;
/// use fatwood_nn::{Conv2d, Flatten, GlobalAvgPool, Linear, Sequential, Tanh};
///
/// const TINY: Architecture = Architecture::new("tiny", "fc", |classes| {
///     let body = Sequential::new().push(Conv2d::new(16, 3)).push(Tanh).push(GlobalAvgPool).push(Flatten);
///     Sequential::new().named("body", body).named("fc", Linear::new(classes))
/// })
/// .with_image_size(48)
/// .with_tuning_rate(3e-4);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    name: &'static str,
    head: &'static str,
    layers: fn(usize) -> Sequential,
    image_size: usize,
    tuning_rate: f64,
    /// The first layer that has weights, by which a checkpoint's networks are told apart.
    first: Option<&'static str>,
    class: Class,
}

/// timm's class for an architecture, which says what its `model_args` may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// timm has none.
    Ours,
    ResNet,
    /// It cuts images into patches and pools a class token, and so has weights for one size of image.
    Vit,
}

/// The rate of a pretrained network with batch normalization, which makes it bear high ones.
pub(crate) const NORMALIZED_RATE: f64 = 1e-3;
/// That of a pretrained network without, such as a transformer.
pub(crate) const DELICATE_RATE: f64 = 2e-5;

const ALL: &[Architecture] = &[
    small("mlp", "1", "5", mlp),
    small("convnet", "0", "9", convnet),
    resnet("resnet18", |classes| ResNet::new(Block::Basic, [2, 2, 2, 2]).layers(classes)),
    resnet("resnet34", |classes| ResNet::new(Block::Basic, [3, 4, 6, 3]).layers(classes)),
    resnet("resnet50", |classes| ResNet::new(Block::Bottleneck, [3, 4, 6, 3]).layers(classes)),
    resnet("resnet101", |classes| ResNet::new(Block::Bottleneck, [3, 4, 23, 3]).layers(classes)),
    resnet("resnet152", |classes| ResNet::new(Block::Bottleneck, [3, 8, 36, 3]).layers(classes)),
    vit("vit_tiny_patch16_224", |classes| Vit::new(16, 192, 12).layers(classes)),
    vit("vit_small_patch16_224", |classes| Vit::new(16, 384, 12).layers(classes)),
    vit("vit_small_patch32_224", |classes| Vit::new(32, 384, 12).layers(classes)),
    vit("vit_base_patch16_224", |classes| Vit::new(16, 768, 12).layers(classes)),
    vit("vit_base_patch16_384", |classes| Vit::new(16, 768, 12).layers(classes)),
    vit("vit_base_patch32_224", |classes| Vit::new(32, 768, 12).layers(classes)),
    vit("vit_large_patch16_224", |classes| Vit::new(16, 1024, 24).layers(classes)),
];

type Layers = fn(usize) -> Sequential;

const fn small(name: &'static str, first: &'static str, head: &'static str, layers: Layers) -> Architecture {
    let plain = Architecture::new(name, head, layers);
    Architecture { first: Some(first), image_size: 64, tuning_rate: DELICATE_RATE, ..plain }
}

const fn resnet(name: &'static str, layers: Layers) -> Architecture {
    Architecture {
        first: Some("conv1"),
        class: Class::ResNet,
        tuning_rate: NORMALIZED_RATE,
        ..Architecture::new(name, "fc", layers)
    }
}

const fn vit(name: &'static str, layers: Layers) -> Architecture {
    let plain = Architecture::new(name, "head", layers);
    Architecture { first: Some("patch_embed.proj"), class: Class::Vit, tuning_rate: DELICATE_RATE, ..plain }
}

impl Architecture {
    /// An architecture of your own, for pictures of 224 pixels and with a tuning rate of 1e-4.
    ///
    /// `name` is stored with its models, and must not be a built-in one. `layers` gives the network for so many
    /// classes. `head` names its last layer, or group of layers, whose size follows the classes: it is replaced for new
    /// classes, it alone learns on a frozen backbone, and its input is what an [`Embedder`](crate::Embedder) gives.
    pub const fn new(name: &'static str, head: &'static str, layers: fn(usize) -> Sequential) -> Self {
        Self { name, head, layers, image_size: 224, tuning_rate: 1e-4, first: None, class: Class::Ours }
    }

    /// Declares the [side of its pictures](Architecture::image_size).
    #[must_use]
    pub const fn with_image_size(self, image_size: usize) -> Self {
        Self { image_size, ..self }
    }

    /// Declares its [tuning rate](Architecture::tuning_rate).
    #[must_use]
    pub const fn with_tuning_rate(self, tuning_rate: f64) -> Self {
        Self { tuning_rate, ..self }
    }

    /// Every built-in architecture.
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().copied()
    }

    /// The name that [`str::parse`] takes, in any letter case.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The name of the last layer, whose size is the number of classes.
    pub fn head(&self) -> &'static str {
        self.head
    }

    /// The side of the square that pictures are brought to, where a run is not told another.
    pub fn image_size(&self) -> usize {
        self.image_size
    }

    /// AdamW's learning rate for fine-tuning all layers of a trained model, where a run is not told another.
    pub fn tuning_rate(&self) -> f64 {
        self.tuning_rate
    }

    pub(crate) fn class(&self) -> Class {
        self.class
    }

    /// The network for so many classes, with its head declared and first weights drawn from `seed`.
    pub fn network(&self, classes: usize, input_shape: &[usize], seed: u64) -> Result<Network, Error> {
        self.check()?;
        with_head(Network::new(self.layers(classes), input_shape, seed)?, self.head, classes)
    }

    /// Whether it is not a built-in one.
    pub(crate) fn is_own(&self) -> bool {
        self.first.is_none()
    }

    /// A model that was saved under a built-in name would be opened with the built-in layers.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_own() && (self.name.is_empty() || self.name.parse::<Self>().is_ok()) {
            let fault = format!("an architecture of your own needs a name of its own, not `{self}`");
            return Err(Error::new(ErrorKind::Config, fault));
        }
        Ok(())
    }

    /// The number of classes that a file of this architecture's weights has, if it has the head and that is one
    /// linear layer.
    pub fn classes_in(&self, weights: &Weights) -> Option<usize> {
        let head = format!("{}.weight", self.head);
        let mut heads = weights.iter().filter_map(|(key, tensor)| {
            let prefix =
                key.strip_suffix(&head).filter(|prefix| prefix.is_empty() || prefix.ends_with('.'))?;
            let &[classes @ (1..), (1..)] = tensor.shape() else { return None };
            // A checkpoint may hold other networks that have a layer of the same name.
            let is_ours =
                self.first.is_none_or(|first| weights.get(&format!("{prefix}{first}.weight")).is_some());
            is_ours.then_some(classes)
        });
        heads.next()
    }

    /// The layers, for [`Network::new`](fatwood_nn::Network::new). ResNets and vision transformers have timm's
    /// keys, and with 0 classes they have no head.
    pub fn layers(&self, classes: usize) -> Sequential {
        (self.layers)(classes)
    }
}

/// Tells a network which layer is its `head`, and checks that it scores so many classes. With none it has no head.
pub(crate) fn with_head(network: Network, head: &str, classes: usize) -> Result<Network, Error> {
    if classes == 0 {
        return Ok(network);
    }
    if network.output_shape() != [classes] {
        let fault = format!("the head `{head}` gives {:?} for {classes} classes", network.output_shape());
        return Err(Error::new(ErrorKind::Config, fault));
    }
    network.with_head(head).map_err(|error| Error::new(ErrorKind::Config, error).at("the head"))
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::all().find(|known| known.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = Self::all().map(|known| known.name).collect::<Vec<_>>().join(", ");
            Error::new(
                ErrorKind::Unsupported,
                format!("there is no architecture `{name}`; there are {known}"),
            )
        })
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
