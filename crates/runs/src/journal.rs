//! All that a run writes while it trains, and how a resume reads it back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fatwood_nn::{Network, Weights};
use fatwood_run_folder::{CHECKPOINT, METRICS, MODEL, RECORD};

use crate::course::Course;
use crate::doubts::Doubts;
use crate::error::{Error, ErrorKind};
use crate::folder::Folder;
use crate::metrics::{History, Line};
use crate::record::Record;
use crate::settings::Loop;
use crate::{Training, calibration, replaced};

/// The checkpoint's note of how long `metrics.jsonl` was.
const LOGGED: &str = "metrics_bytes";
/// With averaged weights, those are a checkpoint's model. The ones that learn have this after their keys, so that no
/// reader takes them for a second model.
const LEARNING: &str = ":learning";
/// An epoch's end gets a checkpoint once the run has gone on for so many times what the last one took.
const WORK_PER_CHECKPOINT: u32 = 20;

/// The folder is started when there is first something to put in it. A run whose settings the trainer refuses at its
/// first step so leaves nothing behind. Of several ranks the first alone writes; the others keep the history in memory.
pub(crate) struct Journal {
    pub record: Record,
    pub history: History,
    pub doubts: Doubts,
    pub course: Course,
    /// The epoch after which the run finishes early.
    early_end: Option<usize>,
    /// Whether the run was finished, and goes on all the same.
    reopens: bool,
    /// The number of whole epochs, if the weights that were restored are some steps further.
    restored_within: Option<usize>,
    /// The averaged weights, if the run keeps those.
    pub average: Option<Network>,
    folder: Option<Folder>,
    /// The folder of the run that this one goes on with.
    resumed: Option<PathBuf>,
    started: bool,
    /// When the last checkpoint was done.
    saved_at: Instant,
    /// How long it took.
    saving_took: Duration,
    /// The best epoch as of the last checkpoint. A resume needs its weights, even once a later epoch has beaten it.
    pinned: Option<usize>,
}

impl Journal {
    /// Checks that a run which is `reopened` to be resumed is the one that `record` describes.
    pub(crate) fn new(mut record: Record, reopened: Option<Folder>, course: Course) -> Result<Self, Error> {
        let Training { out, resume, ranks, .. } = &record.settings;
        let resumed = out.clone().filter(|out| *resume && out.join(RECORD).exists());
        record.check_ranks()?;
        ranks.agree(
            "whether there is a run to resume, which needs a folder that they share",
            resumed.is_some(),
        )?;
        if let Some(folder) = &resumed {
            let saved = Record::read(&folder.join(RECORD))?;
            record.check_resumes(&saved, folder)?;
            // The report names them as the run's record does, wherever they are now.
            record.settings.model = saved.settings.model;
            record.settings.init = saved.settings.init;
            record.settings.data = saved.settings.data;
            record.settings.val_data = saved.settings.val_data;
        }
        let started = resumed.is_some();

        Ok(Self {
            record,
            history: History::default(),
            doubts: Doubts::default(),
            course,
            early_end: None,
            reopens: false,
            restored_within: None,
            average: None,
            folder: reopened,
            resumed,
            started,
            saved_at: Instant::now(),
            saving_took: Duration::ZERO,
            pinned: None,
        })
    }

    pub(crate) fn writes(&self) -> bool {
        self.record.settings.ranks.is_first()
    }

    /// For the rank that [writes](Self::writes).
    pub(crate) fn folder(&mut self) -> Result<&mut Folder, Error> {
        let folder = match self.folder.take() {
            Some(folder) if self.started => folder,
            reopened => Folder::start(reopened, &self.record)?,
        };
        self.started = true;
        Ok(self.folder.insert(folder))
    }

    /// Whether the run that is resumed has ended already, and is to stay so. If so, its history is read.
    pub(crate) fn read_finished(&mut self) -> Result<bool, Error> {
        let Some(folder) = self.resumed.as_ref().filter(|folder| folder.join(MODEL).exists()) else {
            return Ok(false);
        };
        self.history = History::read(&folder.join(METRICS), u64::MAX)?;
        self.reopens =
            !self.course.finishes && !self.is_over() && self.course.is_changed(&self.record.settings);
        if !self.reopens && !self.course.finishes {
            let is_out_of_patience = Some(self.history.epochs.len()) < self.last_epoch();
            let flag = if is_out_of_patience { "--patience" } else { "--epochs" };
            log::info!("{} is finished already; it goes on with a larger {flag}", folder.display());
        }
        Ok(!self.reopens)
    }

    /// The epoch after which the run ends at the latest.
    pub(crate) fn last_epoch(&self) -> Option<usize> {
        self.early_end.or(self.record.settings.epochs)
    }

