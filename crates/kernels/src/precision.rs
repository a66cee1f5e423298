use std::fmt;
use std::str::FromStr;

use crate::Isa;
use crate::tiles::Tiles;

/// What the factors of matrix products are rounded to. Weights, activations and sums are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// No rounding.
    #[default]
    F32,
    /// Eight significant bits, wherever that is faster: see [`Isa::bf16_instructions`]. Short sums and Winograd's
    /// convolutions stay in `f32`.
    Bf16,
}

/// What multiplies when bf16 is asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bf16Unit {
    Tiles(Tiles),
    #[cfg(target_arch = "x86_64")]
    Vectors(pulp::x86::V4),
    Floats,
}

impl Bf16Unit {
    /// The fastest that goes with an instruction set.
    pub(crate) fn of(isa: Isa) -> Self {
        if let Some(tiles) = isa.tiles() {
            return Self::Tiles(tiles);
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = isa.avx512() {
            // On Intel's cores these instructions do no more in a cycle than those for `f32`, and packing comes on top.
            let is_intel = std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu";
            if is_x86_feature_detected!("avx512bf16") && !is_intel {
                return Self::Vectors(simd);
            }
        }
        Self::Floats
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tiles(_) => "AMX",
            #[cfg(target_arch = "x86_64")]
            Self::Vectors(_) => "AVX-512 BF16",
            Self::Floats => "f32 kernels",
        }
    }
}

/// A precision that is unknown, or an instruction set that this CPU lacks.
#[derive(Clone, Debug)]
pub struct Unsupported(pub(crate) String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        })
    }
}

impl FromStr for Precision {
    type Err = Unsupported;

    fn from_str(name: &str) -> Result<Self, Unsupported> {
        let known =
            [Self::F32, Self::Bf16].into_iter().find(|known| known.to_string().eq_ignore_ascii_case(name));
        known.ok_or_else(|| Unsupported(format!("there is no precision `{name}`; there are f32 and bf16")))
    }
}
