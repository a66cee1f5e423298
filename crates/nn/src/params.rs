//! What a network learns or measures, and the values that it starts from.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

/// How a layer's first weights are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Init {
    /// PyTorch's default: uniform within `±1 / sqrt(fan_in)`.
    #[default]
    Uniform,
    /// Normal with deviation `sqrt(2 / fan_out)`, as in torchvision's ResNets.
    KaimingFanOut,
}

/// The first values of a [parameter](crate::Scope::param).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Fill {
    /// All are this number.
    Constant(f32),
    /// Uniform around zero.
    Uniform {
        /// The largest size.
        bound: f32,
    },
    /// Normal around zero.
    Normal {
        /// The standard deviation.
        deviation: f32,
    },
}

impl Fill {
    pub(crate) fn new(init: Init, fan_in: usize, fan_out: usize) -> Self {
        match init {
            Init::Uniform => Self::Uniform { bound: (fan_in as f32).sqrt().recip() },
            Init::KaimingFanOut => Self::Normal { deviation: (2.0 / fan_out as f32).sqrt() },
        }
    }

    pub(crate) fn apply(self, values: &mut [f32], rng: &mut ChaCha8Rng) {
        match self {
            Self::Constant(value) => values.fill(value),
            Self::Uniform { bound } => values.fill_with(|| bound * (2.0 * rng.random::<f32>() - 1.0)),
            Self::Normal { deviation } => {
                values.fill_with(|| deviation * rng.sample::<f32, _>(StandardNormal))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ParamSpec {
    pub name: String,
    pub shape: Vec<usize>,
    pub fill: Fill,
}

/// A batch normalization, which has running statistics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NormSpec {
    /// The layer's name.
    pub name: String,
    pub channels: usize,
}

impl NormSpec {
    pub(crate) const MEAN: &str = "running_mean";
    pub(crate) const VARIANCE: &str = "running_var";
}

/// The tensors that some layers need, in the order that they ask for them.
///
/// That order is a file format: it is the weight row's, whose checksum a run with a frozen backbone stores, and first
/// weights are drawn in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub params: Vec<ParamSpec>,
    pub norms: Vec<NormSpec>,
}

impl Declarations {
    /// Each parameter with its place in the rows.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = (&ParamSpec, Range<usize>)> {
        self.params.iter().scan(0_usize, |end, spec| {
            let start = *end;
            *end = start.saturating_add(spec.shape.iter().product());
            Some((spec, start..*end))
        })
    }
}

/// Joins two parts of a key with a dot; either may be empty.
pub(crate) fn join(prefix: &str, name: &str) -> String {
    if prefix.is_empty() || name.is_empty() { format!("{prefix}{name}") } else { format!("{prefix}.{name}") }
}

/// Whether `key` is `layer` or lies under it.
pub(crate) fn is_within(key: &str, layer: &str) -> bool {
    key.strip_prefix(layer).is_some_and(|end| end.is_empty() || end.starts_with('.'))
}
