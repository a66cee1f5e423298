use std::ops::ControlFlow;

use crate::{Callback, Epoch, Error, Model, Ritual, Summary, Trainer};

/// Tells which epoch is the best so far, and when to give up on a better one.
///
/// It is a [`Callback`], which watches the validation score, or the training score if there is none. In a loop of your
/// own, [`EarlyStopping::observe`] only decides. After a resume, show it the earlier epochs again.
#[derive(Clone, Debug)]
pub struct EarlyStopping {
    /// Higher is better.
    merit: fn(&Summary) -> f64,
    patience: usize,
    margin: f64,
    best: Option<(usize, f64)>,
    seen: usize,
    /// The best epoch's weights and then its buffers, if they are to be restored.
    kept: Option<Vec<f32>>,
}

/// What [`EarlyStopping`] makes of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is the best so far.
    Best,
    /// It is not, but there is patience left.
    Wait,
    /// It is not, and training should end.
    Stop,
}

impl EarlyStopping {
    /// Stops when so many epochs in a row have not lowered the loss.
    pub fn lowest_loss(patience: usize) -> Self {
        Self { merit: |summary| -summary.loss, patience, margin: 0.0, best: None, seen: 0, kept: None }
    }

    /// Stops when so many epochs in a row have not raised the metric.
    pub fn highest_metric(patience: usize) -> Self {
        Self { merit: |summary| summary.metric, ..Self::lowest_loss(patience) }
    }

    /// Counts an epoch as better only if it beats the best by more than this.
    #[must_use]
    pub fn margin(self, margin: f64) -> Self {
        Self { margin: margin.abs(), ..self }
    }

    /// With `true`, the callback keeps a copy of the best epoch's model, and puts it back when the run ends.
    #[must_use]
    pub fn restore_best(self, restore: bool) -> Self {
        Self { kept: restore.then(Vec::new), ..self }
    }

    /// Takes in the next epoch's score. A NaN is never the best.
    pub fn observe(&mut self, score: &Summary) -> Verdict {
        let merit = (self.merit)(score);
        self.seen += 1;
        if merit > self.best.map_or(f64::NEG_INFINITY, |(_, best)| best + self.margin) {
            self.best = Some((self.seen - 1, merit));
            return Verdict::Best;
        }
        let waited = self.seen - self.best.map_or(0, |(epoch, _)| epoch + 1);
        if waited < self.patience { Verdict::Wait } else { Verdict::Stop }
    }

    /// The best of the epochs that it has seen, counted from 0.
    pub fn best_epoch(&self) -> Option<usize> {
        self.best.map(|(epoch, _)| epoch)
    }
}

impl<M: Model, R: Ritual<M>> Callback<M, R> for EarlyStopping {
    fn epoch(&mut self, epoch: &Epoch, trainer: &mut Trainer<M, R>) -> Result<ControlFlow<()>, Error> {
        let verdict = self.observe(&epoch.validation.unwrap_or(epoch.train));
        if let (Verdict::Best, Some(kept)) = (verdict, &mut self.kept) {
            trainer.model().memory().weights().clone_into(kept);
            trainer.model_mut().visit_buffers(&mut |buffer| kept.extend_from_slice(buffer));
        }
        Ok(if verdict == Verdict::Stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn finish(&mut self, trainer: &mut Trainer<M, R>) -> Result<(), Error> {
        let Some(mut kept) = self.kept.as_deref().filter(|kept| !kept.is_empty()) else { return Ok(()) };
        let model = trainer.model_mut();
        let mut len = 0;
        model.visit_buffers(&mut |buffer| len += buffer.len());
        if kept.len() != model.memory().len() + len {
            return Err(Error::other(
                "the best epoch cannot be restored, because the model has changed its size",
            ));
        }
        let mut restore =
            |to: &mut [f32]| to.copy_from_slice(kept.split_off(..to.len()).expect("the sizes agree"));
        restore(model.memory_mut().weights_mut());
        model.visit_buffers(&mut restore);
        Ok(())
    }
}
