//! The loop over epochs: train, validate, keep the best, checkpoint, and stop in time.

use std::ops::ControlFlow;

use fatwood_nn::Network;
use fatwood_trainer::{Ema, Step};

use crate::error::{Error, ErrorKind};
use crate::event::Watcher;
use crate::feed::Feed;
use crate::journal::Journal;
use crate::metrics::Line;
use crate::settings::Loop;
use crate::{Epoch, Evaluation, Event, Score, Task, doubts};

/// A run that is ready to train.
pub(crate) struct Epochs<'a> {
    /// Holds the layers that learn.
    pub trainer: Loop<'a>,
    /// The frozen layers before them.
    pub backbone: Option<&'a mut Network>,
    pub train: &'a Feed,
    pub validation: Option<&'a Feed>,
}

impl Epochs<'_> {
    /// Trains to the end. Returns the best epoch's validation, unless that was before a resume.
    pub(crate) fn run(
        mut self,
        journal: &mut Journal,
        watcher: &mut Watcher,
    ) -> Result<Option<Evaluation>, Error> {
        let mut best = None;
        while !journal.is_over() {
            let train = self.train(journal, watcher)?;
            let number = journal.history.epochs.len() + 1;
            let settings = &journal.record.settings;
            check_finite(self.trainer.model(), number)?;

            let due = number.is_multiple_of(settings.validate_every) || Some(number) == journal.last_epoch();
            // Each rank has averaged running statistics of its own.
            journal.average.iter_mut().for_each(|average| settings.ranks.share_model(average));
            let backbone = self.backbone.as_deref_mut();
            let head = journal.average.as_mut().unwrap_or(self.trainer.model_mut());
            let scored = self
                .validation
                .filter(|_| due)
                .map(|feed| feed.score(backbone, head, Task::Validation, watcher));
            let scored = scored.transpose()?;
            let keep_by = settings.keep_by.unwrap_or(self.train.task.usual_measure());
            let epoch =
                Epoch { number, train, validation: scored.as_ref().map(|scored| scored.score), keep_by };
            let improved = epoch.beats(journal.history.best());
            journal.log(Line::epoch(&epoch))?;
            if improved {
                best = scored;
            }

            // The last epoch's weights are in hand when the run is saved.
            let told = watcher.tell(Event::Epoch(&epoch));
            let over = journal.is_over();
            if improved && (!over || told.is_err()) {
                journal.save_best(self.trainer.model())?;
            }
            if told.is_err() || !over && journal.is_due(true) {
                journal.checkpoint(&self.trainer)?;
            }
            told?;
        }
        if let Some(average) = journal.average.take() {
            self.trainer.model_mut().copy_from(&average)?;
        }
        Ok(best)
    }

    /// Trains to the end of the epoch.
    fn train(&mut self, journal: &mut Journal, watcher: &mut Watcher) -> Result<Score, Error> {
        let mut told = Ok(());
        let mut halted = Ok(());
        let feed = self.train;
        let epoch = self.trainer.progress().epoch;
        let is_watched = self.validation.is_some() && doubts::can_watch(&journal.record.settings, epoch);
        let order = is_watched.then(|| feed.order(epoch));
        let mut after = |step: &Step, trainer: &mut Loop| {
            if let (Some(order), Some(outputs)) = (&order, trainer.predictions().first()) {
                let start = step.progress.batch * journal.record.settings.batch_size.unwrap_or_default();
                journal.doubts.add(feed, &order[start..], outputs.view());
            }
            if let (Some(average), Some(decay), true) =
                (&mut journal.average, journal.record.settings.ema, step.updated)
            {
                let updates = trainer.updates();
                Ema::new(decay).warmup(true).update(average, trainer.model_mut(), updates)?;
            }
            journal.log(Line::step(step))?;
            if told.is_ok() {
                told = watcher.tell(Event::Step(step));
            }
            // Batches whose gradient waits for the rest of its group are no place to stop.
            if step.updated && (told.is_err() || journal.is_due(false)) {
                check_finite(trainer.model(), step.progress.epoch + 1)?;
                journal.checkpoint(trainer)?;
                return std::mem::replace(&mut told, Ok(()));
            }
            Ok(())
        };
        let trained = self.train.train(self.backbone.as_deref_mut(), &mut self.trainer, |step, trainer| {
            halted = after(step, trainer);
            if halted.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        let summary = halted.and(trained)?;
        Ok(Score::new(summary.samples, summary.loss, summary.metric))
    }
}

fn check_finite(network: &Network, epoch: usize) -> Result<(), Error> {
    network.fetch()?;
    network.first_not_finite().map_or(Ok(()), |key| {
        let fault = format!("epoch {epoch}: training diverged, and {key} is not finite; lower the rate");
        Err(ErrorKind::Diverged.because(fault))
    })
}
