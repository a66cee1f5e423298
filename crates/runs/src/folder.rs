//! The run folder and its files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use fatwood_nn::Network;
use serde::Serialize;

use crate::Training;
use crate::error::{Error, ErrorKind};

const RECORD: &str = "run.json";
const METRICS: &str = "metrics.jsonl";
const CHECKPOINT: &str = "checkpoint.safetensors";
const MODEL: &str = "model.safetensors";
/// The weights of an overwritten run. They may be this run's first weights, so they stay until it has ended well.
const REPLACED: &str = "replaced.safetensors";
const FILES: [&str; 4] = [CHECKPOINT, MODEL, METRICS, RECORD];

/// What `run.json` holds.
#[derive(Serialize)]
pub(crate) struct Record<'a> {
    /// Goes up when a reader of the folder would have to change.
    format: u32,
    settings: &'a Training,
    input_shape: &'a [usize],
    /// What the stored values were divided by.
    input_divisor: u8,
    classes: Vec<String>,
}

impl<'a> Record<'a> {
    /// Classes beyond `names` are called by their numbers.
    pub(crate) fn new(
        settings: &'a Training,
        input_shape: &'a [usize],
        bytes: bool,
        names: &[String],
        count: usize,
    ) -> Self {
        let classes =
            (0..count).map(|index| names.get(index).cloned().unwrap_or_else(|| index.to_string())).collect();
        Self { format: 1, settings, input_shape, input_divisor: if bytes { 255 } else { 1 }, classes }
    }
}

pub(crate) struct Folder {
    path: PathBuf,
    metrics: File,
}

impl Folder {
    /// Refuses a folder in which a run would replace another's files.
    pub(crate) fn check(settings: &Training) -> Result<(), Error> {
        let Some(out) = &settings.out else { return Ok(()) };
        if out.exists() && !out.is_dir() {
            return Err(ErrorKind::Output.at(out, "is a file, not a folder"));
        }
        match FILES.iter().find(|name| !settings.overwrite && out.join(name).exists()) {
            Some(name) => Err(ErrorKind::Output
                .at(out, format!("already has {name}; choose another folder, or --overwrite"))),
            None => Ok(()),
        }
    }

    pub(crate) fn create(record: &Record) -> Result<Self, Error> {
        let settings = record.settings;
        let path = match &settings.out {
            Some(out) => fs::create_dir_all(out).map(|()| out.clone()).map_err(failed(out))?,
            None => fresh_folder(settings)?,
        };
        for name in FILES.into_iter().filter(|name| settings.overwrite && path.join(name).exists()) {
            let old = path.join(name);
            let is_weights = [MODEL, CHECKPOINT].contains(&name);
            if is_weights { fs::rename(&old, path.join(REPLACED)) } else { fs::remove_file(&old) }
                .map_err(failed(&old))?;
        }
        // Of two runs that were started into one folder, this stops the second.
        let metrics = File::create_new(path.join(METRICS)).map_err(failed(&path.join(METRICS)))?;
        let write = |path: &Path| {
            let mut file = AtomicWriteFile::open(path)?;
            writeln!(file, "{}", serde_json::to_string_pretty(record)?)?;
            file.commit()
        };
        write(&path.join(RECORD)).map_err(failed(&path.join(RECORD)))?;
        Ok(Self { path, metrics })
    }

    /// Appends a line in one write, so that a reader or a crash never sees half of it.
    pub(crate) fn log(&mut self, line: &impl Serialize) -> Result<(), Error> {
        let line = serde_json::to_string(line).map_err(io::Error::from);
        let written = line.and_then(|line| self.metrics.write_all((line + "\n").as_bytes()));
        written.map_err(|error| ErrorKind::Output.at(&self.path.join(METRICS), error))
    }

    pub(crate) fn checkpoint(&self, network: &Network) -> Result<(), Error> {
        network.save(self.path.join(CHECKPOINT)).map_err(|error| ErrorKind::Output.because(error))
    }

    /// Makes the last checkpoint the model, and returns the paths of the folder and the model.
    pub(crate) fn finish(&self) -> Result<(PathBuf, PathBuf), Error> {
        let model = self.path.join(MODEL);
        fs::rename(self.path.join(CHECKPOINT), &model).map_err(failed(&model))?;
        // Most runs have replaced nothing.
        _ = fs::remove_file(self.path.join(REPLACED));
        Ok((self.path.clone(), model))
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| ErrorKind::Output.at(path, error)
}

/// Creates `runs/MODEL-DATA`, or `runs/MODEL-DATA-2` if that exists, and so on.
fn fresh_folder(settings: &Training) -> Result<PathBuf, Error> {
    let (runs, data) = (Path::new("runs"), settings.data.file_stem().unwrap_or("data".as_ref()));
    fs::create_dir_all(runs).map_err(failed(runs))?;
    let name = format!("{}-{}", settings.model, data.display());
    let (mut path, mut number) = (runs.join(&name), 1);
    loop {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => return created.map_err(failed(&path)).map(|()| path.clone()),
        }
        path = runs.join(format!("{name}-{number}"));
    }
}
