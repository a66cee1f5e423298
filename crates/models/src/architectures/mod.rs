//! Networks by name, built from the public layers alone.

mod resnet;
mod small;
mod vit;

use std::fmt;
use std::str::FromStr;

use fatwood_nn::{Sequential, Weights};
pub(crate) use resnet::{Block, Keys, ResNet};
pub use small::{convnet, mlp};
pub(crate) use vit::{Vit, VitKeys};

use crate::error::{Error, ErrorKind};

/// A network that can be built by name. It fits any image size, number of channels and number of classes.
#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    name: &'static str,
    /// The names of the first and last layers that have weights.
    first: &'static str,
    head: &'static str,
    layers: fn(usize) -> Sequential,
}

const ALL: &[Architecture] = &[
    Architecture { name: "mlp", first: "1", head: "5", layers: mlp },
    Architecture { name: "convnet", first: "0", head: "9", layers: convnet },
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

const fn resnet(name: &'static str, layers: fn(usize) -> Sequential) -> Architecture {
    Architecture { name, first: "conv1", head: "fc", layers }
}

const PATCHES: &str = "patch_embed.proj";

const fn vit(name: &'static str, layers: fn(usize) -> Sequential) -> Architecture {
    Architecture { name, first: PATCHES, head: "head", layers }
}

impl Architecture {
    /// Every architecture.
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

    /// Whether it cuts images into patches, and so has weights for one size of image.
    pub(crate) fn has_tokens(&self) -> bool {
        self.first == PATCHES
    }

    /// The number of classes that a file of this architecture's weights has, if it has the last layer.
    pub fn classes_in(&self, weights: &Weights) -> Option<usize> {
        let head = format!("{}.weight", self.head);
        let mut heads = weights.iter().filter_map(|(key, tensor)| {
            let prefix =
                key.strip_suffix(&head).filter(|prefix| prefix.is_empty() || prefix.ends_with('.'))?;
            let &[classes @ (1..), (1..)] = tensor.shape() else { return None };
            // A checkpoint may hold other networks that have a layer of the same name.
            weights.get(&format!("{prefix}{}.weight", self.first)).map(|_| classes)
        });
        heads.next()
    }

    /// The layers, for [`Network::new`](fatwood_nn::Network::new). ResNets and vision transformers have timm's
    /// keys, and with 0 classes they have no head.
    pub fn layers(&self, classes: usize) -> Sequential {
        (self.layers)(classes)
    }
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
