//! Networks by name, built from the public layers alone.

mod catalogue;
mod convnext;
mod detr;
mod fcos;
pub(crate) mod mobile;
mod resnet;
mod small;
pub(crate) mod towers;
pub(crate) mod view;
mod vit;

use std::fmt;
use std::str::FromStr;

use fatwood_nn::{Dropout, Network, Sequential, Weights};

use self::catalogue::ALL;
pub(crate) use self::convnext::{ConvNext, ConvNextKeys};
pub(crate) use self::detr::{Activation, Detr, Matching, Stack};
pub(crate) use self::fcos::Fcos;
use self::mobile::Scaled;
pub(crate) use self::resnet::{Block, Keys, ResNet};
pub use self::small::{convnet, mlp};
use self::view::View;
pub(crate) use self::vit::{Vit, VitKeys};
use crate::Preprocess;
use crate::error::{Error, ErrorKind};

/// A family of classifiers, one for each number of classes, with what training must know of it.
///
/// The built-in ones are [parsed](str::parse) from their names, and fit any image size and number of channels. They have
/// timm's names and keys, but for those whose names start with `tv_`, which are torchvision's. One of your own goes
/// wherever they do:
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
    design: Design,
    image_size: usize,
    /// How its published weights see pictures, if it has any.
    view: Option<View>,
    tuning_rate: f64,
    /// The first layer that has weights, by which a checkpoint's networks are told apart.
    first: Option<&'static str>,
}

/// What an architecture's layers come from, which says what its `model_args` in timm may be.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Design {
    /// timm has none.
    Ours(Layers),
    ResNet(Layers),
    /// It cuts images into patches and pools a class token, and so has weights for one size of image.
    Vit(Layers),
    Mobile(Scaled),
    ConvNext(ConvNext<'static>),
}

/// Whose names the weights have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Library {
    Timm,
    Torchvision,
    Transformers,
}

/// The shares that training drops at random.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rates {
    /// Of the features that the head takes.
    pub dropout: f32,
    /// Of the samples in a residual branch. It rises to this from 0 in the first block.
    pub stochastic_depth: f32,
}

impl Rates {
    pub(crate) const NONE: Self = Self { dropout: 0.0, stochastic_depth: 0.0 };

    fn with_dropout(self, layers: Sequential) -> Sequential {
        if self.dropout == 0.0 { layers } else { layers.named("dropout", Dropout::new(self.dropout)) }
    }
}

/// What the names of torchvision's architectures start with, as some of them are timm's too.
pub(crate) const TORCHVISION: &str = "tv_";

/// The rate of a pretrained network with batch normalization, which makes it bear high ones.
pub(crate) const NORMALIZED_RATE: f64 = 1e-3;
/// That of a pretrained network without, such as a transformer.
pub(crate) const DELICATE_RATE: f64 = 2e-5;
/// That of a ConvNeXt, which lies between the two.
pub(crate) const CONVNEXT_RATE: f64 = 1e-4;

type Layers = fn(usize) -> Sequential;

impl Architecture {
    /// An architecture of your own, for pictures of 224 pixels and with a tuning rate of 1e-4.
    ///
    /// `name` is stored with its models, and must not be a [reserved](Architecture::reserves_its_name) one.
    /// `layers` gives the network for so many classes. `head` names its last layer, or group of layers, whose size
    /// follows the classes: it is replaced for new classes, it alone learns on a frozen backbone, and its input is what
    /// an [`Embedder`](crate::Embedder) gives.
    pub const fn new(name: &'static str, head: &'static str, layers: fn(usize) -> Sequential) -> Self {
        Self {
            name,
            head,
            design: Design::Ours(layers),
            image_size: 224,
            view: None,
            tuning_rate: 1e-4,
            first: None,
        }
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

    /// The built-in names, for a message. Each family is a pattern such as `convnext_*`, but for those that `near`
    /// seems to be of, which are spelled out.
    pub fn listing(near: &str) -> String {
        let near = near.to_lowercase();
        let mut names = Vec::new();
        for name in Self::all().map(|known| known.name) {
            let bare = name.trim_start_matches("tf_").trim_start_matches(TORCHVISION);
            let entry = match bare.split_once('_') {
                Some((family, variant)) if !near.contains(family) => {
                    format!("{}*", &name[..name.len() - variant.len()])
                }
                _ => name.into(),
            };
            if !names.contains(&entry) {
                names.push(entry);
            }
        }
        names.join(", ")
    }

    /// The name that [`str::parse`] takes, in any letter case. It also takes torchvision's without `tv_`, where timm
    /// has none of that name.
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

    /// What is usually done to a picture for it.
    ///
    /// That is torchvision's preprocessing for `IMAGENET1K_V1` if it is a ResNet or torchvision's, and else that of
    /// timm's default weights. With no published weights, it is the central square at its
    /// [size](Architecture::image_size), with ImageNet's means and deviations.
    pub fn preprocess(&self) -> Result<Preprocess, Error> {
        self.view().preprocess()
    }

    pub(crate) fn view(&self) -> View {
        self.view.unwrap_or(view::bilinear(self.image_size, self.image_size))
    }

    /// torchvision's architecture of this name, if `weights` have its keys, and else this one.
    #[must_use]
    pub fn fitting(self, weights: &Weights) -> Self {
        let has_first_layer = |architecture: &Self| {
            let key = format!(".{}.weight", architecture.first.unwrap_or_default());
            weights.iter().any(|(other, _)| other == &key[1..] || other.ends_with(&key))
        };
        let twin = Self::all().find(|known| known.name.strip_prefix(TORCHVISION) == Some(self.name));
        twin.filter(|twin| !self.is_own() && !has_first_layer(&self) && has_first_layer(twin)).unwrap_or(self)
    }

    pub(crate) fn design(&self) -> Design {
        self.design
    }

    /// What its training drops, if that can be set.
    pub(crate) fn rates(mut self) -> Option<Rates> {
        self.rates_mut().copied()
    }

    pub(crate) fn rates_mut(&mut self) -> Option<&mut Rates> {
        match &mut self.design {
            Design::Mobile(network) => Some(&mut network.rates),
            Design::ConvNext(network) => Some(&mut network.rates),
            _ => None,
        }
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

    /// Whether its name always means it. That of a MobileNet, an EfficientNet or a ConvNeXt gives way to an architecture
    /// of your own, and to a model's folder, of the same name.
    pub fn reserves_its_name(self) -> bool {
        self.rates().is_none()
    }

    /// A model that was saved under a built-in name would be opened with the built-in layers.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_own() && (self.name.is_empty() || self.name.parse().is_ok_and(Self::reserves_its_name)) {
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

    /// The layers, for [`Network::new`](fatwood_nn::Network::new). With 0 classes, timm's and torchvision's
    /// networks have no head.
    pub fn layers(&self, classes: usize) -> Sequential {
        match self.design {
            Design::Ours(layers) | Design::ResNet(layers) | Design::Vit(layers) => layers(classes),
            Design::Mobile(network) => network.network().layers(classes),
            Design::ConvNext(network) => network.layers(classes),
        }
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
        let named = |name: &str| Self::all().find(|known| known.name.eq_ignore_ascii_case(name));
        named(name).or_else(|| named(&format!("{TORCHVISION}{name}"))).ok_or_else(|| {
            let known = Self::listing(name);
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
