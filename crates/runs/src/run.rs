//! A whole run, from its settings to its folder.

use std::ops::ControlFlow;
use std::path::PathBuf;

use fatwood_nn::{Network, Profile};
use fatwood_run_folder::{MODEL, REPORT};

use crate::any_model::AnyModel;
use crate::conclusion::conclude;
use crate::course::Course;
use crate::epochs::Epochs;
use crate::error::{Error, ErrorKind};
use crate::event::Watcher;
use crate::folder::Folder;
use crate::journal::Journal;
use crate::setup::{Feeds, Setup};
use crate::{Epoch, Event, Plan, Recipe, Score, Training};

/// A finished run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The run folder, which [`Classifier::open`](fatwood_models::Classifier::open) takes or, after a run on boxes,
    /// [`Detector::open`](fatwood_models::Detector::open).
    pub folder: PathBuf,
    /// The file of weights in it.
    pub weights: PathBuf,
    /// The page that shows how it went.
    pub report: PathBuf,
    /// All epochs that were run.
    pub epochs: Vec<Epoch>,
    /// The epoch whose weights were saved: the best in validation, or else the last.
    pub kept: Epoch,
    /// Their score on the data's test split, if it has one.
    pub test: Option<Score>,
    /// Where the time of this process's training steps went, layer by layer.
    pub profile: Option<Profile>,
}

impl Training {
    /// Trains, tests, and writes the run folder.
    ///
    /// # Errors
    /// Faults of the settings, the model or the data are found before anything is written. A later failure leaves the
    /// settings, the metrics and the last good checkpoint.
    pub fn run(&self) -> Result<Outcome, Error> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// [`Training::run`], telling `on_event` how it goes.
    ///
    /// If that breaks, this fails with [`ErrorKind::Stopped`]. A break after a step or an epoch saves a checkpoint
    /// first.
    pub fn run_with(&self, mut on_event: impl FnMut(Event<'_>) -> ControlFlow<()>) -> Result<Outcome, Error> {
        self.check()?;
        let reopened = Folder::reopen(self)?;
        let mut watcher = Watcher { on_event: &mut on_event, ranks: &self.ranks };
        let (course, known) = Course::new(self)?;
        let (setup, record) = Setup::new(&known, &mut watcher)?;
        let mut journal = Journal::new(record, reopened, course)?;
        journal.course.redirect(&mut journal.record.settings, self, setup.data.validation.is_some())?;
        let trained = (!journal.read_finished()?).then(|| {
            let recipe = Recipe::new(&journal.record, self, setup.data.tuning, journal.course.finishes);
            watcher.tell(Event::Recipe(&recipe))?;
            train(setup, &mut journal, &mut watcher)
        });
        let profile = trained.transpose().map_err(|error| journal.explain(error))?;

        let folder = journal.close()?;
        let history = journal.history;
        let kept = *history
            .kept()
            .ok_or_else(|| ErrorKind::Folder.at(&folder, "the run's metrics have no epoch"))?;
        let weights = folder.join(MODEL);
        let report = folder.join(REPORT);
        Ok(Outcome { folder, weights, report, epochs: history.epochs, kept, test: history.test, profile })
    }
}

fn train(mut setup: Setup, journal: &mut Journal, watcher: &mut Watcher) -> Result<Profile, Error> {
    let settings = journal.record.settings.clone();
    let feeds = setup.feeds(&settings, watcher)?;
    let Setup { mut model, mut parts, .. } = setup;
    let (mut backbone, learner) = match &mut parts {
        Some((backbone, head)) => (Some(backbone), head),
        None => (None, model.network()?),
    };

    let mut trainer = settings.trainer(learner, &feeds.train)?;
    journal.restore(&mut trainer)?;
    journal.restore_average(&mut trainer)?;
    watcher.tell(Event::Start(&plan(journal, &feeds, trainer.progress().step)))?;
    journal.begin(&trainer)?;
    let train = &feeds.train;
    let validation = feeds.validation.as_ref();
    let best =
        Epochs { trainer, backbone: backbone.as_deref_mut(), train, validation }.run(journal, watcher)?;
    let profile = learner.training_profile();
    journal.load_best(learner)?;
    conclude(&feeds, (backbone, learner), best, journal, watcher)?;
    if journal.writes() {
        save(model, parts, journal)?;
        journal.record_early_end()?;
    }
    Ok(profile)
}

fn plan(journal: &Journal, feeds: &Feeds, done: u64) -> Plan {
    let [validation, test] =
        [&feeds.validation, &feeds.test].map(|feed| feed.as_ref().map_or(0, |feed| feed.items()));
    let classes = feeds.train.samples.classes().len();
    let epochs = journal.last_epoch().unwrap_or_default();
    let steps = (epochs as u64).saturating_mul(feeds.train.batches() as u64);
    let done = done.min(steps);
    Plan { classes, train: feeds.train.items(), validation, test, epochs, steps, done }
}

fn save(mut model: AnyModel, parts: Option<(Network, Network)>, journal: &mut Journal) -> Result<(), Error> {
    if let Some((_, head)) = parts {
        model.network()?.copy_from(&head)?;
    }
    let folder = journal.folder()?;
    folder.logged()?;
    model.save(folder.path())
}
