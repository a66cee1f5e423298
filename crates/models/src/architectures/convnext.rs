//! ConvNeXt (Liu et al., arXiv 2201.03545).

use fatwood_nn::{
    Conv2d, Error, Fill, Flatten, Gelu, GlobalAvgPool, LayerNorm, Linear, Module, Residual, Scope,
    Sequential, StochasticDepth, ValueId,
};

use super::Rates;

/// The names of the layers. Those from `depthwise` to `scale` lie under their block's.
#[derive(Debug)]
pub(crate) struct ConvNextKeys {
    /// The first convolution, and its normalization.
    pub stem: [&'static str; 2],
    /// The layers that halve the image before a stage.
    downsample: fn(usize) -> String,
    /// A stage's blocks.
    blocks: fn(usize) -> String,
    depthwise: &'static str,
    norm: &'static str,
    mlp: [&'static str; 2],
    scale: &'static str,
    /// The axes of the scale after that of its channels.
    scale_axes: &'static [usize],
    last_norm: &'static str,
    pub head: &'static str,
}

impl ConvNextKeys {
    const TIMM: Self = Self {
        stem: ["stem.0", "stem.1"],
        downsample: |stage| format!("stages.{stage}.downsample"),
        blocks: |stage| format!("stages.{stage}.blocks"),
        depthwise: "conv_dw",
        norm: "norm",
        mlp: ["mlp.fc1", "mlp.fc2"],
        scale: "gamma",
        scale_axes: &[],
        last_norm: "head.norm",
        head: "head.fc",
    };

    const TORCHVISION: Self = Self {
        stem: ["features.0.0", "features.0.1"],
        downsample: |stage| format!("features.{}", 2 * stage),
        blocks: |stage| format!("features.{}", 2 * stage + 1),
        depthwise: "block.0",
        norm: "block.2",
        mlp: ["block.3", "block.5"],
        scale: "layer_scale",
        scale_axes: &[1, 1],
        last_norm: "classifier.0",
        head: "classifier.2",
    };

    pub(crate) const TRANSFORMERS: Self = Self {
        stem: ["convnext.embeddings.patch_embeddings", "convnext.embeddings.layernorm"],
        downsample: |stage| format!("convnext.encoder.stages.{stage}.downsampling_layer"),
        blocks: |stage| format!("convnext.encoder.stages.{stage}.layers"),
        depthwise: "dwconv",
        norm: "layernorm",
        mlp: ["pwconv1", "pwconv2"],
        scale: "layer_scale_parameter",
        scale_axes: &[],
        last_norm: "convnext.layernorm",
        head: "classifier",
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ConvNext<'a> {
    pub keys: &'static ConvNextKeys,
    /// Each stage's number of blocks and of channels.
    pub stages: &'a [(usize, usize)],
    /// The side of the first convolution's patches.
    pub patch: usize,
    pub epsilon: f32,
    /// That of the normalization before the head.
    pub last_epsilon: f32,
    /// Where each block's scale starts, if it has one.
    pub scale: Option<f32>,
    /// Whether the blocks' perceptrons are stored as 1×1 convolutions.
    pub has_conv_mlp: bool,
    /// Whether the last normalization comes before the pooling.
    pub has_norm_first: bool,
    /// The features of one more layer before the head, unless 0.
    pub hidden: usize,
    pub rates: Rates,
}

/// timm's networks.
impl ConvNext<'static> {
    pub(super) const ATTO: Self = Self::light(&[(2, 40), (2, 80), (6, 160), (2, 320)]);
    pub(super) const FEMTO: Self = Self::light(&[(2, 48), (2, 96), (6, 192), (2, 384)]);
    pub(super) const PICO: Self = Self::light(&[(2, 64), (2, 128), (6, 256), (2, 512)]);
    pub(super) const NANO: Self = Self::light(&[(2, 80), (2, 160), (8, 320), (2, 640)]);
    pub(super) const TINY: Self = Self::new(&[(3, 96), (3, 192), (9, 384), (3, 768)]);
    pub(super) const TINY_NORM_FIRST: Self = Self { has_conv_mlp: true, has_norm_first: true, ..Self::TINY };
    pub(super) const SMALL: Self = Self::new(&[(3, 96), (3, 192), (27, 384), (3, 768)]);
    pub(super) const BASE: Self = Self::new(&[(3, 128), (3, 256), (27, 512), (3, 1024)]);
    pub(super) const LARGE: Self = Self::new(&[(3, 192), (3, 384), (27, 768), (3, 1536)]);
    pub(super) const LARGE_MLP: Self = Self { hidden: 1536, ..Self::LARGE };
    pub(super) const XLARGE: Self = Self::new(&[(3, 256), (3, 512), (27, 1024), (3, 2048)]);
    pub(super) const XXLARGE: Self =
        Self { epsilon: 1e-5, last_epsilon: 1e-5, ..Self::new(&[(3, 384), (4, 768), (30, 1536), (3, 3072)]) };

    const fn light(stages: &'static [(usize, usize)]) -> Self {
        Self { has_conv_mlp: true, ..Self::new(stages) }
    }

    /// Under torchvision's keys, with this rate.
    pub(super) const fn tv(self, stochastic_depth: f32) -> Self {
        Self { keys: &ConvNextKeys::TORCHVISION, rates: Rates { stochastic_depth, ..Rates::NONE }, ..self }
    }
}

impl<'a> ConvNext<'a> {
    /// The paper's network of these stages, under timm's keys.
    pub(crate) const fn new(stages: &'a [(usize, usize)]) -> Self {
        Self {
            keys: &ConvNextKeys::TIMM,
            stages,
            patch: 4,
            epsilon: 1e-6,
            last_epsilon: 1e-6,
            scale: Some(1e-6),
            has_conv_mlp: false,
            has_norm_first: false,
            hidden: 0,
            rates: Rates::NONE,
        }
    }

    /// With no classes, there is no head.
    pub(crate) fn layers(&self, classes: usize) -> Sequential {
        let keys = self.keys;
        let norm = ChannelNorm(LayerNorm::new().epsilon(self.epsilon));
        let branch = Branch { keys, norm: norm.0, scale: self.scale, has_conv_mlp: self.has_conv_mlp };
        let last_block = self.stages.iter().map(|&(depth, _)| depth).sum::<usize>().max(2) - 1;
        let mut rates = (0..).map(|block| self.rates.stochastic_depth * (block as f32 / last_block as f32));

        let mut layers = Sequential::new();
        for (stage, &(depth, channels)) in self.stages.iter().enumerate() {
            let patches = |side: usize| Conv2d::new(channels, side).stride(side);
            layers = match stage {
                0 => layers.named(keys.stem[0], patches(self.patch)).named(keys.stem[1], norm),
                _ => layers.named(&(keys.downsample)(stage), Sequential::new().push(norm).push(patches(2))),
            };
            for (index, rate) in (0..depth).zip(&mut rates) {
                let mut main = Sequential::new().named("", branch);
                if rate != 0.0 {
                    main = main.named("drop_path", StochasticDepth::new(rate));
                }
                layers = layers.named(&format!("{}.{index}", (keys.blocks)(stage)), Residual::new(main));
            }
        }

        let last_norm = LayerNorm::new().epsilon(self.last_epsilon);
        layers = match self.has_norm_first {
            true => layers.named("norm_pre", ChannelNorm(last_norm)).push(GlobalAvgPool).push(Flatten),
            false => layers.push(GlobalAvgPool).push(Flatten).named(keys.last_norm, last_norm),
        };
        if self.hidden > 0 {
            layers = layers.named("head.pre_logits.fc", Linear::new(self.hidden)).push(Gelu);
        }
        layers = self.rates.with_dropout(layers);
        if classes == 0 { layers } else { layers.named(keys.head, Linear::new(classes)) }
    }
}

const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];
const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];

