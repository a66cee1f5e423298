//! The run folder: who may write to it, and in which order.
//!
//! A process may die between any two writes, so each state must be one that a resume understands. `run.json` comes
//! first, and makes the folder a run. `model.safetensors` comes last, and makes it a finished one.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use fatwood_files::{check_apart, check_writable, is_unfinished};
use fatwood_run_folder::{
    CHECKPOINT, FILES, HELD_OUT, METRICS, MODEL, RECORD, REPLACED, REPLACED_WEIGHTS, TUNED, best_epoch,
    best_name,
};

use crate::error::{Error, ErrorKind};
use crate::files::{failed, write};
use crate::metrics::Line;
use crate::record::Record;
use crate::{Training, replaced};

/// Where a run goes if no folder is named.
const RUNS: &str = "runs";

/// The right to write a run's files. It lasts as long as the lock on the open `metrics.jsonl`, so it cannot go stale.
pub(crate) struct Folder {
    path: PathBuf,
    metrics: File,
}

impl Folder {
    /// Takes `out` if it holds a run that may be resumed or replaced, and refuses it if it holds any other. Only the
    /// first rank takes it.
    pub(crate) fn reopen(settings: &Training) -> Result<Option<Self>, Error> {
        if !settings.ranks.is_first() {
            return Ok(None);
        }
        let Some(out) = &settings.out else { return check_room(Path::new(RUNS)).map(|()| None) };
        if out.exists() && !out.is_dir() {
            return Err(ErrorKind::Folder.at(out, "is a file, not a folder"));
        }
        let folder = out.join(METRICS).exists().then(|| Self::lock(out)).transpose()?;
        if !(settings.resume && out.join(RECORD).exists()) {
            check_free(out, settings)?;
        }
        check_room(out)?;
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
        if settings.overwrite {
            replaced::set_aside(&folder.path)?;
        }
        // An earlier run's would be taken for this one's.
        folder.keep_best(&[]);
        folder.rewind(0)?;
        let json = serde_json::to_string_pretty(record).expect("a record is plain values");
        write(&folder.file(RECORD), &(json + "\n"))?;
        folder.list_held_out(record)?;
        Ok(folder)
    }

    /// Writes the list of the validation samples, unless there are none or it is there.
    pub(crate) fn list_held_out(&self, record: &Record) -> Result<(), Error> {
        let path = self.file(HELD_OUT);
        if record.listing.is_empty() || path.exists() { Ok(()) } else { write(&path, &record.listing) }
    }

    fn lock(path: &Path) -> Result<Self, Error> {
        let file = path.join(METRICS);
        let Some(metrics) = open_alone(&file).map_err(failed(&file))? else {
            return Err(ErrorKind::Folder.at(path, "another run is writing to it"));
        };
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

    /// Takes the metrics to end at `length`, but leaves the rest in the file.
    pub(crate) fn seek(&mut self, length: u64) -> Result<(), Error> {
        self.metrics.seek(io::SeekFrom::Start(length)).map(drop).map_err(|error| self.metrics_failed(error))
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
        self.remove(|name| is_unfinished(name) || was_temporary(name));
        Ok(())
    }

    /// The file that holds the weights with which an epoch ended, while that is the best so far.
    pub(crate) fn best(&self, epoch: usize) -> PathBuf {
        self.file(&best_name(epoch))
    }

    /// Removes the [`Folder::best`] files of all other epochs.
    pub(crate) fn keep_best(&self, epochs: &[Option<usize>]) {
        self.remove(|name| best_epoch(name).is_some() && !epochs.contains(&best_epoch(name)));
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
        self.remove(|name| name == CHECKPOINT);
        replaced::discard(&self.path);
    }

    fn metrics_failed(&self, error: io::Error) -> Error {
        ErrorKind::Folder.at(&self.file(METRICS), error)
    }
}

/// Opens a file for writing, unless another run has it open. Anyone may still read it.
#[cfg(not(windows))]
fn open_alone(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(None),
        // Some clusters' file systems have no locks.
        Err(fs::TryLockError::Error(error)) => log::warn!("cannot lock {}: {error}", path.display()),
        Ok(()) => {}
    }
    Ok(Some(file))
}

/// A lock would keep readers out here, this process included. So the file is opened without leave to write it.
#[cfg(windows)]
fn open_alone(path: &Path) -> io::Result<Option<File>> {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_SHARE_READ: u32 = 1;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    match File::options().write(true).create(true).truncate(false).share_mode(FILE_SHARE_READ).open(path) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

/// Refuses a folder in which a new run would replace files that it was not asked to, or its own first weights.
fn check_free(out: &Path, settings: &Training) -> Result<(), Error> {
    if settings.overwrite {
        return check_start_is_elsewhere(out, settings);
    }
    // A run that died before it wrote its settings leaves empty metrics.
    let taken = |name: &&str| out.join(name).metadata().is_ok_and(|file| file.len() > 0 || *name != METRICS);
    // A run that ends well removes what it takes for the one that it replaced.
    let aside = out.join(REPLACED);
    let has_replaced = FILES.iter().any(|name| aside.join(name).exists());
    let mut names = FILES.iter().copied().chain([REPLACED_WEIGHTS]);
    let Some(name) = names.find(taken).or(has_replaced.then_some(REPLACED)) else {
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

/// A resume would need the first weights again, and they would be gone.
fn check_start_is_elsewhere(out: &Path, settings: &Training) -> Result<(), Error> {
    let model = Some(&settings.model).filter(|_| settings.architecture().is_none());
    let sources: Vec<_> = [settings.init.as_ref(), model].into_iter().flatten().collect();
    let entries = fs::read_dir(out).into_iter().flatten().flatten();
    let best = entries.filter(|entry| entry.file_name().to_str().and_then(best_epoch).is_some());
    let mut own =
        ["", MODEL, TUNED, CHECKPOINT, REPLACED, REPLACED_WEIGHTS].map(|name| out.join(name)).to_vec();
    own.extend([MODEL, TUNED].map(|name| out.join(REPLACED).join(name)));
    own.extend(best.map(|entry| entry.path()));
    own.iter().try_for_each(|own| check_apart(own, &sources)).map_err(|_| {
        ErrorKind::Folder.at(out, "holds the weights that this run starts from; choose another folder")
    })
}

/// The folder is started only after the first step, which may be hours of reading and features away.
fn check_room(folder: &Path) -> Result<(), Error> {
    check_writable(folder.join(CHECKPOINT)).map_err(failed(folder))
}

/// Whether version 0.1.0 gave this name to a file that it was writing.
fn was_temporary(name: &str) -> bool {
    let parts = name.strip_prefix('.').and_then(|name| name.rsplit_once('.'));
    name.starts_with(".weights-") && name.ends_with(".tmp")
        || parts.is_some_and(|(of, end)| FILES.contains(&of) && end.len() == 6)
}

/// Creates `runs/MODEL-DATA`, or `runs/MODEL-DATA-2` if that exists, and so on.
fn fresh_folder(settings: &Training) -> Result<PathBuf, Error> {
    let runs = Path::new(RUNS);
    fs::create_dir_all(runs).map_err(failed(runs))?;
    let [model, data] =
        [&settings.model, &settings.data].map(|path| path.file_stem().unwrap_or("data".as_ref()).display());
    let name = format!("{model}-{data}").replace(':', "-");
    let mut path = runs.join(&name);
    let mut number = 1;
    loop {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => return created.map_err(failed(&path)).map(|()| path.clone()),
        }
        path = runs.join(format!("{name}-{number}"));
    }
}
