//! Linear layers. One that nothing trains, in it or before it, is packed once and takes in the layers after it.

use std::ops::Range;

use fatwood_kernels::{self as kernels, Cpu, PackedLinear};

use super::lower::{Lowering, Rest, Tensor, take_relu};
use super::plan::{Affine, Op, Step};
use crate::compose::{Kind, Node, join};
use crate::error::Cause;
use crate::params::Fill;
use crate::{Init, Linear};

/// A linear layer that no gradient passes through.
#[derive(Clone, Debug)]
pub(super) struct Fixed {
    pub kernel: kernels::Linear,
    params: Affine,
    /// The weight of a [`LayerScale`](crate::LayerScale) that is folded into it.
    scale: Option<Range<usize>>,
    pub gelu: bool,
}

impl Fixed {
    pub(super) fn weights(&self) -> Range<usize> {
        self.params.weight.start..self.scale.as_ref().unwrap_or(&self.params.bias).end
    }

    /// The same layer, for a step that adds another value before any ReLU.
    pub(super) fn adding(self, relu: bool) -> Option<Self> {
        (!self.gelu).then(|| Self { kernel: self.kernel.relu(relu), ..self })
    }

    pub(super) fn pack(&self, cpu: &Cpu, weights: &[f32], packed: &mut PackedLinear) {
        let (weight, bias) = self.params.of(weights);
        self.kernel.pack(cpu, weight, bias, self.scale.clone().map(|scale| &weights[scale]), packed);
    }

    pub(super) fn forward(
        &self,
        cpu: &Cpu,
        x: &[f32],
        packed: &PackedLinear,
        addend: Option<&[f32]>,
        y: &mut [f32],
    ) {
        self.kernel.forward_packed(cpu, x, packed, addend, self.gelu, y);
    }
}

impl Lowering<'_> {
    pub(super) fn linear(
        &mut self,
        node: &Node,
        layer: &Linear,
        x: Tensor,
        rest: &mut Rest,
    ) -> Result<Tensor, Cause> {
        let inputs = node.features(&x)?;
        let fill = Fill::new(Init::Uniform, inputs, layer.outputs);
        let params = self.affine(node, &[layer.outputs, inputs], fill, layer.bias.then_some(fill))?;
        self.product(node, x, params, rest)
    }

    /// Multiplies the last axis of `x` by a weight that has been declared.
    pub(super) fn product(
        &mut self,
        node: &Node,
        x: Tensor,
        params: Affine,
        rest: &mut Rest,
    ) -> Result<Tensor, Cause> {
        let inputs = node.features(&x)?;
        let outputs = params.weight.len() / inputs;
        let fixed = !self.plan.values[x.value].learned && !self.plan.trains(params.range());
        let mut scale = None;
        if fixed
            && let Some(next @ Node { kind: Kind::LayerScale(layer), .. }) = rest.peek()
            && self.is_frozen(&join(&next.name, &layer.key))
        {
            scale = Some(self.layer_scale(next, layer, outputs)?);
            rest.next();
        }
        let relu = take_relu(rest);
        let kernel = kernels::Linear::new(inputs, outputs).relu(relu);
        let op = if fixed {
            let gelu = rest.next_if(|next| matches!(next.kind, Kind::Gelu(_))).is_some();
            Op::Fixed(Fixed { kernel, params, scale, gelu })
        } else {
            Op::Linear(kernel, params)
        };
        let shape = x.shape[..x.shape.len() - 1].iter().copied().chain([outputs]).collect();
        self.reshaped(node, Step::new(x.value, op, relu), shape)
    }
}
