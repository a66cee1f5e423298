pub(crate) mod step;

use self::step::Pending;
use crate::feed::sealed::Stage;
use crate::ranks::Exchange;
use crate::relay::Relay;
use crate::{
    Clip, Group, Head, Learner, Loss, Metric, Model, NamedArrays, Optimizer, Plain, Progress, Ranks,
    Regularizer, Ritual, Schedule, Summary,
};

/// The training loop.
///
/// It starts with [`CrossEntropy`](crate::CrossEntropy), [`Adam`](crate::Adam) at a constant rate of 0.001,
/// shuffled batches of 128 and seed 0. A setting that is out of range is an error at the first step.
#[derive(Debug)]
pub struct Trainer<M, R = Plain> {
    pub(crate) learner: Learner<M>,
    pub(crate) ritual: R,
    /// Whether no ritual was given, so that nothing can tell when `learn` ends and `update` begins.
    pub(crate) plain: bool,
    pub(crate) shuffle: bool,
    pub(crate) clear_gradient: bool,
    pub(crate) clip: Option<Clip>,
    pub(crate) stage: Stage,
    pub(crate) relay: Relay,
    /// This epoch's sums so far.
    pub(crate) sums: Summary,
    pub(crate) pending: Option<Pending>,
    pub(crate) exchange: Exchange,
}

impl<M: Model> Trainer<M> {
    /// A trainer for `model`.
    pub fn new(model: M) -> Self {
        Self {
            learner: Learner::new(model),
            ritual: Plain,
            plain: true,
            shuffle: true,
            clear_gradient: true,
            clip: None,
            stage: Stage::default(),
            relay: Relay::default(),
            sums: Summary::default(),
            pending: None,
            exchange: Exchange::default(),
        }
        .batch_size(128)
    }
}

impl<M: Model, R: Ritual<M>> Trainer<M, R> {
    /// Minimises this loss.
    #[must_use]
    pub fn loss(mut self, loss: impl Loss + 'static) -> Self {
        self.learner.objective.first.loss = Box::new(loss);
        self
    }

    /// Measures this beside the loss.
    #[must_use]
    pub fn metric(mut self, metric: impl Metric + 'static) -> Self {
        self.learner.objective.first.metric = Some(Box::new(metric));
        self
    }

    /// Adds the loss of one more output. [`Trainer::loss`] and [`Trainer::metric`] are those of the model's first.
    ///
    /// Each loss that is reported is then the weighted sum. Where batches are joined, the first output's loss says how
    /// much each [counts](Loss::weight).
    #[must_use]
    pub fn head(mut self, head: Head) -> Self {
        self.learner.objective.heads.push(head);
        self
    }

    /// Steps the weights with this optimizer.
    #[must_use]
    pub fn optimizer(mut self, optimizer: impl Optimizer + 'static) -> Self {
        self.learner.stepper.optimizer = Box::new(optimizer);
        self.learner.stepper.reset();
        self
    }

    /// Adds a group of parameters with a rate or a weight decay of their own.
    #[must_use]
    pub fn group(mut self, group: Group) -> Self {
        self.learner.stepper.groups.push(group);
        self
    }

    /// Limits the gradient before each update. A gradient that is not finite is then an error.
    #[must_use]
    pub fn clip(self, clip: impl Into<Option<Clip>>) -> Self {
        Self { clip: clip.into(), ..self }
    }

    /// Updates once for so many batches, as if they were one: each sample counts the same, and the schedule sees one
    /// batch. An epoch's last group may be short.
    #[must_use]
    pub fn accumulate(mut self, batches: usize) -> Self {
        self.learner.accumulate = batches;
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

    /// Whether training leaves out a short last batch of [`Samples`](crate::Samples), as batch normalization may need.
    /// A test scores every sample.
    #[must_use]
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.stage.drop_last = drop_last;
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

    /// With `false`, gradients add up from batch to batch until a ritual [clears](Learner::clear_gradient) them, or
    /// [`Trainer::zero_gradient`] does. Every batch still updates.
    #[must_use]
    pub fn clear_gradient(self, clear_gradient: bool) -> Self {
        Self { clear_gradient, ..self }
    }

    /// Shares each batch among these ranks, all of which must make the same calls on their trainers.
    ///
    /// The batch size is that of all ranks together, and scores are those of whole batches. Each call that trains or
    /// tests starts from the first rank's weights. An error or a stop on one rank is returned on all.
    #[must_use]
    pub fn ranks(mut self, ranks: &Ranks) -> Self {
        self.stage.ranks = ranks.clone();
        self
    }

    /// Learns and updates through this ritual.
    pub fn ritual<Other: Ritual<M>>(self, ritual: Other) -> Trainer<M, Other> {
        let Self { learner, shuffle, clear_gradient, clip, stage, relay, sums, pending, exchange, .. } = self;
        Trainer {
            learner,
            ritual,
            plain: false,
            shuffle,
            clear_gradient,
            clip,
            stage,
            relay,
            sums,
            pending,
            exchange,
        }
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.learner.model
    }

    /// The model, to change.
    pub fn model_mut(&mut self) -> &mut M {
        self.learner.model_mut()
    }

    /// What the model answered for the last training batch, as [`Learner::predictions`].
    pub fn predictions(&self) -> NamedArrays<'_> {
        self.learner.predictions()
    }

    /// Gives the model back.
    pub fn into_model(self) -> M {
        self.learner.model
    }

    /// Where the run stands.
    pub fn progress(&self) -> Progress {
        self.learner.progress
    }

    /// How often the weights have been updated.
    pub fn updates(&self) -> u64 {
        self.learner.updates
    }

    /// Binds another model, zeroes the counters and returns the earlier model. The optimizer keeps its state only
    /// if both have parameters of the same shapes.
    pub fn prepare(&mut self, model: M) -> M {
        let old = self.learner.model.memory().params();
        let new = model.memory().params();
        if !old.map(|(_, param)| param.shape()).eq(new.map(|(_, param)| param.shape())) {
            self.learner.stepper.reset();
        }
        self.rewind();
        std::mem::replace(self.learner.model_mut(), model)
    }

    /// Zeroes the counters, which restarts the schedule, and clears the optimizer and the gradient. The weights
    /// stay.
    pub fn reset(&mut self) {
        self.rewind();
        self.learner.stepper.reset();
        self.zero_gradient();
    }

    /// Stands as after so many whole `epochs` of `steps` batches in all, so that the schedule and the order of the
    /// samples go on from there. This is for weights whose [state](Trainer::state) was not kept.
    pub fn skip_to(&mut self, epochs: usize, steps: u64) {
        self.reset();
        self.learner.progress.epoch = epochs;
        self.learner.progress.step = steps;
    }

    /// Zeroes the gradient, and so forgets any batches that wait for their update.
    pub fn zero_gradient(&mut self) {
        self.learner.clear_gradient();
        self.pending = None;
    }

    fn rewind(&mut self) {
        (self.learner.progress, self.learner.updates, self.learner.regularized) = Default::default();
        (self.sums, self.pending) = Default::default();
    }
}