    /// Whether all epochs are done, or the best lies too far back. It depends on the history alone, so a resume agrees.
    pub(crate) fn is_over(&self) -> bool {
        let Some(last) = self.history.epochs.last() else { return false };
        let waited = self.best().filter(|_| last.validation.is_some()).map(|best| last.number - best);
        Some(last.number) >= self.last_epoch()
            || waited.zip(self.record.settings.patience).is_some_and(|(waited, most)| waited >= most)
    }

    /// Takes a finished run back to the end of its last epoch, with the weights that it kept and a new optimizer.
    fn reopen(&mut self, folder: &Path, trainer: &mut Loop) -> Result<(), Error> {
        let temperature = self.history.temperature;
        self.history = History::read(&folder.join(METRICS), self.course.logged.bytes)?;
        // Behind a frozen backbone, the head alone learns.
        let own: HashSet<_> = trainer.model().tensors()?.into_iter().map(|(key, _)| key).collect();
        let file =
            Weights::open(folder.join(MODEL)).and_then(|file| file.rename(|key| own.get(key).cloned()));
        trainer.model_mut().load(&file.map_err(damaged)?).map_err(damaged)?;
        temperature.into_iter().try_for_each(|it| calibration::apply(trainer.model_mut(), it.recip()))?;
        trainer.skip_to(self.history.epochs.len(), self.history.steps.last().map_or(0, |step| step.step));
        Ok(())
    }

    /// Writes down a new course, once all ranks have read the folder. A finished run gets a checkpoint before it becomes
    /// an unfinished one.
    pub(crate) fn begin(&mut self, trainer: &Loop) -> Result<(), Error> {
        let Some(folder) = self.resumed.clone().filter(|_| self.writes()) else { return Ok(()) };
        if self.reopens {
            let logged = self.course.logged.bytes;
            if let Some(best) = self.best() {
                trainer.model().save(self.folder()?.best(best)).map_err(damaged)?;
            }
            self.folder()?.seek(logged)?;
            self.checkpoint(trainer)?;
            replaced::set_model_aside(&folder)?;
            self.folder()?.rewind(logged)?;
        }
        self.course.record(&folder, &self.record.settings, trainer.progress().step)
    }

    /// Makes the epoch after which a run has finished early its last, so that a resume leaves it finished.
    pub(crate) fn record_early_end(&mut self) -> Result<(), Error> {
        let Some(folder) = self.resumed.clone().filter(|_| self.course.finishes) else { return Ok(()) };
        self.record.settings.epochs = Some(self.history.epochs.len());
        self.course.record(
            &folder,
            &self.record.settings,
            self.history.steps.last().map_or(0, |step| step.step),
        )
    }

    /// Takes a resumed run back to its checkpoint, or to its start if it has none.
    pub(crate) fn restore(&mut self, trainer: &mut Loop) -> Result<(), Error> {
        let Some(folder) = &self.resumed.clone() else { return Ok(()) };
        if self.reopens {
            return self.reopen(folder, trainer);
        }
        let path = folder.join(CHECKPOINT);
        let mut logged = 0;
        if path.exists() {
            let file = Weights::open(&path).map_err(damaged)?;
            let noted = file.metadata().get(LOGGED).and_then(|length| length.parse().ok());
            logged = noted.ok_or_else(|| ErrorKind::Folder.at(&path, "is not a run's checkpoint"))?;
            trainer.model_mut().load(&file).map_err(damaged)?;
            trainer.restore(&file).map_err(damaged)?;
            self.doubts = Doubts::read(&file)?;
        }
        self.folder.iter_mut().try_for_each(|folder| folder.rewind(logged))?;
        self.folder.iter().try_for_each(|folder| folder.list_held_out(&self.record))?;
        self.history = History::read(&folder.join(METRICS), logged)?;
        if self.history.epochs.len() != trainer.progress().epoch {
            return Err(ErrorKind::Folder.at(&folder.join(METRICS), "does not belong to the checkpoint"));
        }
        self.pinned = self.best();
        let progress = trainer.progress();
        self.restored_within = (progress.batch > 0).then_some(progress.epoch);
        self.early_end = self.course.early_end(progress.epoch + usize::from(progress.batch > 0));
        Ok(())
    }

