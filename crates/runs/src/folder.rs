//! The run folder: who may write to it, and in which order.
//!
//! A process may die between any two writes, so each state must be one that a resume understands. `run.json` comes
//! first, and makes the folder a run. `model.safetensors` comes last, and makes it a finished one.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::Training;
use crate::error::{Error, ErrorKind};
use crate::metrics::Line;
use crate::record::Record;

pub(crate) const RECORD: &str = "run.json";
pub(crate) const METRICS: &str = "metrics.jsonl";
pub(crate) const CHECKPOINT: &str = "checkpoint.safetensors";
pub(crate) const MODEL: &str = "model.safetensors";
pub(crate) const REPORT: &str = "report.html";
/// The weights of an overwritten run, which stay until this one has ended well.
const REPLACED: &str = "replaced.safetensors";
const FILES: [&str; 7] =
    [CHECKPOINT, MODEL, REPORT, "config.json", "preprocessor_config.json", METRICS, RECORD];

/// The right to write a run's files. It lasts as long as the lock on the open `metrics.jsonl`, so it cannot go stale.
pub(crate) struct Folder {
    path: PathBuf,
    metrics: File,
}

impl Folder {
    /// Takes `out` if it holds a run that may be resumed or replaced, and refuses it if it holds any other. Only the
    /// first rank takes it.
    pub(crate) fn reopen(settings: &Training) -> Result<Option<Self>, Error> {
        let Some(out) = settings.out.as_ref().filter(|_| settings.ranks.is_first()) else { return Ok(None) };
        if out.exists() && !out.is_dir() {
            return Err(ErrorKind::Folder.at(out, "is a file, not a folder"));
        }
        let folder = out.join(METRICS).exists().then(|| Self::lock(out)).transpose()?;
        if !(settings.resume && out.join(RECORD).exists()) {
            check_free(out, settings)?;
        }
        Ok(folder)
    }

    /// Starts the run in a folder that is new, or was `reopened`.
    pub(crate) fn start(reopened: Option<Self>, record: &Record) -> Result<Self, Error> {
        let settings = &record.settings;
        let mut folder = match (reopened, &settings.out) {
            (Some(folder), _) => folder,
            (None, Some(out)) => {
                fs::create_dir_all(out).map_err(failed(out))?;
                let folder = Self::lock(out)?;
                // A whole run may have happened there since the first look.
                if !settings.resume {
                    check_free(out, settings)?;
                }
                folder
            }
            (None, None) => Self::lock(&fresh_folder(settings)?)?,
        };
        for name in FILES.into_iter().filter(|&name| settings.overwrite && ![METRICS, RECORD].contains(&name))
        {
            let old = folder.file(name);
            let is_weights = [MODEL, CHECKPOINT].contains(&name);
            if old.exists() {
                if is_weights { fs::rename(&old, folder.file(REPLACED)) } else { fs::remove_file(&old) }
                    .map_err(failed(&old))?;
            }
        }
        folder.rewind(0)?;
        let json = serde_json::to_string_pretty(record).expect("a record is plain values");
        write(&folder.file(RECORD), &(json + "\n"))?;
        Ok(folder)
    }

