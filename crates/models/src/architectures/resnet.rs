//! Residual networks (He et al., arXiv 1512.03385).

use fatwood_nn::{
    BatchNorm, Conv2d, Flatten, GlobalAvgPool, Init, Linear, MaxPool2d, Relu, Residual, Sequential,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    /// Two 3×3 convolutions.
    Basic,
    /// 1×1, 3×3 and 1×1 convolutions, with a quarter of the channels inside, and the stride on the 3×3.
    Bottleneck,
    /// The paper's bottleneck, with the stride on the first 1×1.
    EarlyStrideBottleneck,
}

/// Whose names the weights have.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Keys {
    /// Also timm's.
    Torchvision,
    Transformers,
    /// The same in a detector, where they have no common start.
    TransformersBackbone,
}

/// Where a convolution stands.
enum Place {
    Stem,
    /// Counted from 0 in its block.
    Main(usize),
    Shortcut,
}

impl Keys {
    /// The names of a convolution and of the batch normalization after it.
    fn unit(self, place: Place) -> [String; 2] {
        let module = match (self, place) {
            (Self::Torchvision, Place::Stem) => return ["conv1", "bn1"].map(String::from),
            (Self::Torchvision, Place::Main(index)) => {
                return ["conv", "bn"].map(|name| format!("{name}{}", index + 1));
            }
            (Self::Torchvision, Place::Shortcut) => {
                return ["downsample.0", "downsample.1"].map(String::from);
            }
            (Self::Transformers, Place::Stem) => "resnet.embedder.embedder".into(),
            (Self::TransformersBackbone, Place::Stem) => "embedder.embedder".into(),
            (_, Place::Main(index)) => format!("layer.{index}"),
            (_, Place::Shortcut) => "shortcut".into(),
        };
        ["convolution", "normalization"].map(|name| format!("{module}.{name}"))
    }

    fn block(self, stage: usize, index: usize) -> String {
        match self {
            Self::Torchvision => format!("layer{}.{index}", stage + 1),
            Self::Transformers => format!("resnet.encoder.stages.{stage}.layers.{index}"),
            Self::TransformersBackbone => format!("encoder.stages.{stage}.layers.{index}"),
        }
    }

    pub(crate) const fn head(self) -> &'static str {
        match self {
            Self::Torchvision => "fc",
            Self::Transformers | Self::TransformersBackbone => "classifier.1",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ResNet {
    pub block: Block,
    pub keys: Keys,
    /// Channels out of the first convolution.
    pub stem: usize,
    /// Each stage's number of blocks and of output channels.
    pub stages: Vec<(usize, usize)>,
    /// Whether the first stage halves the image, as the others do.
    pub halve_first: bool,
}

impl ResNet {
    /// The standard widths, under torchvision's keys.
    pub(crate) fn new(block: Block, depths: [usize; 4]) -> Self {
        let first = if block == Block::Basic { 64 } else { 256 };
        let stages = depths.into_iter().zip([first, 2 * first, 4 * first, 8 * first]).collect();
        Self { block, keys: Keys::Torchvision, stem: 64, stages, halve_first: false }
    }

    /// With no classes, there is no head.
    pub(crate) fn layers(&self, classes: usize) -> Sequential {
        let layers = self.features(false).push(GlobalAvgPool).push(Flatten);
        if classes == 0 { layers } else { layers.named(self.keys.head(), Linear::new(classes)) }
    }

    /// Up to the last stage's image. If that stage `is_dilated` it does not halve it, as with timm's `output_stride=16`.
    pub(crate) fn features(&self, is_dilated: bool) -> Sequential {
        let mut layers = self.unit(Sequential::new(), Place::Stem, [self.stem, 7, 2], 1);
        layers = layers.push(Relu).push(MaxPool2d::new(3).stride(2).padding(1));
        let mut inputs = self.stem;
        let mut dilation = 1;
        for (stage, &(depth, outputs)) in self.stages.iter().enumerate() {
            for index in 0..depth {
                let mut stride = if index == 0 && (stage > 0 || self.halve_first) { 2 } else { 1 };
                let earlier = dilation;
                if is_dilated && stage + 1 == self.stages.len() {
                    dilation *= std::mem::replace(&mut stride, 1);
                }
                let block = self.residual(inputs, outputs, stride, [earlier, dilation]);
                layers = layers.named(&self.keys.block(stage, index), block).push(Relu);
                inputs = outputs;
            }
        }
        layers
    }

    /// The `dilations` are those of its first 3×3 convolution and of any second one.
    fn residual(&self, inputs: usize, outputs: usize, stride: usize, dilations: [usize; 2]) -> Residual {
        let inner = outputs / 4;
        let convolutions: &[_] = match self.block {
            Block::Basic => &[[outputs, 3, stride], [outputs, 3, 1]],
            Block::Bottleneck => &[[inner, 1, 1], [inner, 3, stride], [outputs, 1, 1]],
            Block::EarlyStrideBottleneck => &[[inner, 1, stride], [inner, 3, 1], [outputs, 1, 1]],
        };
        let mut dilations = dilations.into_iter();
        let mut main = Sequential::new();
        for (index, &convolution) in convolutions.iter().enumerate() {
            let dilation = (convolution[1] == 3).then(|| dilations.next()).flatten().unwrap_or(1);
            let before = if index > 0 { main.push(Relu) } else { main };
            main = self.unit(before, Place::Main(index), convolution, dilation);
        }
        match inputs == outputs && stride == 1 {
            true => Residual::new(main),
            false => Residual::new(main).shortcut(self.unit(
                Sequential::new(),
                Place::Shortcut,
                [outputs, 1, stride],
                1,
            )),
        }
    }

    /// Appends a convolution and its batch normalization.
    fn unit(
        &self,
        layers: Sequential,
        place: Place,
        [channels, kernel, stride]: [usize; 3],
        dilation: usize,
    ) -> Sequential {
        let [conv_name, norm_name] = self.keys.unit(place);
        let conv = Conv2d::new(channels, kernel).stride(stride).padding(kernel / 2 * dilation);
        let conv = conv.dilation(dilation).bias(false);
        layers.named(&conv_name, conv.init(Init::KaimingFanOut)).named(&norm_name, BatchNorm::new())
    }
}
