//! The model of a run that was stopped or killed, or is still going.
//!
//! Such a folder has its record and its checkpoints, but no configuration, and of a frozen network only the head. So
//! the model is put together as the run did it, from the one that it started with.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fatwood_images::Framing;
use fatwood_nn::{Network, Weights};
use fatwood_trainer::Model;
use fatwood_video_io::read_config;
use serde::Deserialize;

use crate::pretrained::run::{FORMAT, replaced_advice, typed};
use crate::{
    Architecture, Checkpoint, Classifier, Error, ErrorKind, Open, Predictor, Preprocess, PreprocessChanges,
    Problem,
};

/// How often the weights are looked for. A run that is going may remove them just as they are found.
const ATTEMPTS: usize = 3;

/// What is needed of `run.json`, which `fatwood_runs` writes.
#[derive(Deserialize)]
struct Record {
    started_in: Option<PathBuf>,
    model_commit: Option<String>,
    settings: Settings,
    fingerprints: BTreeMap<String, String>,
    input_shape: Vec<usize>,
    preprocess: Option<Preprocess>,
    /// A detector has this in its place.
    framing: Option<Framing>,
    classes: Vec<String>,
}

#[derive(Deserialize)]
struct Settings {
    model: PathBuf,
    init: Option<PathBuf>,
    weights_prefix: Option<String>,
    preprocess: Option<PreprocessChanges>,
    image_size: Option<usize>,
    image_width: Option<usize>,
    #[serde(default)]
    multi_label: bool,
    seed: u64,
}

pub(crate) struct Unfinished<'a> {
    folder: &'a Path,
    record: Record,
    /// Of the layers that learn.
    weights: Weights,
    /// The epoch that ended with them, if they are the best and not only the latest.
    best: Option<usize>,
}

impl<'a> Unfinished<'a> {
    /// The run in `folder`, if it is unfinished and has saved any weights.
    pub(crate) fn find(folder: &'a Path) -> Result<Option<Self>, Error> {
        let path = folder.join("run.json");
        if !path.is_file() || folder.join("model.safetensors").exists() {
            return Ok(None);
        }
        let damaged = |error| Error::new(ErrorKind::Config, error);
        let config = read_config(path).map_err(damaged)?;
        if !config.get("format").is_ok_and(|format: u64| format <= FORMAT) {
            return Ok(None);
        }
        let saved =
            (1..ATTEMPTS).fold(saved_weights(folder), |found, _| found.or_else(|_| saved_weights(folder)));
        let Some((weights, best)) = saved? else { return Ok(None) };
        Ok(Some(Self { folder, record: config.parse().map_err(damaged)?, weights, best }))
    }

    pub(crate) fn takes_pictures(&self) -> bool {
        self.record.preprocess.is_some() || self.record.framing.is_some()
    }

    /// `opening` is how the run itself was to be opened.
    pub(crate) fn predictor(&self, opening: &Open) -> Result<Predictor, Error> {
        let Record { settings, classes, framing, .. } = &self.record;
        let Some([_, height, width]) = framing.as_ref().and_then(Framing::shape) else {
            return self.classifier(opening).map(Predictor::from);
        };
        let first = || -> Result<_, Error> {
            let base = match self.architecture(opening) {
                Some(architecture) => {
                    // The checkpoint has every weight, but its keys are under the detector's.
                    let architecture = architecture.fitting(&self.weights);
                    Classifier::untrained(architecture, architecture.preprocess()?, classes, settings.seed)?
                        .into()
                }
                None => self.base(opening)?.predictor()?,
            };
            base.into_detector(classes, [height, width], settings.seed)
        };
        let mut model = first().map_err(|error| self.blame(error))?;
        self.load(model.network_mut()?)?;
        model.name = self.folder.into();
        Ok(model.into())
    }

    fn classifier(&self, opening: &Open) -> Result<Classifier, Error> {
        let mut model = self.first_model(opening).map_err(|error| self.blame(error))?;
        self.load(model.network_mut()?)?;
        model.name = Some(self.folder.into());
        model.with_problem(if self.record.settings.multi_label {
            Problem::MultiLabel
        } else {
            Problem::SingleLabel
        })
    }

    /// For a run that does not [take pictures](Self::takes_pictures).
    pub(crate) fn network(&self, opening: &Open) -> Result<Network, Error> {
        let Record { settings, classes, input_shape, .. } = &self.record;
        let first = || {
            let architecture = opening.architecture_named(&settings.model)?;
            let mut network =
                architecture.fitting(&self.weights).network(classes.len(), input_shape, settings.seed)?;
            self.frozen_init(architecture)?.into_iter().try_for_each(|init| init.load_into(&mut network))?;
            Ok(network)
        };
        let mut network = first().map_err(|error| self.blame(error))?;
        self.load(&mut network)?;
        Ok(network)
    }

