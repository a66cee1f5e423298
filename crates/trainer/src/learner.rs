use std::ops::Range;

use rand::RngExt;

use crate::objective::Objective;
use crate::optimizer::Stepper;
use crate::random::{Purpose, generator};
use crate::{
    Batch, BoxError, Constant, Cpu, Error, ErrorKind, Memory, Mode, Model, NamedArrays, Pace, Progress,
    Regularizer, Schedule, Score, gradient,
};

/// The number of an update's first [draw](Learner::next_seed), far from those of `learn`.
const UPDATE_DRAWS: u64 = 1 << 63;

/// A model with its loss, optimizer and schedule: what a [`Ritual`](crate::Ritual) works with.
pub struct Learner<M> {
    pub(crate) model: M,
    pub(crate) objective: Objective,
    pub(crate) stepper: Stepper,
    pub(crate) schedule: Box<dyn Schedule>,
    pub(crate) regularizers: Vec<Box<dyn Regularizer>>,
    pub(crate) seed: u64,
    /// Batches to an update.
    pub(crate) accumulate: usize,
    pub(crate) progress: Progress,
    pub(crate) updates: u64,
    /// Whether the gradient holds the regularizers' part.
    pub(crate) regularized: bool,
    /// Whether the gradient is known to be zero.
    pub(crate) clean: bool,
    /// What this batch's gradient is multiplied by, as a part of a larger batch.
    pub(crate) share: f32,
    /// Whether the user has been told that the rows cannot stay on the model's device.
    pub(crate) has_warned: bool,
    draw: u64,
    one_thread: Cpu,
}

impl<M: Model> Learner<M> {
    pub(crate) fn new(model: M) -> Self {
        Self {
            model,
            objective: Objective::new(),
            stepper: Stepper::new(),
            schedule: Box::new(Constant(1e-3)),
            regularizers: Vec::new(),
            seed: 0,
            accumulate: 1,
            progress: Progress::default(),
            updates: 0,
            regularized: false,
            clean: false,
            share: 1.0,
            has_warned: false,
            draw: 0,
            one_thread: Cpu::with_threads(1),
        }
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// The model, to change.
    pub fn model_mut(&mut self) -> &mut M {
        self.clean = false;
        &mut self.model
    }

    /// Where the run stood when this batch began.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The updates before this one.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// What the schedule sets for this batch.
    pub fn pace(&self) -> Pace {
        self.pace_at(self.progress, self.updates)
    }

    /// A schedule sees each group of accumulated batches as one batch.
    pub(crate) fn pace_at(&self, Progress { epoch, batch, batches, .. }: Progress, step: u64) -> Pace {
        let group = self.accumulate.max(1);
        self.schedule.pace(Progress { epoch, batch: batch / group, batches: batches.div_ceil(group), step })
    }

    /// A new seed for random numbers. It depends only on the trainer's seed and on this call's place in the run, so
    /// a resumed run draws the same. [Ranks](crate::Ranks) get different seeds in `learn`, and equal ones in `update`.
    pub fn next_seed(&mut self) -> u64 {
        let Progress { epoch, batch, .. } = self.progress;
        self.draw += 1;
        generator(self.seed, Purpose::Batch { epoch, batch, draw: self.draw - 1 }).random()
    }

    /// Runs the model forward and backward, adding to the gradient.
    ///
    /// A score that is not finite is an error, and leaves the gradient as it was.
    pub fn learn(&mut self, batch: &Batch<'_>) -> Result<Score, Error> {
        if self.objective.needs_names(batch) {
            return self.learn_in_parts(batch, |_, _, _| ());
        }
        let score = self.forward(batch)?;
        let gradients = self.objective.gradients();
        let gradient = gradients.first().expect("the forward pass has left one");
        self.model.backward(batch.inputs.view(), gradient.view()).map_err(model_failed)?;
        Ok(score)
    }

    /// What the model answered in the last [`Learner::learn`]: [first](crate::Named::first) its first output, and then
    /// that of each [head](crate::Head) under its name. Before any batch it is empty.
    pub fn predictions(&self) -> NamedArrays<'_> {
        self.objective.outputs()
    }

    /// Lets the optimizer step the weights at the schedule's pace. The gradient stays as it is.
    pub fn update(&mut self) -> Result<(), Error> {
        self.step(false)
    }

    /// Zeroes the gradient of the parameters that are not frozen.
    pub fn clear_gradient(&mut self) {
        if !self.clean {
            let cpu = self.cpu();
            gradient::clear(self.model.memory_mut(), &cpu);
        }
        (self.clean, self.regularized) = (true, false);
    }

