//! Whole runs of many epochs.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::{Epoch, Error, ErrorKind, Model, Plain, Ritual, Samples, Step, Trainer};

/// Watches and steers [`Trainer::fit`]. Each method does nothing by default, and an error from one ends the run.
///
/// `()` is no callback, and a pair calls both of its members. A closure that takes an [`Epoch`] only watches.
pub trait Callback<M: Model, R: Ritual<M> = Plain> {
    /// After each batch. If it breaks, the run ends in the middle of the epoch, and a later call can go on there.
    fn step(&mut self, _step: &Step, _trainer: &mut Trainer<M, R>) -> Result<ControlFlow<()>, Error> {
        Ok(Continue(()))
    }

    /// After each epoch and its validation. If it breaks, the run ends.
    fn epoch(&mut self, _epoch: &Epoch, _trainer: &mut Trainer<M, R>) -> Result<ControlFlow<()>, Error> {
        Ok(Continue(()))
    }

    /// When the run ends with no error.
    fn finish(&mut self, _trainer: &mut Trainer<M, R>) -> Result<(), Error> {
        Ok(())
    }
}

impl<M: Model, R: Ritual<M>> Callback<M, R> for () {}

impl<M: Model, R: Ritual<M>, F: FnMut(&Epoch)> Callback<M, R> for F {
    fn epoch(&mut self, epoch: &Epoch, _: &mut Trainer<M, R>) -> Result<ControlFlow<()>, Error> {
        self(epoch);
        Ok(Continue(()))
    }
}

impl<M: Model, R: Ritual<M>, A: Callback<M, R>, B: Callback<M, R>> Callback<M, R> for (A, B) {
    fn step(&mut self, step: &Step, trainer: &mut Trainer<M, R>) -> Result<ControlFlow<()>, Error> {
        Ok(either(self.0.step(step, trainer)?, self.1.step(step, trainer)?))
    }

    fn epoch(&mut self, epoch: &Epoch, trainer: &mut Trainer<M, R>) -> Result<ControlFlow<()>, Error> {
        Ok(either(self.0.epoch(epoch, trainer)?, self.1.epoch(epoch, trainer)?))
    }

    fn finish(&mut self, trainer: &mut Trainer<M, R>) -> Result<(), Error> {
        self.0.finish(trainer)?;
        self.1.finish(trainer)
    }
}

fn either(first: ControlFlow<()>, second: ControlFlow<()>) -> ControlFlow<()> {
    if first.is_break() { first } else { second }
}

impl<M: Model, R: Ritual<M>> Trainer<M, R> {
    /// Trains until `epochs` are done in all, scoring `validation` after each, or until the callback breaks. Returns
    /// the epochs that this call finished.
    pub fn fit(
        &mut self,
        epochs: usize,
        train: &Samples<'_>,
        validation: Option<&Samples<'_>>,
        callback: &mut impl Callback<M, R>,
    ) -> Result<Vec<Epoch>, Error> {
        let mut history = Vec::new();
        while self.progress().epoch < epochs {
            let index = self.progress().epoch;
            let mut watched = Ok(Continue(()));
            let trained = self.train_with(train, |step, trainer| {
                watched = callback.step(step, trainer);
                watched.as_ref().map_or(Break(()), |&flow| flow)
            });
            if trained.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped) {
                self.stage.ranks.settle(watched).map(drop)?;
                break;
            }
            let train = trained?;
            let epoch =
                Epoch { index, train, validation: validation.map(|data| self.test(data)).transpose()? };
            history.push(epoch);
            let watched = callback.epoch(&epoch, self);
            if self.stage.ranks.any(self.stage.ranks.settle(watched)?.is_break()) {
                break;
            }
        }
        let finished = callback.finish(self);
        self.stage.ranks.settle(finished).map(|()| history)
    }
}
