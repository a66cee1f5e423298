//! The loop itself.

use std::ops::ControlFlow;

use crate::error::{Place, require};
use crate::feed::sealed::Order;
use crate::report::finite;
use crate::{Clip, Error, ErrorKind, Feed, Model, Progress, Ritual, Step, Summary, Trainer, gradient};

/// Batches that have been learnt from, and wait for the rest of their group.
///
/// The gradient holds the sum over them of `batch's weight * batch's gradient / unit`. The unit is a guess at the
/// whole group's weight, so that only a group of unequal batches needs a pass to correct it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    pub weight: f64,
    pub unit: f64,
}

impl<M: Model, R: Ritual<M>> Trainer<M, R> {
    /// Trains to the end of the epoch, and returns the whole epoch's means.
    ///
    /// After a stop, an error or a [restore](Trainer::restore), it goes on at `progress().batch`; an iterator of
    /// [`Batches`](crate::Batches) must then start there. After an error the weights are those of the last good step.
    pub fn train(&mut self, data: impl Feed) -> Result<Summary, Error> {
        self.train_with(data, |_, _| ControlFlow::Continue(()))
    }

    /// [`Trainer::train`], calling `on_step` after each batch with its results and this trainer. It may test, change
    /// the model or take the [state](Trainer::state). If it breaks, this returns an error of kind
    /// [`ErrorKind::Stopped`].
    pub fn train_with(
        &mut self,
        mut data: impl Feed,
        mut on_step: impl FnMut(&Step, &mut Self) -> ControlFlow<()>,
    ) -> Result<Summary, Error> {
        let batches = self.begin(&mut data)?;
        while self.progress().batch < batches {
            let Progress { epoch, batch, .. } = self.progress();
            let at = |error: Error| error.at(Place::Training { epoch, batch });
            let step = self.step(&mut data).map_err(at)?;
            let reached = self.progress();
            if on_step(&step, self).is_break() {
                return Err(at(Error::new(ErrorKind::Stopped, "training was stopped")));
            }
            require(self.progress() == reached, || "a callback that moves the run must also stop it".into())
                .map_err(at)?;
        }
        Ok(self.end_epoch())
    }

    /// Gives up the rest of an epoch that was stopped or failed, and returns the means of its batches so far.
    pub fn end_epoch(&mut self) -> Summary {
        let progress = &mut self.learner.progress;
        (progress.epoch, progress.batch, self.pending) = (progress.epoch + 1, 0, None);
        std::mem::take(&mut self.sums).into_means()
    }

    /// Checks the settings and the data, and returns the epoch's number of batches.
    fn begin(&mut self, data: &mut impl Feed) -> Result<usize, Error> {
        let (accumulate, progress) = (self.learner.accumulate, self.progress());
        require(accumulate > 0, || "the number of batches to accumulate must be at least 1".into())?;
        require(accumulate == 1 || self.clear_gradient, || "accumulation must clear the gradient".into())?;
        self.clip.map_or(Ok(()), Clip::check)?;
        self.learner.regularizers.iter().try_for_each(|regularizer| regularizer.check())?;
        let batches = self.batches(data)?;
        if progress.batch > 0 && progress.batches != batches {
            let Progress { epoch, batch, batches: begun, .. } = progress;
            let fault = format!("the epoch was begun with {begun} batches, but this data has {batches}");
            return Err(Error::data(fault).at(Place::Training { epoch, batch }));
        }
        self.learner.progress.batches = batches;
        data.arrange(&mut self.stage, self.shuffle.then_some((self.learner.seed, progress.epoch)));
        Ok(batches)
    }

    fn batches(&self, data: &impl Feed) -> Result<usize, Error> {
        require(self.stage.batch_size > 0, || "the batch size must be at least 1".into())?;
        match data.batches(self.stage.batch_size) {
            0 => Err(Error::data("the data is empty: it has no batches")),
            batches => Ok(batches),
        }
    }

    fn step(&mut self, data: &mut impl Feed) -> Result<Step, Error> {
        let Self { learner, ritual, stage, .. } = self;
        let (progress, rate, cpu) = (learner.progress, learner.pace().rate, learner.cpu());
        let batch = data.batch(progress.batch, Order::Arranged, stage, &cpu)?;
        let (samples, weight) = (batch.inputs.shape()[0], learner.loss.weight(&batch.targets));
        let penalty = finite("penalty", learner.penalty())?;

        // An error from here on may leave half a batch in the gradient, so the group then starts afresh.
        let left =
            (learner.accumulate - progress.batch % learner.accumulate).min(progress.batches - progress.batch);
        let (earlier, updated) = (self.pending.take(), left == 1);
        if earlier.is_none() && self.clear_gradient {
            learner.clear_gradient();
        }
        let total = earlier.map_or(0.0, |earlier| earlier.weight) + weight;
        let guess =
            if updated { total } else { earlier.map_or(weight * left as f64, |earlier| earlier.unit) };
        let unit = if guess > 0.0 { guess } else { 1.0 };
        if let Some(earlier) = earlier {
            gradient::scale(learner.model.memory_mut(), earlier.unit / unit, &cpu);
        }
        learner.begin_batch(weight / unit);

        let (mut gradient_norm, uses_up) = (None, self.plain && self.clear_gradient);
        let score = if updated && uses_up && self.clip.is_none() && learner.regularizers.is_empty() {
            learner.learn_and_update(&batch)?
        } else {
            let score = ritual.learn(learner, &batch)?.check()?;
            if updated {
                learner.begin_update();
                gradient_norm =
                    self.clip.map(|clip| clip.apply(learner.model.memory_mut(), &cpu)).transpose()?;
                if uses_up { learner.step(true)? } else { ritual.update(learner)? }
            }
            score
        };

        self.pending = (!updated).then_some(Pending { weight: total, unit });
        self.sums.add(samples, score, penalty);
        learner.progress = Progress { batch: progress.batch + 1, step: progress.step + 1, ..progress };
        learner.updates += u64::from(updated);
        let (loss, metric) = (score.loss, score.metric);
        Ok(Step { progress, samples, rate, loss, metric, penalty, updated, gradient_norm })
    }

    /// Scores the model in order and in [`Mode::Eval`](crate::Mode::Eval). No weight, gradient or counter changes.
    pub fn test(&mut self, mut data: impl Feed) -> Result<Summary, Error> {
        let (mut sums, penalty, cpu) = (Summary::default(), self.learner.penalty(), self.learner.cpu());
        for index in 0..self.batches(&data)? {
            let at = |error: Error| error.at(Place::Testing { batch: index });
            let batch = data.batch(index, Order::Given, &mut self.stage, &cpu).map_err(at)?;
            sums.add(batch.inputs.shape()[0], self.learner.evaluate(&batch).map_err(at)?, penalty);
        }
        Ok(sums.into_means())
    }
}
