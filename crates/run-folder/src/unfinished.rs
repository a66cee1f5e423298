//! A run that was stopped or killed, or is still going.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fatwood_images::{Framing, Preprocess};
use fatwood_video_io::read_config;
use fatwood_weights::Weights;
use serde::Deserialize;
use serde_json::Value;

use crate::{CHECKPOINT, Error, FORMAT, MODEL, RECORD, advice, best_epoch};

/// How often the weights are looked for. A run that is going may remove them just as they are found.
const ATTEMPTS: usize = 3;

/// What is needed of the record.
#[derive(Deserialize)]
struct Record {
    started_in: Option<PathBuf>,
    model_commit: Option<String>,
    settings: Start,
    fingerprints: BTreeMap<String, String>,
    input_shape: Vec<usize>,
    preprocess: Option<Preprocess>,
    framing: Option<Framing>,
    classes: Vec<String>,
}

/// The settings that made a run's first model, under the names that `fatwood_runs::Training` has for them.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Start {
    /// An architecture's name, or a saved model.
    pub model: PathBuf,
    /// The checkpoint with an architecture's first weights.
    pub init: Option<PathBuf>,
    /// Which of that checkpoint's networks.
    pub weights_prefix: Option<String>,
    /// The changes to the model's own preprocessing.
    pub preprocess: Option<Value>,
    /// The side or the height of its pictures, if that is not the model's own.
    pub image_size: Option<usize>,
    /// Their width, if they are no squares.
    pub image_width: Option<usize>,
    /// Whether each label has a sigmoid.
    #[serde(default)]
    pub multi_label: bool,
    /// Of the new layers' weights.
    pub seed: u64,
}

/// All that it takes to put an unfinished run's model together. Its folder has no configuration yet, and of a frozen
/// network only the head.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unfinished {
    /// Where it lies.
    pub folder: PathBuf,
    /// What it started from.
    pub start: Start,
    /// The commit of that model, if it is on Hugging Face.
    pub model_commit: Option<String>,
    /// The CRC-32 of a frozen backbone's weights, in hexadecimal.
    pub backbone_checksum: Option<String>,
    /// Of one sample.
    pub input_shape: Vec<usize>,
    /// For a classifier of pictures.
    pub preprocess: Option<Preprocess>,
    /// For a detector.
    pub framing: Option<Framing>,
    /// Their names.
    pub classes: Vec<String>,
    /// Of the layers that learn: those of the best epoch so far, or else the latest.
    pub weights: Weights,
    best: Option<usize>,
    started_in: Option<PathBuf>,
}

impl Unfinished {
    /// The run in `folder`, if it is unfinished and has saved any weights.
    ///
    /// # Errors
    /// If its record or its weights are damaged.
    pub fn find(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(RECORD);
        if !path.is_file() || folder.join(MODEL).exists() {
            return Ok(None);
        }
        let config = read_config(path).map_err(Error::new)?;
        if !config.get("format").is_ok_and(|format: u64| format <= FORMAT) {
            return Ok(None);
        }
        let mut saved = saved_weights(folder);
        for _ in 1..ATTEMPTS {
            saved = saved.or_else(|_| saved_weights(folder));
        }
        let Some((weights, best)) = saved.map_err(Error::new)? else { return Ok(None) };
        let mut record: Record = config.parse().map_err(Error::new)?;
        Ok(Some(Self {
            folder: folder.into(),
            start: record.settings,
            model_commit: record.model_commit,
            backbone_checksum: record.fingerprints.remove("backbone"),
            input_shape: record.input_shape,
            preprocess: record.preprocess,
            framing: record.framing,
            classes: record.classes,
            weights,
            best,
            started_in: record.started_in,
        }))
    }

    /// A path of its [start](Unfinished::start). It counts from where the run was started, unless it has moved here with
    /// the run.
    pub fn located(&self, path: &Path) -> PathBuf {
        let there = self.started_in.as_ref().map(|origin| origin.join(path));
        there.filter(|there| there.exists()).unwrap_or_else(|| path.into())
    }

    /// The warning for one who uses its weights.
    pub fn caveat(&self) -> String {
        let which =
            self.best.map_or("its latest".into(), |epoch| format!("those of its best epoch so far, {epoch}"));
        format!(
            "{}: the run is not finished, so the weights are {which}; `fatwood train --finish --out {}` ends it{}",
            self.folder.display(),
            advice::typed(&self.folder),
            advice::replaced(&self.folder)
        )
    }
}

/// The weights of the best epoch, with its number, or else those of the last checkpoint.
fn saved_weights(folder: &Path) -> Result<Option<(Weights, Option<usize>)>, fatwood_weights::Error> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let bests = entries.filter_map(|entry| Some((best_epoch(entry.file_name().to_str()?)?, entry.path())));
    if let Some((epoch, path)) = bests.max() {
        return Ok(Some((Weights::open(path)?, Some(epoch))));
    }
    let path = folder.join(CHECKPOINT);
    if !path.exists() {
        return Ok(None);
    }
    // If the run averages its weights, these are the average.
    let model = Weights::open(path)?.rename(|key| key.strip_prefix("model.").map(String::from))?;
    Ok(Some((model, None)))
}
