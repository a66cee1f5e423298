//! The base networks, stage by stage.

use super::Kind::{self, Fused, Inverted, Last, Plain, Separable};
use super::scaling::{Row, Scaled};
use super::{Activation, Line};

const fn row(
    kind: Kind,
    repeats: usize,
    kernel: usize,
    stride: usize,
    expansion: f64,
    outputs: usize,
) -> Row {
    Row { kind, repeats, kernel, stride, expansion, outputs, has_gate: false, has_relu: false }
}

impl Row {
    const fn gated(self) -> Self {
        Self { has_gate: true, ..self }
    }

    const fn relu(self) -> Self {
        Self { has_relu: true, ..self }
    }
}

pub(crate) const MOBILE_V2: Scaled = Scaled::new(
    Line::MobileNetV2,
    32,
    &[
        &[row(Separable, 1, 3, 1, 1.0, 16)],
        &[row(Inverted, 2, 3, 2, 6.0, 24)],
        &[row(Inverted, 3, 3, 2, 6.0, 32)],
        &[row(Inverted, 4, 3, 2, 6.0, 64)],
        &[row(Inverted, 3, 3, 1, 6.0, 96)],
        &[row(Inverted, 3, 3, 2, 6.0, 160)],
        &[row(Inverted, 1, 3, 1, 6.0, 320)],
    ],
);

pub(crate) const MOBILE_V3_SMALL: Scaled = Scaled {
    features: 1024,
    ..Scaled::new(
        Line::MobileNetV3,
        16,
        &[
            &[row(Separable, 1, 3, 2, 1.0, 16).gated().relu()],
            &[row(Inverted, 1, 3, 2, 4.5, 24).relu(), row(Inverted, 1, 3, 1, 3.67, 24).relu()],
            &[row(Inverted, 1, 5, 2, 4.0, 40).gated(), row(Inverted, 2, 5, 1, 6.0, 40).gated()],
            &[row(Inverted, 2, 5, 1, 3.0, 48).gated()],
            &[row(Inverted, 3, 5, 2, 6.0, 96).gated()],
            &[row(Last, 1, 1, 1, 1.0, 576)],
        ],
    )
};

pub(crate) const MOBILE_V3_LARGE: Scaled = Scaled::new(
    Line::MobileNetV3,
    16,
    &[
        &[row(Separable, 1, 3, 1, 1.0, 16).relu()],
        &[row(Inverted, 1, 3, 2, 4.0, 24).relu(), row(Inverted, 1, 3, 1, 3.0, 24).relu()],
        &[row(Inverted, 3, 5, 2, 3.0, 40).gated().relu()],
        &[row(Inverted, 1, 3, 2, 6.0, 80), row(Inverted, 1, 3, 1, 2.5, 80), row(Inverted, 2, 3, 1, 2.3, 80)],
        &[row(Inverted, 2, 3, 1, 6.0, 112).gated()],
        &[row(Inverted, 3, 5, 2, 6.0, 160).gated()],
        &[row(Last, 1, 1, 1, 1.0, 960)],
    ],
);

pub(crate) const B0: Scaled = Scaled::new(
    Line::EfficientNet,
    32,
    &[
        &[row(Separable, 1, 3, 1, 1.0, 16).gated()],
        &[row(Inverted, 2, 3, 2, 6.0, 24).gated()],
        &[row(Inverted, 2, 5, 2, 6.0, 40).gated()],
        &[row(Inverted, 3, 3, 2, 6.0, 80).gated()],
        &[row(Inverted, 3, 5, 1, 6.0, 112).gated()],
        &[row(Inverted, 4, 5, 2, 6.0, 192).gated()],
        &[row(Inverted, 1, 3, 1, 6.0, 320).gated()],
    ],
);

/// EfficientNet for small devices.
pub(crate) const LITE: Scaled = Scaled {
    activation: Activation::Relu6,
    has_fixed_ends: true,
    ..Scaled::new(
        Line::EfficientNet,
        32,
        &[
            &[row(Separable, 1, 3, 1, 1.0, 16)],
            &[row(Inverted, 2, 3, 2, 6.0, 24)],
            &[row(Inverted, 2, 5, 2, 6.0, 40)],
            &[row(Inverted, 3, 3, 2, 6.0, 80)],
            &[row(Inverted, 3, 5, 1, 6.0, 112)],
            &[row(Inverted, 4, 5, 2, 6.0, 192)],
            &[row(Inverted, 1, 3, 1, 6.0, 320)],
        ],
    )
};

