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

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fill {
    Constant(f32),
    Uniform { bound: f32 },
    Normal { deviation: f32 },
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

/// A parameter that a plan needs.
#[derive(Clone, Debug)]
pub(crate) struct ParamSpec {
    pub name: String,
    pub shape: Vec<usize>,
    pub fill: Fill,
    /// Where it lies in the memory's rows.
    pub range: Range<usize>,
    /// Whether it gets no gradient, as none does in evaluation.
    pub frozen: bool,
}

/// A batch normalization's running statistics. They lie outside the memory, where no optimizer reaches them.
#[derive(Clone, Debug)]
pub(crate) struct Running {
    /// The layer's name.
    pub name: String,
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
    pub batches: i64,
}

impl Running {
    pub(crate) fn new(name: &str, channels: usize) -> Self {
        Self { name: name.into(), mean: vec![0.0; channels], variance: vec![1.0; channels], batches: 0 }
    }

    /// Takes in the mean and population variance of a batch with `rows` values a channel. A batch that is not
    /// finite ends training, and must leave the model whole, so it is ignored.
    pub(crate) fn update(&mut self, [mean, variance]: [&[f32]; 2], rows: usize, momentum: f32) {
        if mean.iter().chain(variance).all(|value| value.is_finite()) {
            let unbias = rows as f32 / (rows - 1) as f32;
            self.mean.iter_mut().zip(mean).for_each(|(old, new)| *old += momentum * (new - *old));
            self.variance
                .iter_mut()
                .zip(variance)
                .for_each(|(old, new)| *old += momentum * (new * unbias - *old));
            self.batches = self.batches.saturating_add(1);
        }
    }
}
