//! From a table of stages and two multipliers to a network's blocks.

use fatwood_nn::BatchNorm;

use super::{Activation, Block, Keys, Kind, Line, Mobile, Padding};
use crate::architectures::{Library, Rates};

/// A run of like blocks. The first of them has the stride.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub kind: Kind,
    pub repeats: usize,
    pub kernel: usize,
    pub stride: usize,
    /// Channels inside a block, for each one that goes in.
    pub expansion: f64,
    pub outputs: usize,
    pub has_gate: bool,
    /// Whether it has ReLU, whatever the rest of the network has.
    pub has_relu: bool,
}

/// A published network, as a base network and the ways in which it was scaled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaled {
    pub keys: Keys,
    pub stages: &'static [&'static [Row]],
    pub stem: usize,
    pub features: usize,
    pub activation: Activation,
    pub width: f64,
    pub depth: f64,
    /// Whether the stem, the features, and the depths of the first and last stages are left unscaled.
    pub has_fixed_ends: bool,
    /// Whether rounding may take away more than a tenth of a layer's channels.
    pub rounds_freely: bool,
    /// MobileNetV3 with 3×3 kernels and no gates.
    pub is_minimal: bool,
    pub padding: Padding,
    pub epsilon: f32,
    pub momentum: f32,
    pub rates: Rates,
}

impl Scaled {
    /// timm's base network.
    pub(super) const fn new(line: Line, stem: usize, stages: &'static [&'static [Row]]) -> Self {
        Self {
            keys: Keys { library: Library::Timm, line },
            stages,
            stem,
            features: 1280,
            activation: match line {
                Line::MobileNetV2 => Activation::Relu6,
                Line::MobileNetV3 => Activation::Hardswish,
                Line::EfficientNet => Activation::Silu,
            },
            width: 1.0,
            depth: 1.0,
            has_fixed_ends: false,
            rounds_freely: false,
            is_minimal: false,
            padding: Padding::Symmetric,
            epsilon: 1e-5,
            momentum: 0.1,
            rates: Rates::NONE,
        }
    }

    pub(crate) const fn times(self, width: f64, depth: f64) -> Self {
        Self { width, depth, ..self }
    }

    pub(crate) const fn fixed_ends(self) -> Self {
        Self { has_fixed_ends: true, ..self }
    }

    pub(crate) const fn minimal(self) -> Self {
        Self { is_minimal: true, activation: Activation::Relu, ..self }
    }

    /// As timm ports it from TensorFlow.
    pub(crate) const fn tf(self) -> Self {
        Self { padding: Padding::Same, epsilon: 1e-3, ..self }
    }

    /// Under torchvision's keys, with these rates.
    pub(crate) const fn tv(self, dropout: f32, stochastic_depth: f32) -> Self {
        let keys = Keys { library: Library::Torchvision, ..self.keys };
        Self { keys, rates: Rates { dropout, stochastic_depth }, ..self }
    }

    /// With TensorFlow's epsilon in its batch normalizations, and this momentum.
    pub(crate) const fn tf_norm(self, momentum: f32) -> Self {
        Self { epsilon: 1e-3, momentum, ..self }
    }

    pub(crate) fn network(&self) -> Mobile {
        let line = self.keys.line;
        let has_fixed_stem = self.has_fixed_ends || line == Line::MobileNetV3 && self.width < 0.75;
        let stem = if has_fixed_stem { self.stem } else { self.widened(self.stem) };
        let features = match line {
            Line::MobileNetV2 if !self.has_fixed_ends => self.widened(self.features).max(self.features),
            Line::EfficientNet if !self.has_fixed_ends => self.widened(self.features),
            _ => self.features,
        };
        let mut blocks: Vec<Block> = Vec::new();
        for (stage, rows) in self.stages.iter().enumerate() {
            let is_fixed = self.has_fixed_ends && (stage == 0 || stage + 1 == self.stages.len());
            for (index, row) in
                deepened(rows, if is_fixed { 1.0 } else { self.depth }).into_iter().enumerate()
            {
                let inputs = blocks.last().map_or(stem, |block| block.outputs);
                blocks.push(self.block(row, inputs, stage, index));
            }
        }
        let norm = BatchNorm::new().epsilon(self.epsilon).momentum(self.momentum);
        let Self { keys, padding, activation, rates, .. } = *self;
        Mobile { keys, stem, padding, blocks, features, activation, norm, rates }
    }

    fn block(&self, row: &Row, inputs: usize, stage: usize, index: usize) -> Block {
        let inner = round_channels(inputs as f64 * row.expansion, 8, 8);
        let outputs = self.widened(row.outputs);
        let stride = if index == 0 { row.stride } else { 1 };
        let squeezed = match self.keys.line {
            Line::MobileNetV3 => round_channels(inner as f64 / 4.0, 8, 8),
            _ => inputs / 4,
        };
        Block {
            kind: row.kind,
            stage,
            index,
            inner,
            outputs,
            kernel: if self.is_minimal { row.kernel.min(3) } else { row.kernel },
            stride,
            padding: self.padding,
            activation: if row.has_relu { Activation::Relu } else { self.activation },
            squeezed: (row.has_gate && !self.is_minimal).then_some(squeezed),
            is_residual: stride == 1 && inputs == outputs && row.kind != Kind::Last,
        }
    }

    fn widened(&self, channels: usize) -> usize {
        let channels = channels as f64 * self.width;
        if self.rounds_freely { nearest_multiple(channels, 8).max(8) } else { round_channels(channels, 8, 8) }
    }
}

/// The nearest multiple of `step` from `least` up, or the next if that would lose over a tenth of the channels.
pub(crate) fn round_channels(channels: f64, step: usize, least: usize) -> usize {
    let nearest = nearest_multiple(channels, step).max(least);
    if (nearest as f64) < 0.9 * channels { nearest.saturating_add(step) } else { nearest }
}

fn nearest_multiple(channels: f64, step: usize) -> usize {
    (channels + step as f64 / 2.0) as usize / step * step
}

/// The row of each block in a stage of `depth` times as many. The later rows get their shares first.
fn deepened(rows: &[Row], depth: f64) -> Vec<&Row> {
    let mut base: usize = rows.iter().map(|row| row.repeats).sum();
    let mut left = (base as f64 * depth).ceil();
    let mut blocks = Vec::new();
    for row in rows.iter().rev() {
        let share = (row.repeats as f64 / base as f64 * left).round_ties_even().max(1.0);
        blocks.extend(std::iter::repeat_n(row, share as usize));
        base -= row.repeats;
        left -= share;
    }
    blocks.reverse();
    blocks
}