/// The smallest EfficientNetV2.
pub(crate) const V2_B0: Scaled = Scaled {
    rounds_freely: true,
    ..Scaled::new(
        Line::EfficientNet,
        32,
        &[
            &[row(Plain, 1, 3, 1, 1.0, 16)],
            &[row(Fused, 2, 3, 2, 4.0, 32)],
            &[row(Fused, 2, 3, 2, 4.0, 48)],
            &[row(Inverted, 3, 3, 2, 4.0, 96).gated()],
            &[row(Inverted, 5, 3, 1, 6.0, 112).gated()],
            &[row(Inverted, 8, 3, 2, 6.0, 192).gated()],
        ],
    )
};

pub(crate) const V2_S: Scaled = Scaled::new(
    Line::EfficientNet,
    24,
    &[
        &[row(Plain, 2, 3, 1, 1.0, 24)],
        &[row(Fused, 4, 3, 2, 4.0, 48)],
        &[row(Fused, 4, 3, 2, 4.0, 64)],
        &[row(Inverted, 6, 3, 2, 4.0, 128).gated()],
        &[row(Inverted, 9, 3, 1, 6.0, 160).gated()],
        &[row(Inverted, 15, 3, 2, 6.0, 256).gated()],
    ],
);

pub(crate) const V2_M: Scaled = Scaled::new(
    Line::EfficientNet,
    24,
    &[
        &[row(Plain, 3, 3, 1, 1.0, 24)],
        &[row(Fused, 5, 3, 2, 4.0, 48)],
        &[row(Fused, 5, 3, 2, 4.0, 80)],
        &[row(Inverted, 7, 3, 2, 4.0, 160).gated()],
        &[row(Inverted, 14, 3, 1, 6.0, 176).gated()],
        &[row(Inverted, 18, 3, 2, 6.0, 304).gated()],
        &[row(Inverted, 5, 3, 1, 6.0, 512).gated()],
    ],
);

pub(crate) const V2_L: Scaled = Scaled::new(
    Line::EfficientNet,
    32,
    &[
        &[row(Plain, 4, 3, 1, 1.0, 32)],
        &[row(Fused, 7, 3, 2, 4.0, 64)],
        &[row(Fused, 7, 3, 2, 4.0, 96)],
        &[row(Inverted, 10, 3, 2, 4.0, 192).gated()],
        &[row(Inverted, 19, 3, 1, 6.0, 224).gated()],
        &[row(Inverted, 25, 3, 2, 6.0, 384).gated()],
        &[row(Inverted, 7, 3, 1, 6.0, 640).gated()],
    ],
);

pub(crate) const V2_XL: Scaled = Scaled::new(
    Line::EfficientNet,
    32,
    &[
        &[row(Plain, 4, 3, 1, 1.0, 32)],
        &[row(Fused, 8, 3, 2, 4.0, 64)],
        &[row(Fused, 8, 3, 2, 4.0, 96)],
        &[row(Inverted, 16, 3, 2, 4.0, 192).gated()],
        &[row(Inverted, 24, 3, 1, 6.0, 256).gated()],
        &[row(Inverted, 32, 3, 2, 6.0, 512).gated()],
        &[row(Inverted, 8, 3, 1, 6.0, 640).gated()],
    ],
);

/// timm's own form of [`V2_S`].
pub(crate) const V2_RW_S: Scaled = Scaled {
    features: 1792,
    ..Scaled::new(
        Line::EfficientNet,
        24,
        &[
            &[row(Fused, 2, 3, 1, 1.0, 24)],
            &[row(Fused, 4, 3, 2, 4.0, 48)],
            &[row(Fused, 4, 3, 2, 4.0, 64)],
            &[row(Inverted, 6, 3, 2, 4.0, 128).gated()],
            &[row(Inverted, 9, 3, 1, 6.0, 160).gated()],
            &[row(Inverted, 15, 3, 2, 6.0, 272).gated()],
        ],
    )
};

/// [`V2_RW_S`], with its last two stages deepened more than the others.
pub(crate) const V2_RW_M: Scaled = Scaled {
    features: 1792,
    width: 1.2,
    ..Scaled::new(
        Line::EfficientNet,
        24,
        &[
            &[row(Fused, 3, 3, 1, 1.0, 24)],
            &[row(Fused, 5, 3, 2, 4.0, 48)],
            &[row(Fused, 5, 3, 2, 4.0, 64)],
            &[row(Inverted, 8, 3, 2, 4.0, 128).gated()],
            &[row(Inverted, 15, 3, 1, 6.0, 160).gated()],
            &[row(Inverted, 24, 3, 2, 6.0, 272).gated()],
        ],
    )
};