    /// Multiplies the gradient by `factor`. 0 clears it, whatever it holds.
    pub(crate) fn keep_gradient(&mut self, factor: f64) {
        if factor == 0.0 {
            self.clear_gradient();
        } else {
            let cpu = self.cpu();
            gradient::scale(self.model.memory_mut(), factor, &cpu);
        }
    }

    /// Each rank learns with draws of its own, and all update with the same.
    pub(crate) fn begin_batch(&mut self, share: f64, rank: usize) {
        (self.share, self.draw) = (share as f32, (rank as u64) << 32);
    }

    /// Adds the regularizers' gradient, unless it is there from an earlier update.
    pub(crate) fn begin_update(&mut self) {
        self.draw = UPDATE_DRAWS;
        if !self.regularized && !self.regularizers.is_empty() {
            self.regularizers
                .iter()
                .for_each(|regularizer| regularizer.add_gradient(self.model.memory_mut()));
            (self.clean, self.regularized) = (false, true);
        }
    }

    /// Scores the batch, and leaves the outputs' gradients for the backward pass.
    fn forward(&mut self, batch: &Batch<'_>) -> Result<Score, Error> {
        let mode = Mode::Train { seed: self.next_seed() };
        let outputs = self.model.forward_named(&batch.all_inputs(), mode).map_err(model_failed)?;
        self.clean = false;
        self.objective.differentiate(&outputs, batch, self.share)
    }

    /// [`Learner::learn`], calling `done` with each part of the rows once its gradient is complete.
    pub(crate) fn learn_in_parts(
        &mut self,
        batch: &Batch<'_>,
        mut done: impl FnMut(&mut Stepper, &mut Memory, Range<usize>),
    ) -> Result<Score, Error> {
        let score = self.forward(batch)?;
        let done = &mut |memory: &mut Memory, part| done(&mut self.stepper, memory, part);
        self.model
            .backward_named(&batch.all_inputs(), &self.objective.gradients(), done)
            .map_err(model_failed)?;
        Ok(score)
    }

    /// Learns, and steps and clears each layer's gradient while it is still in the cache.
    pub(crate) fn learn_and_update(&mut self, batch: &Batch<'_>) -> Result<Score, Error> {
        let pace = self.pace();
        let cpu = self.cpu();
        self.stepper.begin(self.model.memory(), pace)?;
        let score = self.learn_in_parts(batch, |stepper, memory, part| {
            stepper.step_from(part.start, memory, true, &cpu)
        })?;
        self.stepper.step_from(0, self.model.memory_mut(), true, &cpu);
        self.clean = true;
        Ok(score)
    }

    /// Steps the weights, and with `clear` zeroes the gradient in the same pass.
    pub(crate) fn step(&mut self, clear: bool) -> Result<(), Error> {
        let pace = self.pace();
        let cpu = self.cpu();
        let memory = self.model.memory_mut();
        self.stepper.begin(memory, pace)?;
        self.regularizers.iter().for_each(|regularizer| regularizer.shrink(memory, pace));
        self.stepper.step_from(0, memory, clear, &cpu);
        self.clean |= clear;
        Ok(())
    }

    /// Scores a batch in evaluation, by all losses or by that of one head, and says how much it counts.
    pub(crate) fn evaluate(&mut self, batch: &Batch<'_>, head: Option<&str>) -> Result<(f64, Score), Error> {
        let outputs = self.model.forward_named(&batch.all_inputs(), Mode::Eval).map_err(model_failed)?;
        match head.and_then(|name| self.objective.head(name)) {
            Some(head) => Ok((head.loss.weight(&head.targets(batch)?), head.measure(&outputs, batch)?)),
            None => Ok((
                self.objective.first.loss.weight(&batch.targets),
                self.objective.measure(&outputs, batch)?,
            )),
        }
    }

    /// How much a batch counts when batches are joined.
    pub(crate) fn weight(&self, batch: &Batch<'_>) -> f64 {
        self.objective.first.loss.weight(&batch.targets)
    }

    pub(crate) fn has_metric(&self) -> bool {
        self.objective.first.metric.is_some()
    }

    pub(crate) fn penalty(&self) -> f64 {
        self.regularizers.iter().fold(0.0, |sum, regularizer| sum + regularizer.penalty(self.model.memory()))
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.model.cpu().unwrap_or(&self.one_thread).clone()
    }
}

pub(crate) fn model_failed(cause: BoxError) -> Error {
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