    fn lock(path: &Path) -> Result<Self, Error> {
        let file = path.join(METRICS);
        let metrics =
            File::options().write(true).create(true).truncate(false).open(&file).map_err(failed(&file))?;
        match metrics.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(ErrorKind::Folder.at(path, "another run is writing to it"));
            }
            // Some clusters' file systems have no locks.
            Err(TryLockError::Error(error)) => log::warn!("cannot lock {}: {error}", file.display()),
            Ok(()) => {}
        }
        Ok(Self { path: path.into(), metrics })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Appends a line in one write, so that a reader never sees half of it.
    pub(crate) fn log(&mut self, line: &Line) -> Result<(), Error> {
        let line = serde_json::to_string(line).expect("a line is plain values") + "\n";
        self.metrics.write_all(line.as_bytes()).map_err(|error| self.metrics_failed(error))
    }

    /// The length of the metrics, once they are safely on disk.
    pub(crate) fn logged(&mut self) -> Result<u64, Error> {
        self.metrics
            .sync_data()
            .and_then(|()| self.metrics.stream_position())
            .map_err(|error| self.metrics_failed(error))
    }

    /// Drops the metrics past `length`, and whatever else a killed run left half written.
    pub(crate) fn rewind(&mut self, length: u64) -> Result<(), Error> {
        let mut cut = || {
            if self.metrics.metadata()?.len() < length {
                return Err(io::Error::other("is shorter than when the checkpoint was saved"));
            }
            self.metrics.set_len(length)?;
            self.metrics.seek(io::SeekFrom::Start(length))
        };
        cut().map_err(|error| self.metrics_failed(error))?;
        // The names that `fatwood_weights` and `AtomicWriteFile` give their temporary files.
        let temporary = |name: &str| {
            name.starts_with(".weights-") && name.ends_with(".tmp")
                || name
                    .strip_prefix('.')
                    .and_then(|name| name.rsplit_once('.'))
                    .is_some_and(|(of, end)| FILES.contains(&of) && end.len() == 6)
        };
        self.remove(temporary);
        Ok(())
    }

    /// The file that holds the weights with which an epoch ended, while that is the best so far.
    pub(crate) fn best(&self, epoch: usize) -> PathBuf {
        self.file(&format!("checkpoint-best-{epoch}.safetensors"))
    }

    /// Removes the [`Folder::best`] files of all other epochs.
    pub(crate) fn keep_best(&self, epochs: &[Option<usize>]) {
        let epoch =
            |name: &str| name.strip_prefix("checkpoint-best-")?.strip_suffix(".safetensors")?.parse().ok();
        self.remove(|name| epoch(name).is_some() && !epochs.contains(&epoch(name)));
    }

    /// A file that cannot be removed does no harm.
    fn remove(&self, unwanted: impl Fn(&str) -> bool) {
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(&unwanted) {
                _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Removes what a finished run has no use for.
    pub(crate) fn tidy(&self) {
        self.keep_best(&[]);
        self.remove(|name| [CHECKPOINT, REPLACED].contains(&name));
    }

    fn metrics_failed(&self, error: io::Error) -> Error {
        ErrorKind::Folder.at(&self.file(METRICS), error)
    }
}

/// Refuses a folder in which a new run would replace files that it was not asked to, or its own first weights.
fn check_free(out: &Path, settings: &Training) -> Result<(), Error> {
    if settings.overwrite {
        // A resume would need them again, and they would be gone.
        let own = ["", MODEL, CHECKPOINT, REPLACED].map(|name| out.join(name).canonicalize().ok());
        let inside = |path: &PathBuf| path.canonicalize().is_ok_and(|path| own.contains(&Some(path)));
        let sources =
            [settings.init.as_ref(), Some(&settings.model).filter(|_| settings.architecture().is_none())];
        return match sources.into_iter().flatten().any(inside) {
            true => Err(ErrorKind::Folder
                .at(out, "holds the weights that this run starts from; choose another folder")),
            false => Ok(()),
        };
    }
    // A run that died before it wrote its settings leaves empty metrics.
    let taken = |name: &&str| out.join(name).metadata().is_ok_and(|file| file.len() > 0 || *name != METRICS);
    let Some(name) = FILES.into_iter().find(taken) else {
        return Ok(());
    };
    let unfinished = out.join(RECORD).exists() && !out.join(MODEL).exists();
    let fault = if unfinished {
        "holds an unfinished run; go on with --resume, or".into()
    } else {
        format!("already has {name};")
    };
    Err(ErrorKind::Folder.at(out, format!("{fault} choose another folder, or --overwrite")))
}

pub(crate) fn write(path: &Path, text: &str) -> Result<(), Error> {
    let written = AtomicWriteFile::open(path)
        .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.commit()));
    written.map_err(failed(path))
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| ErrorKind::Folder.at(path, error)
}

/// Creates `runs/MODEL-DATA`, or `runs/MODEL-DATA-2` if that exists, and so on.
fn fresh_folder(settings: &Training) -> Result<PathBuf, Error> {
    let runs = Path::new("runs");
    fs::create_dir_all(runs).map_err(failed(runs))?;
    let [model, data] =
        [&settings.model, &settings.data].map(|path| path.file_stem().unwrap_or("data".as_ref()).display());
    let name = format!("{model}-{data}").replace(':', "-");
    let (mut path, mut number) = (runs.join(&name), 1);
    loop {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => return created.map_err(failed(&path)).map(|()| path.clone()),
        }
        path = runs.join(format!("{name}-{number}"));
    }
}
