//! The steps of a transformer, other than its linear layers.

use std::ops::Range;

use fatwood_kernels::{self as kernels, Attention, Cpu, LayerNorm, TokenPool, Tokens};

use super::plan::Affine;

#[derive(Clone, Debug)]
pub(super) enum TokenOp {
    Gelu,
    Norm(LayerNorm, Affine),
    Scale(Range<usize>),
    Attention(Attention),
    /// The class token stands for the weight, and the positions for the bias.
    Tokens(Tokens, Affine),
    Pool(TokenPool),
}

impl Affine {
    fn both<'a>(&self, row: &'a [f32]) -> [&'a [f32]; 2] {
        row[self.range()].split_at(self.weight.len()).into()
    }

    fn both_mut<'a>(&self, row: &'a mut [f32]) -> [&'a mut [f32]; 2] {
        row[self.range()].split_at_mut(self.weight.len()).into()
    }
}

impl TokenOp {
    pub(super) fn weights(&self) -> Range<usize> {
        match self {
            Self::Norm(_, params) | Self::Tokens(_, params) => params.range(),
            Self::Scale(weight) => weight.clone(),
            Self::Gelu | Self::Attention(_) | Self::Pool(_) => 0..0,
        }
    }

    /// What it is called, and the operations in its products for one sample.
    pub(super) fn work(&self) -> (&'static str, usize) {
        match self {
            Self::Gelu => ("gelu", 0),
            Self::Norm(..) => ("layer norm", 0),
            Self::Scale(_) => ("layer scale", 0),
            Self::Attention(attention) => ("attention", attention.operations()),
            Self::Tokens(..) => ("tokens", 0),
            Self::Pool(_) => ("token pool", 0),
        }
    }

    pub(super) fn forward(&self, cpu: &Cpu, x: &[f32], weights: &[f32], y: &mut [f32]) {
        match self {
            Self::Gelu => kernels::gelu(cpu, x, y),
            Self::Norm(norm, params) => norm.forward(cpu, x, params.both(weights), y),
            Self::Scale(weight) => kernels::scale_columns(cpu, x, &weights[weight.clone()], y),
            Self::Attention(attention) => attention.forward(cpu, x, y),
            Self::Tokens(tokens, params) => tokens.forward(cpu, x, params.both(weights), y),
            Self::Pool(pool) => pool.forward(cpu, x, y),
        }
    }

    pub(super) fn input_gradient(&self, cpu: &Cpu, x: &[f32], weights: &[f32], dy: &[f32], dx: &mut [f32]) {
        match self {
            Self::Gelu => kernels::gelu_backward(cpu, x, dy, dx),
            Self::Norm(norm, params) => norm.input_gradient(cpu, x, params.of(weights).0, dy, dx),
            Self::Scale(weight) => kernels::scale_columns(cpu, dy, &weights[weight.clone()], dx),
            Self::Attention(attention) => attention.backward(cpu, x, dy, dx),
            Self::Tokens(tokens, _) => tokens.input_gradient(cpu, dy, dx),
            Self::Pool(pool) => pool.backward(cpu, dy, dx),
        }
    }

    pub(super) fn add_weight_gradient(&self, cpu: &Cpu, x: &[f32], dy: &[f32], gradient: &mut [f32]) {
        match self {
            Self::Norm(norm, params) => norm.add_weight_gradient(cpu, x, dy, params.both_mut(gradient)),
            Self::Scale(weight) => kernels::add_scale_gradient(cpu, x, dy, &mut gradient[weight.clone()]),
            Self::Tokens(tokens, params) => tokens.add_weight_gradient(cpu, dy, params.both_mut(gradient)),
            Self::Gelu | Self::Attention(_) | Self::Pool(_) => {}
        }
    }
}
