use ndarray::ArrayView1;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::error::{positive, require};
use crate::{Batch, Error, Learner, Memory, Model, Ritual, Score};

/// Learns with distorted weights, and updates and clips the clean ones (Merolla et al., arXiv 1606.01981).
///
/// For each forward and backward pass, every weight that is not frozen is multiplied by a draw from `U(g, 1/g)`.
#[derive(Clone, Debug)]
pub struct StochasticWeights {
    gamma: f64,
    deviations: Vec<(String, f64)>,
    bound_factor: f64,
    bounds: Vec<(String, f64)>,
    clean: Vec<f32>,
}

impl StochasticWeights {
    /// `g` is 0.5, and each layer's weights are bounded by half the standard deviation that they have in `memory`.
    /// Biases and other parameters of one axis have no bound, nor has a parameter that starts as a constant.
    ///
    /// To resume a run, give it the same first weights, and load the checkpoint afterwards.
    pub fn new(memory: &Memory) -> Self {
        let matrices =
            memory.params().filter(|(_, param)| param.shape().len() > 1 && !param.range().is_empty());
        let deviations = matrices.map(|(name, param)| {
            (name.to_owned(), ArrayView1::from(&memory.weights()[param.range()]).mapv(f64::from).std(0.0))
        });
        let deviations = deviations.filter(|&(_, deviation)| deviation > 0.0).collect();
        Self { gamma: 0.5, deviations, bound_factor: 0.5, bounds: Vec::new(), clean: Vec::new() }
    }

    /// Sets `g`, which is above 0 and at most 1.
    #[must_use]
    pub fn gamma(self, gamma: f64) -> Self {
        Self { gamma, ..self }
    }

    /// Bounds each layer by this multiple of its first deviation, instead of by half.
    #[must_use]
    pub fn bound_factor(self, bound_factor: f64) -> Self {
        Self { bound_factor, ..self }
    }

    /// Keeps the parameter of this name within plus and minus `bound`, which may be infinite.
    #[must_use]
    pub fn bound(mut self, name: impl Into<String>, bound: f64) -> Self {
        let name = name.into();
        self.deviations.retain(|(other, _)| *other != name);
        self.bounds.retain(|(other, _)| *other != name);
        self.bounds.push((name, bound));
        self
    }

    fn all_bounds(&self) -> impl Iterator<Item = (&str, f64)> {
        let given = self.bounds.iter().map(|(name, bound)| (name.as_str(), *bound));
        given.chain(
            self.deviations.iter().map(|(name, deviation)| (name.as_str(), self.bound_factor * deviation)),
        )
    }

    fn check(&self, memory: &Memory) -> Result<(), Error> {
        let gamma = self.gamma;
        require(gamma > 0.0 && gamma <= 1.0, || format!("gamma must be above 0 and at most 1, not {gamma}"))?;
        positive("the factor of the weights' bounds", self.bound_factor)?;
        self.all_bounds().try_for_each(|(name, bound)| {
            require(memory.contains(name), || format!("the model has no parameter `{name}` to bound"))?;
            require(bound > 0.0, || format!("the bound of `{name}` must be above 0, not {bound}"))
        })
    }
}

impl<M: Model> Ritual<M> for StochasticWeights {
    fn learn(&mut self, learner: &mut Learner<M>, batch: &Batch<'_>) -> Result<Score, Error> {
        self.check(learner.model().memory())?;
        let low = self.gamma as f32;
        let width = (self.gamma.recip() - self.gamma) as f32;
        let rng = &mut ChaCha8Rng::seed_from_u64(learner.next_seed());
        let memory = learner.model_mut().memory_mut();
        memory.weights().clone_into(&mut self.clean);
        for (_, weights, _) in memory.trainable_mut() {
            weights.iter_mut().for_each(|weight| *weight *= low + width * rng.random::<f32>());
        }
        let score = learner.learn(batch);
        learner.model_mut().memory_mut().weights_mut().copy_from_slice(&self.clean);
        score
    }

    fn update(&mut self, learner: &mut Learner<M>) -> Result<(), Error> {
        self.check(learner.model().memory())?;
        learner.update()?;
        let memory = learner.model_mut().memory_mut();
        for (name, bound) in self.all_bounds().map(|(name, bound)| (name, bound as f32)) {
            if !memory.is_frozen(name)
                && let Some(mut weights) = memory.get_mut(name)
            {
                weights.mapv_inplace(|weight| weight.clamp(-bound, bound));
            }
        }
        Ok(())
    }
}