    /// The model before the first step, but for the values of the layers that learn.
    fn first_model(&self, opening: &Open) -> Result<Classifier, Error> {
        let Record { settings, classes, preprocess, .. } = &self.record;
        let floats = "it was trained on floats or rows, which no picture is known to map to";
        let preprocess = preprocess.clone().ok_or_else(|| Error::new(ErrorKind::Unsupported, floats))?;
        if let Some(architecture) = self.architecture(opening) {
            let init = self.frozen_init(architecture)?;
            let architecture =
                init.as_ref().map_or(architecture.fitting(&self.weights), Checkpoint::architecture);
            let mut model = Classifier::untrained(architecture, preprocess, classes, settings.seed)?;
            if let Some(init) = init {
                init.load_into(model.network_mut()?)?;
            }
            return Ok(model);
        }

        let model =
            self.base(opening)?.preprocess(settings.preprocess.clone().unwrap_or_default()).build()?;
        let model = match (settings.image_size, settings.image_width) {
            (Some(height), Some(width)) => model.with_image_squashed([height, width])?,
            (Some(side), None) => model.with_image_size(side)?,
            (None, _) => model,
        };
        let mut model = model.with_new_head(classes, settings.seed)?;
        model.preprocess = preprocess;
        Ok(model)
    }

    /// The architecture that the run started from, if it was no saved model.
    fn architecture(&self, opening: &Open) -> Option<Architecture> {
        let Settings { model, init, .. } = &self.record.settings;
        let is_folder = init.is_none() && self.located(model).join("config.json").is_file();
        opening
            .architecture_named(model)
            .ok()
            .filter(|it| it.is_own() || it.reserves_its_name() || !is_folder)
    }

    /// How to open the saved model that it started from.
    fn base(&self, opening: &Open) -> Result<Open, Error> {
        let Record { settings, model_commit, .. } = &self.record;
        let name = settings.model.to_string_lossy();
        let id = name.split_once('@').map_or(&*name, |(id, _)| id);
        let pinned = model_commit.as_ref().map(|commit| format!("{id}@{commit}").into());
        opening.base(pinned.unwrap_or_else(|| self.located(&settings.model)))
    }

    /// The first weights, if the run kept some of them.
    fn frozen_init(&self, architecture: Architecture) -> Result<Option<Checkpoint>, Error> {
        let Record { settings, fingerprints, .. } = &self.record;
        let init = settings.init.as_ref().filter(|_| fingerprints.contains_key("backbone"));
        init.map(|init| {
            Checkpoint::open(architecture, self.located(init), settings.weights_prefix.as_deref())
        })
        .transpose()
    }

    fn load(&self, network: &mut Network) -> Result<(), Error> {
        if let Some(fingerprint) = self.record.fingerprints.get("backbone") {
            let (backbone, mut head) = network.split_before(network.head().unwrap_or_default())?;
            let checksum = crc32fast::hash(bytemuck::cast_slice(backbone.memory().weights()));
            if format!("{checksum:08x}") != *fingerprint {
                return Err(self.blame(Error::new(ErrorKind::Files, "its weights have changed since")));
            }
            head.load(&self.weights)?;
            network.copy_from(&head)?;
        } else {
            network.load(&self.weights)?;
        }
        let which =
            self.best.map_or("its latest".into(), |epoch| format!("those of its best epoch so far, {epoch}"));
        log::warn!(
            "{}: the run is not finished, so the weights are {which}; `fatwood train --finish --out {}` ends it{}",
            self.folder.display(),
            typed(self.folder),
            replaced_advice(self.folder)
        );
        Ok(())
    }

    /// A path of the settings. It counts from where the run was started, unless it has moved here with the run.
    fn located(&self, path: &Path) -> PathBuf {
        let there = self.record.started_in.as_ref().map(|origin| origin.join(path));
        there.filter(|there| there.exists()).unwrap_or_else(|| path.into())
    }

    fn blame(&self, error: Error) -> Error {
        let Settings { model, init, .. } = &self.record.settings;
        let first = init.as_ref().unwrap_or(model).display();
        let folder = self.folder.display();
        error.at(format_args!(
            "{folder}: the run is not finished, and cannot be built from its first model, {first}"
        ))
    }
}

/// The weights of the best epoch, with its number, or else those of the last checkpoint.
fn saved_weights(folder: &Path) -> Result<Option<(Weights, Option<usize>)>, Error> {
    let epoch_of =
        |name: &str| name.strip_prefix("checkpoint-best-")?.strip_suffix(".safetensors")?.parse().ok();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let bests = entries.filter_map(|entry| Some((epoch_of(entry.file_name().to_str()?)?, entry.path())));
    if let Some((epoch, path)) = bests.max() {
        return Ok(Some((Weights::open(path)?, Some(epoch))));
    }
    let path = folder.join("checkpoint.safetensors");
    if !path.exists() {
        return Ok(None);
    }
    // If the run averages its weights, these are the average.
    let model = Weights::open(path)?.rename(|key| key.strip_prefix("model.").map(String::from))?;
    Ok(Some((model, None)))
}
