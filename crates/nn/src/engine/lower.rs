//! From layers to steps: works out shapes and parameters, fuses neighbours, and changes layout where needed.

use std::iter::Peekable;
use std::ops::Range;
use std::slice::Iter;

use fatwood_kernels::{self as kernels, AveragePool, Conv, Image, MaxPool, Window};
use fatwood_trainer::Memory;

use super::plan::{Affine, Norm, Op, Plan, Step, Value};
use super::token_steps::TokenOp;
use crate::compose::{Kind, Node, join};
use crate::error::Cause;
use crate::layers::Slide;
use crate::params::{Fill, ParamSpec, Running};
use crate::{BatchNorm, Conv2d, Init, Layer, Residual};

pub(super) type Rest<'a> = Peekable<Iter<'a, Node>>;

/// A value, and what it means.
#[derive(Clone, Debug)]
pub(super) struct Tensor {
    pub value: usize,
    /// One sample's shape as PyTorch would give it: C,H,W for an image.
    pub shape: Vec<usize>,
    /// Whether an image is stored as H,W,C.
    pub channels_last: bool,
}

impl Tensor {
    pub(super) fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

pub(super) fn checked_size(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1_usize, |size, &len| size.checked_mul(len)).filter(|&size| size > 0)
}

impl Plan {
    /// A plan that trains what `trained` has not frozen or, without that, one for evaluation.
    pub(crate) fn new(
        layers: &Layer,
        input_shape: &[usize],
        trained: Option<&Memory>,
    ) -> Result<Self, Cause> {
        let size = checked_size(input_shape).filter(|_| !input_shape.is_empty());
        let size =
            size.ok_or_else(|| Cause::Input(format!("a sample cannot have the shape {input_shape:?}")))?;
        let values = vec![Value { size, ..Value::default() }];
        let plan =
            Self { training: trained.is_some(), input_shape: input_shape.into(), values, ..Self::default() };
        let mut lowering = Lowering { plan, trained };
        let output =
            lowering.chain(layers, Tensor { value: 0, shape: input_shape.into(), channels_last: false })?;
        let output = lowering.arrange(output, false);
        if output.value == 0 {
            lowering.same_shape(output.clone(), Op::Copy, false);
        }
        lowering.plan.assign_slots();
        Ok(Self { output_shape: output.shape, ..lowering.plan })
    }
}

pub(super) struct Lowering<'a> {
    pub plan: Plan,
    trained: Option<&'a Memory>,
}

impl Node {
    pub(super) fn fault(&self, fault: impl Into<String>) -> Cause {
        Cause::Layer { name: self.name.clone(), fault: fault.into() }
    }

    fn misfit(&self, slide: Slide, image: Image) -> Cause {
        self.fault(format!(
            "cannot slide {} over an image of {}x{}",
            slide.describe(),
            image.height,
            image.width
        ))
    }
}

/// Takes the next layer if it is a ReLU.
pub(super) fn take_relu(rest: &mut Rest) -> bool {
    rest.next_if(|node| matches!(node.kind, Kind::Relu(_))).is_some()
}