    /// After a [restore](Self::restore), starts the average from the weights in hand. If those were a checkpoint's
    /// average, the trainer gets its own back.
    pub(crate) fn restore_average(&mut self, trainer: &mut Loop) -> Result<(), Error> {
        if self.record.settings.ema.is_none_or(|decay| decay == 0.0) {
            return Ok(());
        }
        self.average = Some(Network::clone(trainer.model()));
        let unfinished = self.resumed.as_ref().filter(|folder| !folder.join(MODEL).exists());
        if let Some(path) = unfinished.map(|folder| folder.join(CHECKPOINT)).filter(|path| path.exists()) {
            let file = Weights::open(path)
                .and_then(|file| file.rename(|key| key.strip_suffix(LEARNING).map(String::from)));
            trainer.model_mut().load(&file.map_err(damaged)?).map_err(damaged)?;
        }
        Ok(())
    }

    pub(crate) fn log(&mut self, line: Line) -> Result<(), Error> {
        if self.writes() {
            self.folder()?.log(&line)?;
        }
        self.history.add(line);
        Ok(())
    }

    /// Whether the time has come for a checkpoint, within an epoch or at its end.
    pub(crate) fn is_due(&self, epoch_end: bool) -> bool {
        let since = self.saved_at.elapsed();
        let took = self.saving_took;
        since >= self.record.settings.checkpoint_every || epoch_end && since >= took * WORK_PER_CHECKPOINT
    }

    /// One file holds the weights, the trainer's state and the length of the metrics, so they always agree.
    pub(crate) fn checkpoint(&mut self, trainer: &Loop) -> Result<(), Error> {
        if !self.writes() {
            return Ok(());
        }
        let began = Instant::now();
        let best = self.best();
        let notes = [(LOGGED, self.folder()?.logged()?.to_string())];
        let folder = self.folder.as_ref().expect("it was just started");
        let state = trainer.state()?;
        let model = self.average.as_ref().unwrap_or(trainer.model()).tensors()?;
        let learning = self.average.as_ref().map(|_| trainer.model().tensors()).transpose()?;
        let model = model.into_iter().map(|(key, tensor)| (format!("model.{key}"), tensor));
        let weights =
            model.chain(learning.into_iter().flatten().map(|(key, tensor)| (key + LEARNING, tensor)));
        let weights = weights.chain(self.doubts.tensor()?);
        fatwood_weights::save_with_metadata(folder.file(CHECKPOINT), weights.chain(state.tensors()), notes)
            .map_err(damaged)?;
        folder.keep_best(&[best]);
        self.saved_at = Instant::now();
        self.saving_took = began.elapsed();
        self.pinned = best;
        Ok(())
    }

    /// Saves the weights of the epoch that was just logged, which is the best so far. An average stands in for `network`.
    pub(crate) fn save_best(&mut self, network: &Network) -> Result<(), Error> {
        if !self.writes() {
            return Ok(());
        }
        let epoch = self.history.epochs.len();
        let path = self.folder()?.best(epoch);
        self.average.as_ref().unwrap_or(network).save(path).map_err(damaged)?;
        let kept = [Some(epoch), self.pinned];
        self.folder()?.keep_best(&kept);
        Ok(())
    }

    /// Gives `network`, which has the latest weights, those of the best epoch.
    pub(crate) fn load_best(&mut self, network: &mut Network) -> Result<(), Error> {
        let is_in_hand =
            |&best: &usize| best == self.history.epochs.len() && self.restored_within != Some(best);
        let Some(best) = self.best().filter(|best| !is_in_hand(best)) else { return Ok(()) };
        if self.writes() {
            network.load(&Weights::open(self.folder()?.best(best)).map_err(damaged)?).map_err(damaged)?;
        }
        self.record.settings.ranks.share_model(network);
        Ok(())
    }

    /// Together, removes what a finished run has no use for, and returns its folder.
    pub(crate) fn close(&mut self) -> Result<PathBuf, Error> {
        let folder = self.writes().then(|| self.folder()).transpose()?;
        let own = folder.inspect(|folder| folder.tidy()).map(|folder| folder.path().to_owned());
        let told =
            self.record.settings.ranks.gather(own.clone().unwrap_or_default().to_string_lossy().as_bytes());
        Ok(own.unwrap_or_else(|| String::from_utf8_lossy(&told[0]).into_owned().into()))
    }

    /// Tells one who stopped the run how to go on.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match self.folder.as_ref().filter(|_| self.started && error.kind() == ErrorKind::Stopped) {
            Some(folder) => ErrorKind::Stopped.at(
                folder.path(),
                "the run was stopped; --resume, with this folder as --out, goes on with it, and --finish ends it",
            ),
            None => error,
        }
    }

    fn best(&self) -> Option<usize> {
        self.history.best().map(|epoch| epoch.number)
    }
}

fn damaged(error: impl Into<fatwood_trainer::BoxError>) -> Error {
    ErrorKind::Folder.because(error)
}
