//! What a run tells its caller as it goes.

use std::ops::ControlFlow;
use std::panic::{RefUnwindSafe, UnwindSafe};

use fatwood_trainer::{Ranks, Step};

use crate::error::{Error, ErrorKind};
use crate::{Epoch, Recipe};

/// News from [`Training::run_with`](crate::Training::run_with) or [`Scoring::run_with`](crate::Scoring::run_with).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A pass over the data that does not train has advanced.
    Pass(&'a Pass),
    /// The model and the data are ready, and the first step comes next.
    Start(&'a Plan),
    /// A batch is done. Its `metric` is the accuracy, from 0 to 1.
    Step(&'a Step),
    /// An epoch is done.
    Epoch(&'a Epoch),
    /// Every setting is settled. This comes before the samples are checked.
    Recipe(&'a Recipe),
}

/// How far a pass over the data has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pass {
    /// What it is for.
    pub task: Task,
    /// The samples that are done.
    pub done: usize,
    /// All samples of the pass.
    pub total: usize,
}

/// What a [`Pass`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Making sure that every file can be read.
    Check,
    /// Running a frozen backbone once, for all epochs.
    Features,
    /// Scoring an epoch.
    Validation,
    /// Scoring a finished model.
    Test,
    /// Looking for copies and near copies.
    Copies,
}

/// The size of a run that is about to train.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The number of classes.
    pub classes: usize,
    /// The samples to train on. A clip is one sample.
    pub train: usize,
    /// The samples to validate on.
    pub validation: usize,
    /// The samples to test on.
    pub test: usize,
    /// The number of epochs, unless the run stops early.
    pub epochs: usize,
    /// The batches in all those epochs.
    pub steps: u64,
    /// Those of them that were done before a resume.
    pub done: u64,
}

/// The caller's callback. All ranks see the same events.
pub(crate) struct Watcher<'a> {
    pub on_event: &'a mut dyn FnMut(Event<'_>) -> ControlFlow<()>,
    pub ranks: &'a Ranks,
}

impl Watcher<'_> {
    /// Fails if any rank's caller wants to stop.
    pub(crate) fn tell(&mut self, event: Event<'_>) -> Result<(), Error> {
        let stop = self.ranks.any((self.on_event)(event).is_break());
        if stop { Err(ErrorKind::Stopped.because("stopped")) } else { Ok(()) }
    }

    pub(crate) fn pass(&mut self, task: Task, done: usize, total: usize) -> Result<(), Error> {
        self.tell(Event::Pass(&Pass { task, done, total }))
    }
}

const _: fn() = || {
    fn as_released<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    as_released::<Event<'_>>();
};
