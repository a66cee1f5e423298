use fatwood_kernels::Buffer;
use ndarray::ArrayViewMut;
use rand::RngExt;

use crate::error::not_negative;
use crate::random::{Purpose, generator};
use crate::{
    Adam, Batch, Constant, Cpu, CrossEntropy, Error, ErrorKind, Loss, Metric, Mode, Model, Optimizer, Pace,
    Progress, Regularizer, Schedule, Score,
};

/// The two halves of a training step, which a [`Trainer`](crate::Trainer) lets you replace.
///
/// For each batch the trainer clears the gradient, calls `learn`, checks that the score is finite, and calls
/// `update`.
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
///         let weights = learner.model_mut().memory_mut().weights_mut();
///         weights.iter_mut().for_each(|weight| *weight = weight.clamp(-self.0, self.0));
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

/// A model with its loss, optimizer and schedule: what a [`Ritual`] works with.
pub struct Learner<M> {
    pub(crate) model: M,
    pub(crate) loss: Box<dyn Loss>,
    pub(crate) metric: Option<Box<dyn Metric>>,
    pub(crate) optimizer: Box<dyn Optimizer>,
    pub(crate) schedule: Box<dyn Schedule>,
    pub(crate) regularizers: Vec<Box<dyn Regularizer>>,
    pub(crate) seed: u64,
    pub(crate) progress: Progress,
    /// Forward passes made for this batch.
    pub(crate) passes: usize,
    /// Whether the gradient holds the regularizers' part.
    regularized: bool,
    output_gradient: Buffer,
    one_thread: Cpu,
}

impl<M: Model> Learner<M> {
    pub(crate) fn new(model: M) -> Self {
        Self {
            model,
            loss: Box::new(CrossEntropy::new()),
            metric: None,
            optimizer: Box::new(Adam::new()),
            schedule: Box::new(Constant(1e-3)),
            regularizers: Vec::new(),
            seed: 0,
            progress: Progress::default(),
            passes: 0,
            regularized: false,
            output_gradient: Buffer::default(),
            one_thread: Cpu::with_threads(1),
        }
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// The model, to change.
    pub fn model_mut(&mut self) -> &mut M {
        &mut self.model
    }

    /// Where the run stood when this batch began.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// What the schedule sets for this batch.
    pub fn pace(&self) -> Pace {
        self.schedule.pace(self.progress)
    }

    /// Runs the model forward and backward, adding to the gradient. The regularizers add theirs too, but only once
    /// until the gradient is cleared.
    ///
    /// A score that is not finite is an error, and leaves the gradient as it was.
    pub fn learn(&mut self, batch: &Batch<'_>) -> Result<Score, Error> {
        // The model's owner may have zeroed the gradient directly.
        self.regularized = self.regularized && self.model.memory().gradient().iter().any(|&g| g != 0.0);
        let Progress { epoch, batch: index, .. } = self.progress;
        let seed = generator(self.seed, Purpose::Pass { epoch, batch: index, pass: self.passes }).random();
        self.passes += 1;

        let outputs = self.model.forward(batch.inputs.view(), Mode::Train { seed }).map_err(model_failed)?;
        let gradient = self.output_gradient.first(outputs.len());
        let mut gradient =
            ArrayViewMut::from_shape(outputs.raw_dim(), gradient).expect("it has the outputs' size");
        let loss = self.loss.differentiate(outputs.view(), &batch.targets, gradient.view_mut())?;
        let metric =
            self.metric.as_ref().map_or(Ok(loss), |metric| metric.measure(outputs, &batch.targets))?;
        let score = Score { loss, metric }.check()?;
        self.model.backward(batch.inputs.view(), gradient.view()).map_err(model_failed)?;

        if !self.regularized && !self.regularizers.is_empty() {
            self.regularizers
                .iter()
                .for_each(|regularizer| regularizer.add_gradient(self.model.memory_mut()));
            self.regularized = true;
        }
        Ok(score)
    }

    /// Lets the optimizer step the weights at the schedule's pace. The gradient stays as it is.
    pub fn update(&mut self) -> Result<(), Error> {
        let (pace, cpu) = (self.pace(), self.cpu());
        not_negative("the learning rate", pace.rate)?;
        self.optimizer.step(self.model.memory_mut(), pace, &cpu)
    }

    /// Zeroes the gradient.
    pub fn clear_gradient(&mut self) {
        fatwood_kernels::fill(&self.cpu(), self.model.memory_mut().gradient_mut(), 0.0);
        self.regularized = false;
    }

    pub(crate) fn evaluate(&mut self, batch: &Batch<'_>) -> Result<Score, Error> {
        let outputs = self.model.forward(batch.inputs.view(), Mode::Eval).map_err(model_failed)?;
        let loss = self.loss.measure(outputs.view(), &batch.targets)?;
        let metric =
            self.metric.as_ref().map_or(Ok(loss), |metric| metric.measure(outputs, &batch.targets))?;
        Score { loss, metric }.check()
    }

    pub(crate) fn penalty(&self) -> f64 {
        self.regularizers.iter().fold(0.0, |sum, regularizer| sum + regularizer.penalty(self.model.memory()))
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.model.cpu().unwrap_or(&self.one_thread).clone()
    }
}

fn model_failed(cause: crate::BoxError) -> Error {
    Error::new(ErrorKind::Model, cause)
}

impl<M: std::fmt::Debug> std::fmt::Debug for Learner<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Learner")
            .field("model", &self.model)
            .field("progress", &self.progress)
            .finish_non_exhaustive()
    }
}
