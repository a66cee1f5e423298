//! From a transformer's layers to steps.

use std::ops::Range;

use fatwood_kernels as kernels;

use super::lower::{Lowering, Tensor, checked_size};
use super::plan::{Affine, Op, Step};
use super::token_steps::TokenOp;
use crate::compose::{Node, join};
use crate::error::Cause;
use crate::params::Fill;
use crate::{Attention, Init, LayerNorm, LayerScale, TokenPool, Tokens};

/// The first class token and positions, as in timm and transformers.
const EMBEDDING: Fill = Fill::Normal { deviation: 0.02 };

impl Node {
    /// The length of the last axis of a flat sample or of tokens.
    pub(super) fn features(&self, x: &Tensor) -> Result<usize, Cause> {
        match x.shape[..] {
            [features] | [_, features] => Ok(features),
            _ => Err(self.fault(format!(
                "needs flat samples or tokens, but gets {:?}; put a Flatten before it",
                x.shape
            ))),
        }
    }

    /// The number of tokens, and of features in each.
    fn tokens(&self, x: &Tensor) -> Result<[usize; 2], Cause> {
        let misfit = |_| self.fault(format!("needs tokens (T,D), but gets samples of {:?}", x.shape));
        x.shape[..].try_into().map_err(misfit)
    }
}

impl Lowering<'_> {
    /// Appends a step whose result is no image.
    pub(super) fn reshaped(&mut self, node: &Node, step: Step, shape: Vec<usize>) -> Result<Tensor, Cause> {
        let size =
            checked_size(&shape).ok_or_else(|| node.fault(format!("cannot give samples of {shape:?}")))?;
        Ok(Tensor { value: self.plan.push(step, size), shape, channels_last: false })
    }

    fn token_step(&mut self, node: &Node, x: &Tensor, op: TokenOp, shape: &[usize]) -> Result<Tensor, Cause> {
        self.reshaped(node, Step::new(x.value, Op::Token(op), false), shape.into())
    }

    pub(super) fn layer_norm(&mut self, node: &Node, layer: &LayerNorm, x: Tensor) -> Result<Tensor, Cause> {
        let (width, epsilon) = (node.features(&x)?, layer.epsilon);
        if !(epsilon > 0.0 && epsilon.is_finite()) {
            return Err(node.fault(format!("needs an epsilon above 0, not {epsilon}")));
        }
        let params = self.affine(node, &[width], Fill::Constant(1.0), Some(Fill::Constant(0.0)))?;
        self.token_step(node, &x, TokenOp::Norm(kernels::LayerNorm::new(width, epsilon), params), &x.shape)
    }

    /// Declares the layer's weight.
    pub(super) fn layer_scale(
        &mut self,
        node: &Node,
        layer: &LayerScale,
        width: usize,
    ) -> Result<Range<usize>, Cause> {
        self.declare(node, &layer.key, &[width], Fill::Constant(layer.start))
    }

    pub(super) fn scale(&mut self, node: &Node, layer: &LayerScale, x: Tensor) -> Result<Tensor, Cause> {
        let weight = self.layer_scale(node, layer, node.features(&x)?)?;
        self.token_step(node, &x, TokenOp::Scale(weight), &x.shape)
    }

    pub(super) fn attention(&mut self, node: &Node, layer: &Attention, x: Tensor) -> Result<Tensor, Cause> {
        let [tokens, width] = node.tokens(&x)?;
        if !width.is_multiple_of(layer.heads) {
            return Err(node.fault(format!("cannot share {width} features among {} heads", layer.heads)));
        }
        // All weights come before all biases, so that three projections lie in memory just as one does.
        let outputs = width.saturating_mul(3 / layer.projections.len());
        let mut declare = |tensor: &str, shape: &[usize]| {
            let fill = Fill::new(Init::Uniform, width, outputs);
            let each =
                layer.projections.iter().map(|name| self.declare(node, &join(name, tensor), shape, fill));
            let ranges = each.collect::<Result<Vec<_>, _>>()?;
            Ok::<_, Cause>(ranges[0].start..ranges[ranges.len() - 1].end)
        };
        let weight = declare("weight", &[outputs, width])?;
        let bias = if layer.bias { declare("bias", &[outputs])? } else { weight.end..weight.end };
        let projected = self.product(node, x, Affine { weight, bias }, &mut [].iter().peekable())?;
        let kernel = kernels::Attention::new(tokens, layer.heads, width / layer.heads);
        self.token_step(node, &projected, TokenOp::Attention(kernel), &[tokens, width])
    }

    pub(super) fn tokens(&mut self, node: &Node, layer: &Tokens, x: Tensor) -> Result<Tensor, Cause> {
        let (x, image) = self.image(node, x)?;
        let grid = layer.grid.unwrap_or([image.height, image.width]);
        let rows = checked_size(&grid).and_then(|cells| cells.checked_add(1));
        let rows = rows.ok_or_else(|| node.fault(format!("cannot have a grid of {grid:?}")))?;
        let weight = self.declare(node, &layer.keys[0], &[1, 1, image.channels], EMBEDDING)?;
        let bias = self.declare(node, &layer.keys[1], &[1, rows, image.channels], EMBEDDING)?;
        let kernel = kernels::Tokens::new(image, grid);
        self.token_step(
            node,
            &x,
            TokenOp::Tokens(kernel, Affine { weight, bias }),
            &[kernel.count(), image.channels],
        )
    }

    pub(super) fn token_pool(&mut self, node: &Node, layer: TokenPool, x: Tensor) -> Result<Tensor, Cause> {
        let ([tokens, width], mean) = (node.tokens(&x)?, layer == TokenPool::ClassAndMean);
        if mean && tokens < 2 {
            return Err(node.fault("needs more tokens than the first, to take their mean"));
        }
        let kernel = kernels::TokenPool::new(tokens, width, mean);
        self.token_step(node, &x, TokenOp::Pool(kernel), &[kernel.outputs()])
    }
}
