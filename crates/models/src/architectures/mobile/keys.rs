//! What each library calls the layers of a mobile network.

use super::Line::{EfficientNet, MobileNetV2, MobileNetV3};
use super::{Block, Kind, Line};
use crate::architectures::Library::{self, Timm, Torchvision, Transformers};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Keys {
    pub library: Library,
    /// transformers has no MobileNetV3.
    pub line: Line,
}

/// What a convolution does in its block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Alone,
    Expand,
    Depthwise,
    Project,
}

impl Keys {
    /// The first convolution and its batch normalization.
    pub(crate) const fn stem(self) -> [&'static str; 2] {
        match (self.library, self.line) {
            (Timm, _) => ["conv_stem", "bn1"],
            (Torchvision, _) => ["features.0.0", "features.0.1"],
            (Transformers, MobileNetV2) => [
                "mobilenet_v2.conv_stem.first_conv.convolution",
                "mobilenet_v2.conv_stem.first_conv.normalization",
            ],
            (Transformers, _) => ["efficientnet.embeddings.convolution", "efficientnet.embeddings.batchnorm"],
        }
    }

    /// `number` counts the blocks of all stages.
    pub(super) fn block(self, block: &Block, number: usize) -> String {
        match (self.library, self.line) {
            (Timm, _) => format!("blocks.{}.{}", block.stage, block.index),
            (Torchvision, _) if block.kind == Kind::Last => format!("features.{}", number + 1),
            (Torchvision, MobileNetV2) => format!("features.{}.conv", number + 1),
            (Torchvision, MobileNetV3) => format!("features.{}.block", number + 1),
            (Torchvision, EfficientNet) => format!("features.{}.{}.block", block.stage + 1, block.index),
            (Transformers, MobileNetV2) if number == 0 => "mobilenet_v2.conv_stem".into(),
            (Transformers, MobileNetV2) => format!("mobilenet_v2.layer.{}", number - 1),
            (Transformers, _) => format!("efficientnet.encoder.blocks.{number}"),
        }
    }

    /// A convolution that has `place` others before it in its block, and its batch normalization.
    pub(super) fn unit(self, block: &Block, role: Role, place: usize) -> [String; 2] {
        match (self.library, self.line) {
            (Timm, _) => {
                let conv = match (role, block.kind) {
                    (Role::Alone, _) => "conv",
                    (Role::Expand, Kind::Fused) => "conv_exp",
                    (Role::Expand, _) | (Role::Project, Kind::Separable) => "conv_pw",
                    (Role::Depthwise, _) => "conv_dw",
                    (Role::Project, _) => "conv_pwl",
                };
                [conv.into(), format!("bn{}", place + 1)]
            }
            (Torchvision, _) if block.kind == Kind::Last => ["0", "1"].map(String::from),
            (Torchvision, MobileNetV2) if role == Role::Project => {
                [place, place + 1].map(|it| it.to_string())
            }
            (Torchvision, _) => {
                let is_after_gate = role == Role::Project && block.squeezed.is_some();
                under(&(place + usize::from(is_after_gate)).to_string(), ["0", "1"])
            }
            (Transformers, MobileNetV2) => {
                let module = match role {
                    Role::Expand => "expand_1x1",
                    Role::Alone | Role::Depthwise => "conv_3x3",
                    Role::Project => "reduce_1x1",
                };
                under(module, ["convolution", "normalization"])
            }
            (Transformers, _) => match role {
                Role::Expand => under("expansion", ["expand_conv", "expand_bn"]),
                Role::Alone | Role::Depthwise => {
                    under("depthwise_conv", ["depthwise_conv", "depthwise_norm"])
                }
                Role::Project => under("projection", ["project_conv", "project_bn"]),
            },
        }
    }

    /// A squeeze-and-excitation that has `place` convolutions before it in its block, and its own two.
    pub(super) fn squeeze_excite(self, place: usize) -> (String, [&'static str; 2]) {
        match self.library {
            Timm => ("se".into(), ["conv_reduce", "conv_expand"]),
            Torchvision => (place.to_string(), ["fc1", "fc2"]),
            Transformers => ("squeeze_excite".into(), ["reduce", "expand"]),
        }
    }

    /// The convolution after these blocks, and its batch normalization.
    pub(super) fn top(self, blocks: &[Block]) -> [String; 2] {
        match (self.library, self.line) {
            (Timm, _) => ["conv_head", "bn2"].map(String::from),
            (Torchvision, EfficientNet) => {
                let stages = blocks.last().map_or(0, |block| block.stage + 1);
                under(&format!("features.{}", stages + 1), ["0", "1"])
            }
            (Torchvision, _) => under(&format!("features.{}", blocks.len() + 1), ["0", "1"]),
            (Transformers, MobileNetV2) => under("mobilenet_v2.conv_1x1", ["convolution", "normalization"]),
            (Transformers, _) => under("efficientnet.encoder", ["top_conv", "top_bn"]),
        }
    }

    pub(crate) const fn head(self) -> &'static str {
        match (self.library, self.line) {
            (Torchvision, MobileNetV3) => "classifier.3",
            (Torchvision, _) => "classifier.1",
            _ => "classifier",
        }
    }
}

fn under(module: &str, names: [&str; 2]) -> [String; 2] {
    names.map(|name| format!("{module}.{name}"))
}
