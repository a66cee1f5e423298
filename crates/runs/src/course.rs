//! What a resume may change about a run: where it ends. It can be finished early, or go on after it was finished.

use std::io::{BufRead, BufReader};
use std::path::Path;

use fatwood_run_folder::{METRICS, MODEL, RECORD};
use serde_json::{Value, json};

use crate::Training;
use crate::error::{Error, ErrorKind};
use crate::files::{self, failed};
use crate::metrics::{History, Line};
use crate::record::Record;

/// The epochs that a run's metrics hold, whatever its checkpoint does.
#[derive(Default)]
pub(crate) struct Logged {
    pub epochs: usize,
    /// The length of the file up to the last of them.
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Course {
    /// The number of epochs and the patience that `run.json` has.
    recorded: Option<(Option<usize>, Option<usize>)>,
    /// Whether the run ends as soon as it has weights to keep.
    pub finishes: bool,
    pub logged: Logged,
    /// Whether any epoch of the metrics was validated.
    has_best: bool,
}

impl Course {
    /// The course that `asked` wants, and the settings with which the run is known again: its own end in place of the
    /// new one.
    pub(crate) fn new(asked: &Training) -> Result<(Self, Training), Error> {
        let Some(folder) = asked.out.as_ref().filter(|out| asked.resume && out.join(RECORD).exists()) else {
            let fault = "there is no run to finish; name its folder with --out";
            return if asked.finish {
                Err(ErrorKind::Setting.because(fault))
            } else {
                Ok((Self::default(), asked.clone()))
            };
        };
        let saved = Record::read(&folder.join(RECORD))?.settings;
        let mut known = Training { epochs: saved.epochs, patience: saved.patience, ..asked.clone() };
        // Its default was a share of the first number of epochs.
        known.period = asked.period.or(saved.period.filter(|_| asked.schedule == saved.schedule));

        let metrics = folder.join(METRICS);
        let logged = Logged::read(&metrics)?;
        let has_best = logged.epochs > 0 && History::read(&metrics, logged.bytes)?.best().is_some();
        let shortened =
            asked.epochs.filter(|&epochs| Some(epochs) != saved.epochs && epochs <= logged.epochs);
        if shortened.is_some_and(|epochs| epochs < logged.epochs) {
            log::warn!("{} has done {} epochs already, and ends there", folder.display(), logged.epochs);
        }
        let finishes = asked.finish || shortened.is_some();
        Ok((Self { recorded: Some((saved.epochs, saved.patience)), finishes, logged, has_best }, known))
    }

    /// Gives a run's own `settings` the end that is `asked` for. One that finishes keeps its schedule, so that the steps
    /// since its checkpoint come out as they did.
    pub(crate) fn redirect(
        &self,
        settings: &mut Training,
        asked: &Training,
        validates: bool,
    ) -> Result<(), Error> {
        if asked.patience.is_some() && !validates {
            return Err(ErrorKind::Setting
                .because("stopping early needs samples to validate on, and this run has none"));
        }
        if !self.finishes {
            settings.epochs = asked.epochs.or(settings.epochs);
            settings.patience = asked.patience;
        }
        asked.ranks.agree(
            "where the run ends",
            format_args!("{:?}", (self.finishes, settings.epochs, settings.patience)),
        )?;
        Ok(())
    }

    /// The epoch after which a run finishes, if it does so early and has `begun` so many. With no best epoch to go back
    /// to, it completes the one that it is in.
    pub(crate) fn early_end(&self, begun: usize) -> Option<usize> {
        let logged = self.logged.epochs;
        self.finishes.then(|| if self.has_best { logged } else { logged.max(begun).max(1) })
    }

    /// Whether `settings` have another end than `run.json`.
    pub(crate) fn is_changed(&self, settings: &Training) -> bool {
        self.recorded.is_some_and(|recorded| recorded != (settings.epochs, settings.patience))
    }

    /// Puts a new end into `run.json`, and the one that held until `step` into its `earlier_ends`. The rest stays as
    /// it is, for it may be an older version's.
    pub(crate) fn record(&mut self, folder: &Path, settings: &Training, step: u64) -> Result<(), Error> {
        let Some((epochs, patience)) = self.recorded.filter(|_| self.is_changed(settings)) else {
            return Ok(());
        };
        let path = folder.join(RECORD);
        let config = fatwood_video_io::read_config(&path);
        let mut record: Value =
            config.and_then(|it| it.parse()).map_err(|error| ErrorKind::Folder.because(error))?;
        record["settings"]["epochs"] = settings.epochs.into();
        record["settings"]["patience"] = settings.patience.into();
        let mut earlier = record["earlier_ends"].as_array().cloned().unwrap_or_default();
        earlier.push(json!({"until_step": step, "epochs": epochs, "patience": patience}));
        record["earlier_ends"] = earlier.into();
        files::write(&path, &format!("{record:#}\n"))?;
        self.recorded = Some((settings.epochs, settings.patience));
        Ok(())
    }
}

impl Logged {
    /// A killed run's last line may be cut off, and one that was killed at its start has no file.
    fn read(path: &Path) -> Result<Self, Error> {
        let mut logged = Self::default();
        if !path.exists() && !path.with_file_name(MODEL).exists() {
            return Ok(logged);
        }
        let mut file = BufReader::new(fatwood_files::open(path).map_err(failed(path))?);
        let mut line = Vec::new();
        let mut bytes = 0;
        while file.read_until(b'\n', &mut line).map_err(failed(path))? > 0 && line.ends_with(b"\n") {
            bytes += line.len() as u64;
            match serde_json::from_slice(&line) {
                Ok(Line::Epoch { .. }) => logged = Self { epochs: logged.epochs + 1, bytes },
                Ok(_) => {}
                Err(_) => break,
            }
            line.clear();
        }
        Ok(logged)
    }
}
