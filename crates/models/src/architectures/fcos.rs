//! FCOS (Tian et al., arXiv 1904.01355) over a classifier's layers, under torchvision's keys.

use std::collections::HashSet;

use fatwood_nn::{Error, Fill, GroupNorm, LayerInfo, Module, Network, Relu, Scope, Sequential, ValueId};
use fatwood_trainer::Model;

use super::detr::as_tokens;

const GROUPS: usize = 32;
/// The probability with which a new head sees an object in any cell.
const PRIOR: f32 = 0.01;
/// How many cells a new head's boxes reach from their own. From 0, half of them would get no gradient.
const FIRST_REACH: f32 = 3.0;
const HEAD_FILL: Fill = Fill::Normal { deviation: 0.01 };

/// For each cell of a feature pyramid it gives `cls_logits`, `bbox_regression` and `bbox_ctrness`. In training these are one
/// output, side by side.
#[derive(Clone, Debug)]
pub(crate) struct Fcos {
    /// A classifier. Its pooling and all after that are left out.
    pub backbone: Sequential,
    /// Of the pyramid and the head. A multiple of 32.
    pub channels: usize,
    /// The convolutions before each of the head's two ends.
    pub convs: usize,
    pub classes: usize,
}

impl Fcos {
    pub(crate) const BACKBONE: &str = "backbone.body";
    pub(crate) const CLASS_LAYER: &str = "head.classification_head.cls_logits";
    /// The side of a cell in each level, in pixels. The input's sides are multiples of the last.
    pub(crate) const STRIDES: [usize; 3] = [8, 16, 32];

    /// The keys of the layers before the pyramid's finest level, for inputs of this shape.
    pub(crate) fn first_keys(&self, input: &[usize]) -> Result<HashSet<String>, Error> {
        let is_fine = |layer: &LayerInfo| matches!(layer.output_shape[..], [_, height, _] if height * Self::STRIDES[0] > input[1]);
        let count =
            Network::new(self.backbone.clone(), input, 0)?.describe().into_iter().take_while(is_fine).count();
        let first = self
            .backbone
            .layers()
            .take(count)
            .fold(Sequential::new(), |first, layer| first.named(Self::BACKBONE, layer));
        Ok(Network::new(first, input, 0)?.memory().params().map(|(key, _)| key.to_owned()).collect())
    }

    /// The last image that the backbone has at each stride.
    fn features(&self, g: &mut Scope, pictures: ValueId) -> Result<Vec<ValueId>, Error> {
        let size = g.shape(pictures).split_off(2);
        let largest = Self::STRIDES[2];
        if size.iter().any(|side| !side.is_multiple_of(largest) || *side < 2 * largest) {
            return Err(g.error(format!("needs sides that are multiples of {largest}, from {}", 2 * largest)));
        }
        let mut levels = [None; 3];
        let mut x = pictures;
        for layer in self.backbone.layers() {
            x = g.layer(Self::BACKBONE, layer, x)?;
            let [_, _, height @ (2..), width @ (2..)] = g.shape(x)[..] else { break };
            if let Some(level) =
                Self::STRIDES.iter().position(|stride| size == [height * stride, width * stride])
            {
                levels[level] = Some(x);
            }
        }
        let fault = "needs a backbone with images at an 8th, a 16th and a 32nd of its input, as a ResNet, a MobileNet, an \
                     EfficientNet or a ConvNeXt has";
        levels.into_iter().collect::<Option<_>>().ok_or_else(|| g.error(fault))
    }