impl Lowering<'_> {
    fn chain(&mut self, layers: &Layer, mut x: Tensor) -> Result<Tensor, Cause> {
        let rest = &mut layers.chain.iter().peekable();
        while let Some(node) = rest.next() {
            x = match &node.kind {
                Kind::Linear(layer) => self.linear(node, layer, x, rest)?,
                Kind::Gelu(_) => self.same_shape(x, Op::Token(TokenOp::Gelu), false),
                Kind::LayerNorm(layer) => self.layer_norm(node, layer, x)?,
                Kind::LayerScale(layer) => self.scale(node, layer, x)?,
                Kind::Attention(layer) => self.attention(node, layer, x)?,
                Kind::Tokens(layer) => self.tokens(node, layer, x)?,
                &Kind::TokenPool(layer) => self.token_pool(node, layer, x)?,
                Kind::Conv2d(layer) => self.conv(node, layer, x, rest)?,
                Kind::Residual(layer) => self.residual(node, layer, x, take_relu(rest))?,
                Kind::Relu(_) => self.same_shape(x, Op::Copy, true),
                Kind::Flatten(_) => Tensor { shape: vec![x.size()], ..self.arrange(x, false) },
                Kind::BatchNorm(layer) => {
                    let x = if x.shape.len() == 1 { x } else { self.image(node, x)?.0 };
                    let (mut norm, relu) = (self.norm(node, layer, x.shape[0])?, take_relu(rest));
                    norm.kernel = norm.kernel.relu(relu);
                    self.same_shape(x, Op::Norm(norm), relu)
                }
                Kind::Dropout(layer) if !(0.0..=1.0).contains(&layer.probability) => {
                    return Err(
                        node.fault(format!("needs a probability from 0 to 1, not {}", layer.probability))
                    );
                }
                Kind::Dropout(layer) if self.plan.training => {
                    self.same_shape(x, Op::Dropout(layer.probability), false)
                }
                Kind::Dropout(_) => x,
                Kind::MaxPool2d(layer) => {
                    let (x, image) = self.image(node, x)?;
                    let pool = MaxPool::new(image, layer.slide.window())
                        .ok_or_else(|| node.misfit(layer.slide, image))?;
                    self.new_image(&x, Op::MaxPool(pool), false, pool.output())
                }
                Kind::AvgPool2d(layer) => {
                    let (x, image) = self.image(node, x)?;
                    let pool = AveragePool::new(image, layer.slide.window());
                    let pool = pool.ok_or_else(|| node.misfit(layer.slide, image))?;
                    self.new_image(&x, Op::AveragePool(pool), false, pool.output())
                }
                Kind::GlobalAvgPool(_) => {
                    let (x, image) = self.image(node, x)?;
                    let pool =
                        AveragePool::new(image, Window::new([image.height, image.width], [1, 1], [0, 0]));
                    let pool = pool.ok_or_else(|| node.fault("gets an image that is too large"))?;
                    self.new_image(&x, Op::AveragePool(pool), false, pool.output())
                }
            };
        }
        Ok(x)
    }

    /// A convolution, with as much of the batch normalization, ReLU and max-pooling after it as it can take in.
    fn conv(&mut self, node: &Node, layer: &Conv2d, x: Tensor, rest: &mut Rest) -> Result<Tensor, Cause> {
        let ((x, image), [height, width]) = (self.image(node, x)?, layer.slide.size());
        let taps = height.saturating_mul(width);
        let fill =
            |init| Fill::new(init, taps.saturating_mul(image.channels), taps.saturating_mul(layer.channels));
        let shape = [layer.channels, image.channels, height, width];
        let params = self.affine(node, &shape, fill(layer.init), layer.bias.then(|| fill(Init::Uniform)))?;
        let conv = Conv::new(image, layer.channels, layer.slide.window());
        let conv = conv.ok_or_else(|| node.misfit(layer.slide, image))?;

        let mut folded = None;
        if !self.plan.values[x.value].learned
            && !self.plan.trains(params.range())
            && let Some(next @ Node { kind: Kind::BatchNorm(norm), .. }) = rest.peek()
            && ["weight", "bias"].iter().all(|name| self.is_frozen(&join(&next.name, name)))
        {
            folded = Some(self.norm(next, norm, layer.channels)?);
            rest.next();
        }
        let mut relu = take_relu(rest);
        let pooled = match rest.peek().map(|next| &next.kind) {
            Some(Kind::MaxPool2d(pool)) => MaxPool::new(conv.output(), pool.slide.window()),
            _ => None,
        };
        let pooled = pooled.and_then(|pool| conv.with_pool(&pool));
        if pooled.is_some() {
            rest.next();
            // ReLU and max-pooling commute.
            relu |= take_relu(rest);
        }
        let conv = pooled.unwrap_or(conv).relu(relu);
        Ok(self.new_image(&x, Op::Conv(conv, params, folded), relu, conv.output()))
    }

    fn norm(&mut self, node: &Node, layer: &BatchNorm, channels: usize) -> Result<Norm, Cause> {
        let BatchNorm { epsilon, momentum } = *layer;
        if !(epsilon > 0.0 && (0.0..=1.0).contains(&momentum)) {
            return Err(node.fault(format!("needs an epsilon above 0 and a momentum from 0 to 1: {layer:?}")));
        }
        let params = self.affine(node, &[channels], Fill::Constant(1.0), Some(Fill::Constant(0.0)))?;
        let (running, momentum) =
            (self.plan.running.len(), self.plan.trains(params.range()).then_some(momentum));
        self.plan.running.push(Running::new(&node.name, channels));
        Ok(Norm { kernel: kernels::BatchNorm::new(channels, epsilon), params, running, momentum })
    }

    fn residual(&mut self, node: &Node, layer: &Residual, x: Tensor, relu: bool) -> Result<Tensor, Cause> {
        let shared = x.value;
        let (main, shortcut) =
            (self.chain(&layer.branches[0], x.clone())?, self.chain(&layer.branches[1], x)?);
        if main.shape != shortcut.shape {
            return Err(
                node.fault(format!("cannot add samples of {:?} and {:?}", main.shape, shortcut.shape))
            );
        }
        let shortcut = self.arrange(shortcut, main.channels_last);
        Ok(Tensor { value: self.plan.push_sum([main.value, shortcut.value], shared, relu), ..main })
    }

    /// Declares a weight and, if it has a fill, a bias as long as the weight's first axis.
    pub(super) fn affine(
        &mut self,
        node: &Node,
        shape: &[usize],
        weight: Fill,
        bias: Option<Fill>,
    ) -> Result<Affine, Cause> {
        let weight = self.declare(node, "weight", shape, weight)?;
        let bias =
            bias.map_or(Ok(weight.end..weight.end), |fill| self.declare(node, "bias", &shape[..1], fill))?;
        Ok(Affine { weight, bias })
    }

    /// Gives a parameter the next part of the rows.
    pub(super) fn declare(
        &mut self,
        node: &Node,
        name: &str,
        shape: &[usize],
        fill: Fill,
    ) -> Result<Range<usize>, Cause> {
        let start = self.plan.params.last().map_or(0, |spec| spec.range.end);
        let end = checked_size(shape).and_then(|size| size.checked_add(start));
        let end = end.ok_or_else(|| node.fault(format!("cannot have a {name} of shape {shape:?}")))?;
        let name = join(&node.name, name);
        let frozen = self.is_frozen(&name);
        self.plan.params.push(ParamSpec { name, shape: shape.into(), fill, range: start..end, frozen });
        Ok(start..end)
    }

    pub(super) fn is_frozen(&self, key: &str) -> bool {
        self.trained.is_none_or(|memory| memory.is_frozen(key))
    }

    /// `x` as a channels-last image. A sample with two axes is a grey image.
    pub(super) fn image(&mut self, node: &Node, x: Tensor) -> Result<(Tensor, Image), Cause> {
        let [channels, height, width] = match x.shape[..] {
            [height, width] => [1, height, width],
            [channels, height, width] => [channels, height, width],
            _ => {
                return Err(
                    node.fault(format!("needs images (C,H,W or H,W), but gets samples of {:?}", x.shape))
                );
            }
        };
        let x = self.arrange(Tensor { shape: vec![channels, height, width], ..x }, true);
        Ok((x, Image { height, width, channels }))
    }

    /// Stores an image with its channels last, or first.
    fn arrange(&mut self, x: Tensor, channels_last: bool) -> Tensor {
        let (channels, pixels) = (x.shape[0], x.size() / x.shape[0]);
        if x.channels_last == channels_last || channels == 1 || pixels == 1 {
            return Tensor { channels_last, ..x };
        }
        let op =
            if channels_last { Op::Transpose(channels, pixels) } else { Op::Transpose(pixels, channels) };
        Tensor { channels_last, ..self.same_shape(x, op, false) }
    }

    fn same_shape(&mut self, x: Tensor, op: Op, relu: bool) -> Tensor {
        Tensor { value: self.plan.push(Step::new(x.value, op, relu), x.size()), ..x }
    }

    fn new_image(&mut self, x: &Tensor, op: Op, relu: bool, image: Image) -> Tensor {
        let value = self.plan.push(Step::new(x.value, op, relu), image.size());
        Tensor { value, shape: vec![image.channels, image.height, image.width], channels_last: true }
    }
}
