use std::fmt;
use std::str::FromStr;

/// What the factors of matrix products are rounded to. Sums and the stored weights are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// No rounding.
    #[default]
    F32,
    /// Eight significant bits, wherever that is faster: see [`Isa::bf16_instructions`](crate::Isa::bf16_instructions).
    /// A network then also keeps the activations between its products in 16 bits.
    Bf16,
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
