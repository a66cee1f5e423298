//! The loop itself.

use std::ops::ControlFlow;

use crate::error::{Place, require};
use crate::feed::sealed::Order;
use crate::report::Tally;
use crate::{Clip, Error, ErrorKind, Feed, Model, Progress, Ritual, Score, Step, Summary, Trainer};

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
            let stop = on_step(&step, self).is_break();
            if self.stage.ranks.any(stop) {
                return Err(at(Error::new(ErrorKind::Stopped, "training was stopped")));
            }
            require(self.progress() == reached, || "a callback that moves the run must also stop it".into())
                .map_err(at)?;
        }
        self.share_buffers();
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
        let accumulate = self.learner.accumulate;
        let progress = self.progress();
        require(accumulate > 0, || "the number of batches to accumulate must be at least 1".into())?;
        require(accumulate == 1 || self.clear_gradient, || "accumulation must clear the gradient".into())?;
        self.clip.map_or(Ok(()), Clip::check)?;
        self.learner.schedule.check()?;
        self.learner.regularizers.iter().try_for_each(|regularizer| regularizer.check())?;
        let batches = self.batches(data, self.stage.drop_last)?;
        let memory = self.learner.model.memory_mut();
        memory.reserve_gradient().map_err(|error| Error::new(ErrorKind::TooLarge, error))?;
        if progress.batch > 0 && progress.batches != batches {
            let Progress { epoch, batch, batches: begun, .. } = progress;
            let fault = format!("the epoch was begun with {begun} batches, but this data has {batches}");
            return Err(Error::data(fault).at(Place::Training { epoch, batch }));
        }
        self.learner.progress.batches = batches;
        self.synchronize(batches, data.samples())?;
        self.relay.forget();
        data.arrange(&mut self.stage, self.shuffle.then_some((self.learner.seed, progress.epoch)));
        Ok(batches)
    }

    fn batches(&self, data: &impl Feed, drop_last: bool) -> Result<usize, Error> {
        let size = self.stage.batch_size;
        require(size > 0, || "the batch size must be at least 1".into())?;
        match (data.batches(size, drop_last), data.samples()) {
            (0, Some(samples)) => {
                Err(Error::data(format!("{samples} samples leave no whole batch of {size}")))
            }
            (0, None) => Err(Error::data("the data is empty: it has no batches")),
            (batches, _) => Ok(batches),
        }
    }

    /// Scores the model in order and in [`Mode::Eval`](crate::Mode::Eval). No weight, gradient or counter changes.
    pub fn test(&mut self, data: impl Feed) -> Result<Summary, Error> {
        self.score(data, None, |_| ())
    }

    /// [`Trainer::test`], calling `on_batch` with each batch's own means. With several [ranks](Trainer::ranks), those
    /// are of this rank's share.
    pub fn test_with(&mut self, data: impl Feed, on_batch: impl FnMut(&Summary)) -> Result<Summary, Error> {
        self.score(data, None, on_batch)
    }

    /// [`Trainer::test`] for one [head](Trainer::head): its own loss, with no weight, and its own metric.
    pub fn test_head(&mut self, name: &str, data: impl Feed) -> Result<Summary, Error> {
        require(self.learner.objective.head(name).is_some(), || format!("the trainer has no head `{name}`"))?;
        self.score(data, Some(name), |_| ())
    }

    fn score(
        &mut self,
        mut data: impl Feed,
        head: Option<&str>,
        mut on_batch: impl FnMut(&Summary),
    ) -> Result<Summary, Error> {
        let batches = self.batches(&data, false)?;
        self.synchronize(batches, data.samples())?;
        let Self { learner, stage, .. } = self;
        let cpu = learner.cpu();
        let penalty = learner.penalty();
        let mut tally = Tally::default();
        let mut score = |index| {
            let batch = data.batch(index, Order::Given, stage, &cpu)?;
            if let samples @ 1.. = batch.inputs.shape()[0] {
                let (weight, score) = learner.evaluate(&batch, head)?;
                tally.add(samples, weight, score);
                on_batch(&Summary { samples, loss: score.loss, metric: score.metric, penalty });
            }
            Ok(())
        };
        let scored = (0..batches)
            .try_for_each(|batch| score(batch).map_err(|error: Error| error.at(Place::Testing { batch })));
        let tally = stage.ranks.join(scored.map(|()| tally), &mut 0.0)?;
        let scored = head.and_then(|name| learner.objective.head(name)).unwrap_or(&learner.objective.first);
        let Score { loss, metric } = tally.score(scored.metric.is_some())?;
        Ok(Summary { samples: tally.samples as usize, loss, metric, penalty })
    }
}
