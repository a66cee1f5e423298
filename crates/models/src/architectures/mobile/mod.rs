//! Networks of inverted residual blocks: MobileNetV2 (Sandler et al., arXiv 1801.04381), MobileNetV3 (Howard et al.,
//! arXiv 1905.02244), EfficientNet (Tan and Le, arXiv 1905.11946) and its V2 (arXiv 2104.00298).

mod keys;
mod parts;
mod scaling;
pub(crate) mod stages;

use fatwood_nn::{
    BatchNorm, Conv2d, Dropout, Flatten, GlobalAvgPool, Init, Linear, Residual, Sequential, StochasticDepth,
};

pub(crate) use self::keys::Keys;
use self::keys::Role;
use self::parts::SqueezeExcite;
pub(crate) use self::parts::{Activation, Padding};
pub(crate) use self::scaling::{Scaled, round_channels};
use super::{Library, Rates};

/// A line of networks. They differ in what follows their blocks, and in their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Line {
    MobileNetV2,
    /// Its last features are made after the pooling, and its gates are hard.
    MobileNetV3,
    EfficientNet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// One convolution.
    Plain,
    /// The 1×1 convolution before MobileNetV3's pooling, which timm counts as a block.
    Last,
    /// A full convolution that expands, and a 1×1 that projects.
    Fused,
    /// A depthwise convolution, and a 1×1 that projects.
    Separable,
    /// A 1×1 that expands, and then [`Kind::Separable`].
    Inverted,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub kind: Kind,
    pub stage: usize,
    /// Its place in the stage.
    pub index: usize,
    /// Channels before the projection.
    pub inner: usize,
    pub outputs: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: Padding,
    pub activation: Activation,
    /// Channels inside its squeeze-and-excitation, if it has one.
    pub squeezed: Option<usize>,
    /// Whether its input is added to its output.
    pub is_residual: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Mobile {
    pub keys: Keys,
    /// Channels out of the first convolution.
    pub stem: usize,
    /// That convolution's.
    pub padding: Padding,
    pub blocks: Vec<Block>,
    /// What the head takes.
    pub features: usize,
    /// Outside the blocks.
    pub activation: Activation,
    pub norm: BatchNorm,
    pub rates: Rates,
}

impl Mobile {
    /// With no classes, there is no head.
    pub(crate) fn layers(&self, classes: usize) -> Sequential {
        let [conv_name, norm_name] = self.keys.stem();
        let mut layers = Sequential::new()
            .named(conv_name, self.padding.around(full(self.stem, 3), 3, 2))
            .named(norm_name, self.norm)
            .push(self.activation);
        for (number, block) in self.blocks.iter().enumerate() {
            let name = self.keys.block(block, number);
            let branch = self.branch(block);
            layers = match block.is_residual {
                true => layers.named(&name, Residual::new(self.with_drops(branch, number))),
                false => layers.named(&name, branch),
            };
        }
        layers = self.rates.with_dropout(self.with_features(layers));
        if classes == 0 { layers } else { layers.named(self.keys.head(), Linear::new(classes)) }
    }

    fn branch(&self, block: &Block) -> Sequential {
        let roles: &[_] = match block.kind {
            Kind::Plain | Kind::Last => &[Role::Alone],
            Kind::Fused => &[Role::Expand, Role::Project],
            Kind::Separable => &[Role::Depthwise, Role::Project],
            Kind::Inverted => &[Role::Expand, Role::Depthwise, Role::Project],
        };
        let sliding = |conv| block.padding.around(conv, block.kernel, block.stride);
        let mut layers = Sequential::new();
        for (place, &role) in roles.iter().enumerate() {
            if let (Role::Project, Some(hidden)) = (role, block.squeezed) {
                let (name, convolutions) = self.keys.squeeze_excite(place);
                let is_hard = self.keys.line == Line::MobileNetV3;
                let activation = if is_hard { Activation::Relu } else { block.activation };
                layers = layers.named(&name, SqueezeExcite { convolutions, hidden, activation, is_hard });
            }
            let conv = match role {
                Role::Alone => sliding(full(block.outputs, block.kernel)),
                Role::Expand if block.kind == Kind::Fused => sliding(full(block.inner, block.kernel)),
                Role::Expand => full(block.inner, 1).into(),
                Role::Depthwise => {
                    sliding(Conv2d::new(block.inner, block.kernel).groups(block.inner).bias(false))
                }
                Role::Project => full(block.outputs, 1).into(),
            };
            let [conv_name, norm_name] = self.keys.unit(block, role, place);
            layers = layers.named(&conv_name, conv).named(&norm_name, self.norm);
            if role != Role::Project {
                layers = layers.push(block.activation);
            }
        }
        layers
    }

    /// Ends a residual branch with its share of stochastic depth. transformers drops single values there instead.
    fn with_drops(&self, branch: Sequential, number: usize) -> Sequential {
        let rate = self.rates.stochastic_depth * number as f32 / self.blocks.len() as f32;
        match self.keys.library {
            _ if rate == 0.0 => branch,
            Library::Transformers => branch.named("dropout", Dropout::new(rate)),
            _ => branch.named("drop_path", StochasticDepth::new(rate)),
        }
    }

    /// Appends the way from the last block to a row of features.
    fn with_features(&self, layers: Sequential) -> Sequential {
        match (self.keys.line, self.keys.library) {
            (Line::MobileNetV3, Library::Timm) => layers
                .push(GlobalAvgPool)
                .named("conv_head", full(self.features, 1).bias(true))
                .push(self.activation)
                .push(Flatten),
            (Line::MobileNetV3, _) => layers
                .push(GlobalAvgPool)
                .push(Flatten)
                .named("classifier.0", Linear::new(self.features))
                .push(self.activation),
            _ => {
                let [conv_name, norm_name] = self.keys.top(&self.blocks);
                layers
                    .named(&conv_name, full(self.features, 1))
                    .named(&norm_name, self.norm)
                    .push(self.activation)
                    .push(GlobalAvgPool)
                    .push(Flatten)
            }
        }
    }
}

/// A convolution over all channels, for a batch normalization to follow.
fn full(channels: usize, kernel: usize) -> Conv2d {
    Conv2d::new(channels, kernel).bias(false).init(Init::KaimingFanOut)
}
