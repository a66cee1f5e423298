mod noisy;
mod stochastic;

pub use noisy::Noisy;
pub use stochastic::StochasticWeights;

use crate::{Batch, Error, Learner, Model, Score};

/// The two halves of a training step, which a [`Trainer`](crate::Trainer) lets you replace.
///
/// The trainer clears the gradient, and calls `learn` for each batch of a [group](crate::Trainer::accumulate). If the
/// scores are finite, it adds the regularizers' gradient, clips, and calls `update`.
///
/// ```
/// use fatwood_trainer::{Error, Learner, Model, Ritual};
///
/// /// Keeps every weight within a bound.
/// struct Clipped(f32);
///
/// impl<M: Model> Ritual<M> for Clipped {
///     fn update(&mut self, learner: &mut Learner<M>) -> Result<(), Error> {
///         learner.update()?;
///         for (_, weights, _) in learner.model_mut().memory_mut().trainable_mut() {
///             weights.iter_mut().for_each(|weight| *weight = weight.clamp(-self.0, self.0));
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Ritual<M: Model> {
    /// Adds a batch's gradient to the memory's.
    fn learn(&mut self, learner: &mut Learner<M>, batch: &Batch<'_>) -> Result<Score, Error> {
        learner.learn(batch)
    }

    /// Steps the weights.
    fn update(&mut self, learner: &mut Learner<M>) -> Result<(), Error> {
        learner.update()
    }
}

/// The ritual that changes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plain;

impl<M: Model> Ritual<M> for Plain {}
