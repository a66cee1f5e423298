//! The small layers of mobile networks.

use fatwood_nn::{Conv2d, Error, GlobalAvgPool, Hardswish, Layer, Module, Relu, Relu6, Scope, Silu, ValueId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activation {
    Relu,
    Relu6,
    Silu,
    Hardswish,
}

impl Activation {
    /// By their names in timm and transformers.
    pub(crate) const NAMED: [(&str, Self); 6] = [
        ("relu", Self::Relu),
        ("relu6", Self::Relu6),
        ("silu", Self::Silu),
        ("swish", Self::Silu),
        ("hard_swish", Self::Hardswish),
        ("hardswish", Self::Hardswish),
    ];
}

impl From<Activation> for Layer {
    fn from(activation: Activation) -> Self {
        match activation {
            Activation::Relu => Relu.into(),
            Activation::Relu6 => Relu6.into(),
            Activation::Silu => Silu.into(),
            Activation::Hardswish => Hardswish.into(),
        }
    }
}

/// How a convolution with an odd kernel is padded. With a stride of 1, all are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Padding {
    /// Half the kernel on each side.
    Symmetric,
    /// TensorFlow's `same`.
    Same,
    /// A pixel less at the top and the left, whatever the image's size.
    Shifted,
}

impl Padding {
    pub(super) fn around(self, conv: Conv2d, kernel: usize, stride: usize) -> Layer {
        let conv = conv.stride(stride);
        match self {
            Self::Same if stride > 1 => conv.same_padding().into(),
            Self::Shifted if stride > 1 => Shifted { conv, reach: kernel / 2 }.into(),
            _ => conv.padding(kernel / 2).into(),
        }
    }
}

/// A convolution of stride 2 with [`Padding::Shifted`].
struct Shifted {
    conv: Conv2d,
    /// Half its kernel, and at least 1.
    reach: usize,
}

impl Module for Shifted {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        // On even sides this is TensorFlow's padding, which needs no padded copy.
        if g.shape(x)[2..].iter().all(|side| side.is_multiple_of(2)) {
            return g.layer("", self.conv.same_padding(), x);
        }
        let x = g.pad(x, 2, self.reach - 1, self.reach)?;
        let x = g.pad(x, 3, self.reach - 1, self.reach)?;
        g.layer("", self.conv, x)
    }
}

/// Scales each channel by a gate that sees the means of all (Hu et al., arXiv 1709.01507).
pub(super) struct SqueezeExcite {
    /// The names of its two.
    pub convolutions: [&'static str; 2],
    pub hidden: usize,
    pub activation: Activation,
    /// Whether the gate is a hard sigmoid.
    pub is_hard: bool,
}

impl Module for SqueezeExcite {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let channels = g.shape(x)[1];
        let means = g.layer("", GlobalAvgPool, x)?;
        let hidden = g.layer(self.convolutions[0], Conv2d::new(self.hidden, 1), means)?;
        let hidden = g.layer("", self.activation, hidden)?;
        let gate = g.layer(self.convolutions[1], Conv2d::new(channels, 1), hidden)?;
        let gate = if self.is_hard { g.hardsigmoid(gate)? } else { g.sigmoid(gate)? };
        g.mul(x, gate)
    }
}
