mod adagrad;
mod adam;
mod group;
mod rms_prop;
mod sgd;
mod stepper;

pub use adagrad::Adagrad;
pub use adam::{Adam, AdamW, Adaptive};
use fatwood_kernels::Buffer;
use fatwood_param_memory::Mirror;
pub use group::Group;
pub use rms_prop::RmsProp;
pub use sgd::Sgd;
pub(crate) use stepper::Stepper;

use crate::device::Rule;
use crate::{Cpu, Error, Pace};

/// A rule that steps one parameter from its gradient. The learning rate comes from a [`Schedule`](crate::Schedule).
///
/// The trainer keeps the rule's arrays and counts its steps, so frozen parameters, [groups](Group) and
/// [checkpoints](crate::Trainer::state) work for a rule of your own too.
///
/// ```
/// use fatwood_trainer::{Error, Optimizer, Pace, Update};
///
/// /// Follows the sign of the gradient's running mean.
/// struct Signum;
///
/// impl Optimizer for Signum {
///     fn arrays(&self, _: Pace) -> Result<&'static [&'static str], Error> {
///         Ok(&["mean"])
///     }
///
///     fn step(&self, update: &mut Update<'_>) {
///         let rate = update.pace.rate as f32;
///         let [weights, gradient, means] = update.rows();
///         for ((weight, gradient), mean) in weights.iter_mut().zip(gradient).zip(means) {
///             *mean += 0.1 * (*gradient - *mean);
///             *weight -= rate * mean.signum();
///         }
///     }
/// }
/// ```
pub trait Optimizer: Send {
    /// Checks the settings before each update, and names the arrays that it needs: each has a number for every
    /// weight, at first zero. A later answer may add names at the end or leave them off.
    fn arrays(&self, pace: Pace) -> Result<&'static [&'static str], Error>;

    /// Steps one parameter.
    fn step(&self, update: &mut Update<'_>);

    /// The same step as data, so that a [device](crate::device) can make it, if it has such a form. The arguments are
    /// those of an [`Update`].
    fn rule(&self, _pace: Pace, _weight_decay: Option<f64>, _step: u64) -> Option<Rule> {
        None
    }
}

/// One parameter's part in an update.
#[derive(Debug)]
pub struct Update<'a> {
    /// What the schedule sets, with the rate scaled for the parameter's [`Group`].
    pub pace: Pace,
    /// The group's weight decay, which replaces the optimizer's.
    pub weight_decay: Option<f64>,
    /// The number of this step, from 1. Updates during which the parameter was frozen do not count.
    pub step: u64,
    /// The parameter's shape.
    pub shape: &'a [usize],
    /// The threads to compute on.
    pub cpu: &'a Cpu,
    weights: &'a mut [f32],
    gradient: &'a mut [f32],
    arrays: &'a mut [Mirror<Buffer>],
    /// Whether the gradient is still to be zeroed. The rules of this crate take that on, and save a pass.
    clear: bool,
}

impl Update<'_> {
    /// The weights, the gradient, and then the [arrays](Optimizer::arrays). Any rows beyond those are empty.
    pub fn rows<const N: usize>(&mut self) -> [&mut [f32]; N] {
        let len = self.weights.len();
        let arrays = self.arrays.iter_mut().map(|array| &mut array.get_mut()[..len]);
        let mut rows = [&mut *self.weights, &mut *self.gradient].into_iter().chain(arrays);
        std::array::from_fn(|_| rows.next().unwrap_or_default())
    }
}