    /// Each level gets what the coarser ones have seen.
    fn pyramid(&self, g: &mut Scope, features: Vec<ValueId>) -> Result<Vec<ValueId>, Error> {
        let conv = |kernel: usize, inputs: usize| {
            let bound = (3.0 / (inputs * kernel * kernel) as f32).sqrt();
            Conv { channels: self.channels, kernel, fill: Fill::Uniform { bound }, bias: 0.0 }
        };
        let mut levels = Vec::new();
        let mut coarser = None;
        for (level, x) in features.into_iter().enumerate().rev() {
            let mut x =
                g.layer(&format!("backbone.fpn.inner_blocks.{level}.0"), conv(1, g.shape(x)[1]), x)?;
            if let Some(coarser) = coarser {
                x = add_doubled(g, x, coarser)?;
            }
            coarser = Some(x);
            levels.push(g.layer(
                &format!("backbone.fpn.layer_blocks.{level}.0"),
                conv(3, self.channels),
                x,
            )?);
        }
        levels.reverse();
        Ok(levels)
    }

    fn tower(&self) -> Sequential {
        let conv = Conv { channels: self.channels, kernel: 3, fill: HEAD_FILL, bias: 0.0 };
        (0..self.convs)
            .fold(Sequential::new(), |layers, _| layers.push(conv).push(GroupNorm::new(GROUPS)).push(Relu))
    }

    /// The three outputs for one level's cells.
    fn head(&self, g: &mut Scope, x: ValueId) -> Result<[ValueId; 3], Error> {
        let end = |channels, bias| Conv { channels, kernel: 3, fill: HEAD_FILL, bias };
        let seen = g.shared("head.classification_head.conv", self.tower(), x)?;
        let logits = g.shared(Self::CLASS_LAYER, end(self.classes, (PRIOR / (1.0 - PRIOR)).ln()), seen)?;
        let seen = g.shared("head.regression_head.conv", self.tower(), x)?;
        let reaches = g.shared("head.regression_head.bbox_reg", end(4, FIRST_REACH), seen)?;
        let reaches = g.relu(reaches)?;
        let centredness = g.shared("head.regression_head.bbox_ctrness", end(1, 0.0), seen)?;
        Ok([as_tokens(g, logits)?, as_tokens(g, reaches)?, as_tokens(g, centredness)?])
    }
}

impl Module for Fcos {
    fn record(&self, g: &mut Scope, pictures: ValueId) -> Result<ValueId, Error> {
        let features = self.features(g, pictures)?;
        let levels = self.pyramid(g, features)?;
        let levels = levels.into_iter().map(|level| self.head(g, level)).collect::<Result<Vec<_>, _>>()?;
        let mut joined =
            |output: usize| g.concat(&levels.iter().map(|level| level[output]).collect::<Vec<_>>(), 1);
        let outputs @ [logits, reaches, centredness] = [joined(0)?, joined(1)?, joined(2)?];
        if g.is_training() {
            return g.concat(&outputs, 2);
        }
        g.output("bbox_regression", reaches)?;
        g.output("bbox_ctrness", centredness)?;
        g.output("cls_logits", logits)
    }
}

/// `fine`, with each pixel of `coarse` added to the four that it covers.
fn add_doubled(g: &mut Scope, fine: ValueId, coarse: ValueId) -> Result<ValueId, Error> {
    let [batch, channels, height, width] = g.shape(coarse)[..] else { unreachable!("a level is an image") };
    let mut in_blocks = |x, side| {
        let pixels = g.permute(x, &[0, 2, 3, 1])?;
        g.reshape(pixels, &[batch, height, side, width, side, channels])
    };
    let fine = in_blocks(fine, 2)?;
    let coarse = in_blocks(coarse, 1)?;
    let sum = g.add(fine, coarse)?;
    let pixels = g.reshape(sum, &[batch, 2 * height, 2 * width, channels])?;
    g.permute(pixels, &[0, 3, 1, 2])
}

/// A convolution that keeps the size, with first values of its own.
#[derive(Clone, Copy)]
struct Conv {
    channels: usize,
    kernel: usize,
    fill: Fill,
    bias: f32,
}

impl Module for Conv {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let weight =
            g.param("weight", &[self.channels, g.shape(x)[1], self.kernel, self.kernel], self.fill)?;
        let bias = g.param("bias", &[self.channels], Fill::Constant(self.bias))?;
        g.conv2d(x, weight, Some(bias), 1, self.kernel / 2)
    }
}