/// Normalizes the channels of each pixel.
#[derive(Clone, Copy)]
struct ChannelNorm(LayerNorm);

impl Module for ChannelNorm {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let pixels = g.permute(x, &CHANNELS_LAST)?;
        let pixels = g.layer("", self.0, pixels)?;
        g.permute(pixels, &CHANNELS_FIRST)
    }
}

/// What a block adds to its input.
#[derive(Clone, Copy)]
struct Branch {
    keys: &'static ConvNextKeys,
    norm: LayerNorm,
    scale: Option<f32>,
    has_conv_mlp: bool,
}

impl Module for Branch {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let keys = self.keys;
        let channels = g.shape(x)[1];
        // PyTorch lists a module's own parameters before its layers'.
        let shape = [&[channels], keys.scale_axes].concat();
        let scale = self.scale.map(|start| g.param(keys.scale, &shape, Fill::Constant(start))).transpose()?;

        let x = g.layer(keys.depthwise, Conv2d::new(channels, 7).padding(3).groups(channels), x)?;
        let pixels = g.permute(x, &CHANNELS_LAST)?;
        let pixels = g.layer(keys.norm, self.norm, pixels)?;
        let hidden = self.linear(g, keys.mlp[0], 4 * channels, pixels)?;
        let hidden = g.gelu(hidden)?;
        let mut pixels = self.linear(g, keys.mlp[1], channels, hidden)?;
        if let Some(scale) = scale {
            let scale = g.reshape(scale, &[channels])?;
            pixels = g.mul(pixels, scale)?;
        }
        g.permute(pixels, &CHANNELS_FIRST)
    }
}

impl Branch {
    /// A linear layer on N,H,W,C.
    fn linear(&self, g: &mut Scope, name: &str, outputs: usize, pixels: ValueId) -> Result<ValueId, Error> {
        if !self.has_conv_mlp {
            return g.layer(name, Linear::new(outputs), pixels);
        }
        let x = g.permute(pixels, &CHANNELS_FIRST)?;
        let x = g.layer(name, Conv2d::new(outputs, 1), x)?;
        g.permute(x, &CHANNELS_LAST)
    }
}
