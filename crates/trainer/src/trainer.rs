use std::ops::ControlFlow;

use crate::error::{Place, require};
use crate::feed::sealed::Stage;
use crate::report::finite;
use crate::{
    Error, ErrorKind, Feed, Learner, Loss, Metric, Model, Optimizer, Plain, Progress, Regularizer, Ritual,
    Schedule, Step, Summary,
};

/// The training loop.
///
/// It starts with [`CrossEntropy`](crate::CrossEntropy), [`Adam`](crate::Adam) at a constant rate of 0.001,
/// shuffled batches of 128 and seed 0. A setting that is out of range is an error at the first step.
#[derive(Debug)]
pub struct Trainer<M, R = Plain> {
    learner: Learner<M>,
    ritual: R,
    shuffle: bool,
    clear_gradient: bool,
    stage: Stage,
}

impl<M: Model> Trainer<M> {
    /// A trainer for `model`.
    pub fn new(model: M) -> Self {
        let learner = Learner::new(model);
        Self { learner, ritual: Plain, shuffle: true, clear_gradient: true, stage: Stage::default() }
            .batch_size(128)
    }
}

impl<M: Model, R: Ritual<M>> Trainer<M, R> {
    /// Minimises this loss.
    #[must_use]
    pub fn loss(mut self, loss: impl Loss + 'static) -> Self {
        self.learner.loss = Box::new(loss);
        self
    }

    /// Measures this beside the loss.
    #[must_use]
    pub fn metric(mut self, metric: impl Metric + 'static) -> Self {
        self.learner.metric = Some(Box::new(metric));
        self
    }

    /// Steps the weights with this optimizer.
    #[must_use]
    pub fn optimizer(mut self, optimizer: impl Optimizer + 'static) -> Self {
        self.learner.optimizer = Box::new(optimizer);
        self
    }

    /// Takes the learning rate from this schedule.
    #[must_use]
    pub fn schedule(mut self, schedule: impl Schedule + 'static) -> Self {
        self.learner.schedule = Box::new(schedule);
        self
    }

    /// Adds a regularizer to any earlier ones.
    #[must_use]
    pub fn regularizer(mut self, regularizer: impl Regularizer + 'static) -> Self {
        self.learner.regularizers.push(Box::new(regularizer));
        self
    }

    /// Cuts [`Samples`](crate::Samples) into batches of this size; the last may be short.
    #[must_use]
    pub fn batch_size(mut self, batch_size: usize) -> Self {
        self.stage.batch_size = batch_size;
        self
    }

    /// Whether to train on [`Samples`](crate::Samples) in a new random order each epoch.
    #[must_use]
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Seeds the order of samples and the model's own randomness.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.learner.seed = seed;
        self
    }

    /// With `false`, gradients add up from batch to batch until you [clear](Learner::clear_gradient) them.
    #[must_use]
    pub fn clear_gradient(self, clear_gradient: bool) -> Self {
        Self { clear_gradient, ..self }
    }

    /// Learns and updates through this ritual.
    pub fn ritual<Other: Ritual<M>>(self, ritual: Other) -> Trainer<M, Other> {
        let Self { learner, shuffle, clear_gradient, stage, .. } = self;
        Trainer { learner, ritual, shuffle, clear_gradient, stage }
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.learner.model
    }

    /// The model, to change.
    pub fn model_mut(&mut self) -> &mut M {
        &mut self.learner.model
    }

    /// Gives the model back.
    pub fn into_model(self) -> M {
        self.learner.model
    }

    /// Where the run stands.
    pub fn progress(&self) -> Progress {
        self.learner.progress
    }

    /// Binds another model, zeroes the counters and returns the earlier model. The optimizer keeps its state only
    /// if both have parameters of the same shapes.
    pub fn prepare(&mut self, model: M) -> M {
        let (old, new) = (self.learner.model.memory().params(), model.memory().params());
        if !old.map(|(_, param)| param.shape()).eq(new.map(|(_, param)| param.shape())) {
            self.learner.optimizer.reset();
        }
        self.learner.progress = Progress::default();
        std::mem::replace(&mut self.learner.model, model)
    }

    /// Zeroes the counters, which restarts the schedule, and clears the optimizer and the gradient. The weights
    /// stay.
    pub fn reset(&mut self) {
        self.learner.progress = Progress::default();
        self.learner.optimizer.reset();
        self.learner.clear_gradient();
    }

    /// Trains for one epoch.
    ///
    /// After an error the weights are those of the last good step, and the next call starts that epoch again.
    pub fn train(&mut self, data: impl Feed) -> Result<Summary, Error> {
        self.train_with(data, |_| ControlFlow::Continue(()))
    }

    /// [`Trainer::train`], showing each batch's results to `on_step`. If that breaks, the epoch ends with an error
    /// of kind [`ErrorKind::Stopped`].
    pub fn train_with(
        &mut self,
        mut data: impl Feed,
        mut on_step: impl FnMut(&Step) -> ControlFlow<()>,
    ) -> Result<Summary, Error> {
        let epoch = self.learner.progress.epoch;
        let batches = self.begin(&mut data, self.shuffle)?;
        let mut sums = Summary::default();
        for batch in 0..batches {
            self.learner.progress = Progress { batch, batches, ..self.learner.progress };
            let place = Place::Training { epoch, batch };
            let step = self.step(&mut data, &mut sums).map_err(|error| error.at(place))?;
            self.learner.progress.step += 1;
            self.learner.progress.batch += 1;
            if on_step(&step).is_break() {
                return Err(Error::new(ErrorKind::Stopped, "training was stopped").at(place));
            }
        }
        self.learner.progress = Progress { epoch: epoch + 1, batch: 0, ..self.learner.progress };
        Ok(sums.into_means())
    }

    fn step(&mut self, data: &mut impl Feed, sums: &mut Summary) -> Result<Step, Error> {
        let Self { learner, ritual, stage, .. } = self;
        let (progress, rate) = (learner.progress, learner.pace().rate);
        let batch = data.batch(progress.batch, stage, &learner.cpu())?;
        if self.clear_gradient {
            learner.clear_gradient();
        }
        learner.passes = 0;
        let score = ritual.learn(learner, &batch)?.check()?;
        let penalty = finite("penalty", learner.penalty())?;
        ritual.update(learner)?;
        let samples = batch.inputs.shape()[0];
        sums.add(samples, score, penalty);
        Ok(Step { progress, samples, rate, loss: score.loss, metric: score.metric, penalty })
    }

    /// Scores the model in order and in [`Mode::Eval`](crate::Mode::Eval). No weight, gradient or counter changes.
    pub fn test(&mut self, mut data: impl Feed) -> Result<Summary, Error> {
        let (mut sums, penalty, cpu) = (Summary::default(), self.learner.penalty(), self.learner.cpu());
        for index in 0..self.begin(&mut data, false)? {
            let at = |error: Error| error.at(Place::Testing { batch: index });
            let batch = data.batch(index, &mut self.stage, &cpu).map_err(at)?;
            sums.add(batch.inputs.shape()[0], self.learner.evaluate(&batch).map_err(at)?, penalty);
        }
        Ok(sums.into_means())
    }

    fn begin(&mut self, data: &mut impl Feed, shuffle: bool) -> Result<usize, Error> {
        require(self.stage.batch_size > 0, || "the batch size must be at least 1".into())?;
        self.stage.shuffle = shuffle.then_some((self.learner.seed, self.learner.progress.epoch));
        match data.begin(&mut self.stage) {
            0 => Err(Error::data("the data is empty: it has no batches")),
            batches => Ok(batches),
        }
    }
}
