use ndarray::{ArrayView, ArrayViewD};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::error::not_negative;
use crate::{Batch, Error, Learner, Model, Ritual, Score, Targets};

/// Adds Gaussian noise to inputs, targets or the gradient while training. The scores are those on the noisy data.
#[derive(Clone, Debug)]
pub struct Noisy {
    inputs: f64,
    targets: f64,
    gradient: f64,
    gradient_decay: f64,
    noisy_inputs: Vec<f32>,
    noisy_targets: Vec<f32>,
}

impl Noisy {
    /// No noise yet.
    pub fn new() -> Self {
        let (inputs, targets, gradient, noisy_inputs, noisy_targets) = Default::default();
        Self { inputs, targets, gradient, gradient_decay: 0.55, noisy_inputs, noisy_targets }
    }

    /// Noise of this standard deviation on the inputs.
    #[must_use]
    pub fn inputs(self, deviation: f64) -> Self {
        Self { inputs: deviation, ..self }
    }

    /// Noise of this standard deviation on the targets, which must be [values](Targets::Values).
    #[must_use]
    pub fn targets(self, deviation: f64) -> Self {
        Self { targets: deviation, ..self }
    }

    /// Noise on the gradient, after any clipping. Its *variance* is `eta / (1 + t)^0.55` after `t` updates
    /// (Neelakantan et al., arXiv 1511.06807).
    #[must_use]
    pub fn gradient(self, eta: f64) -> Self {
        Self { gradient: eta, ..self }
    }

    /// Replaces the exponent 0.55; with 0 the gradient's noise never fades.
    #[must_use]
    pub fn gradient_decay(self, gamma: f64) -> Self {
        Self { gradient_decay: gamma, ..self }
    }
}

impl Default for Noisy {
    fn default() -> Self {
        Self::new()
    }
}

fn add_noise(values: &mut [f32], deviation: f64, rng: &mut ChaCha8Rng) {
    values.iter_mut().for_each(|value| *value += deviation as f32 * rng.sample::<f32, _>(StandardNormal));
}

fn noisy_copy<'a>(
    clean: ArrayViewD<f32>,
    to: &'a mut Vec<f32>,
    deviation: f64,
    seed: u64,
) -> ArrayViewD<'a, f32> {
    to.clear();
    to.extend(&clean);
    add_noise(to, deviation, &mut ChaCha8Rng::seed_from_u64(seed));
    ArrayView::from_shape(clean.raw_dim(), to).expect("the copy has the shape's size")
}

impl<M: Model> Ritual<M> for Noisy {
    fn learn(&mut self, learner: &mut Learner<M>, batch: &Batch<'_>) -> Result<Score, Error> {
        let settings = [self.inputs, self.targets, self.gradient, self.gradient_decay];
        settings.into_iter().try_for_each(|setting| not_negative("each setting of noise", setting))?;
        let mut noisy = batch.view();
        if self.inputs > 0.0 {
            noisy.inputs =
                noisy_copy(batch.inputs.view(), &mut self.noisy_inputs, self.inputs, learner.next_seed());
        }
        if self.targets > 0.0 {
            let Targets::Values(values) = &batch.targets else {
                return Err(Error::data("noise on targets needs values (f32), not classes"));
            };
            noisy.targets =
                noisy_copy(values.view(), &mut self.noisy_targets, self.targets, learner.next_seed()).into();
        }
        learner.learn(&noisy)
    }

    fn update(&mut self, learner: &mut Learner<M>) -> Result<(), Error> {
        if self.gradient > 0.0 {
            let variance = self.gradient / (1.0 + learner.updates() as f64).powf(self.gradient_decay);
            let rng = &mut ChaCha8Rng::seed_from_u64(learner.next_seed());
            for (_, _, gradient) in learner.model_mut().memory_mut().trainable_mut() {
                add_noise(gradient, variance.sqrt(), rng);
            }
        }
        learner.update()
    }
}
