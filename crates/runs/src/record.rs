//! `run.json`: what a run was started with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fatwood_datasets::Framing;
use fatwood_run_folder::FORMAT;
use fatwood_video_io::{Preprocess, read_config};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Training;
use crate::error::{Error, ErrorKind};
use crate::held_out::HeldOut;
use crate::settings::FIRST_EDITION;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub format: u64,
    /// The version that started the run. 0.1.0 as it was released wrote neither this nor the next two.
    pub fatwood: Option<String>,
    /// The working folder at the start, from which the settings' paths count.
    pub started_in: Option<String>,
    /// Of the pretrained model or the file that the run starts from, so that it is known at another place.
    pub first_weights: Option<String>,
    /// The commit of an `hf:` model.
    pub model_commit: Option<String>,
    /// With every default filled in.
    pub settings: Training,
    /// Of each split's samples, and of a frozen backbone: what a resumed run needs and the checkpoint lacks.
    pub fingerprints: BTreeMap<String, String>,
    pub input_shape: Vec<usize>,
    /// Whether the samples were floats, which are used as they are.
    pub floats: bool,
    /// For a model that takes pictures. Any other takes bytes divided by 255.
    pub preprocess: Option<Preprocess>,
    /// A detector has this in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub framing: Option<Framing>,
    pub classes: Vec<String>,
    /// The share of the training data that the run validates on. Version 0.1.0 drew it anew from the seed.
    pub held_out: Option<HeldOut>,
    /// The names of the samples that the run validates on, for a file of their own.
    #[serde(skip)]
    pub listing: String,
}

impl Record {
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let damaged = |error| ErrorKind::Folder.because(error);
        let config = read_config(path).map_err(damaged)?;
        match config.get("format").map_err(damaged)? {
            ..=FORMAT => {
                let mut record: Self = config.parse().map_err(damaged)?;
                record.settings.edition.get_or_insert(FIRST_EDITION);
                Ok(record)
            }
            newer => Err(ErrorKind::Folder.at(
                path,
                format!(
                    "has the format {newer}, and this version of fatwood reads up to {FORMAT}; update fatwood"
                ),
            )),
        }
    }

    /// The settings, in which a path that leads nowhere from the working folder counts from where the run was started.
    pub(crate) fn into_located_settings(self) -> Training {
        let mut settings = self.settings;
        let Some(origin) = self.started_in.map(PathBuf::from) else { return settings };
        let model = settings.architecture().is_none().then_some(&mut settings.model);
        for path in [model, Some(&mut settings.data), settings.val_data.as_mut(), settings.init.as_mut()]
            .into_iter()
            .flatten()
        {
            let there = origin.join(&*path);
            if !path.exists() && there.exists() {
                *path = there;
            }
        }
        settings
    }

    pub(crate) fn takes_pictures(&self) -> bool {
        self.preprocess.is_some() || self.framing.is_some()
    }

    pub(crate) fn settings(&self) -> Map<String, Value> {
        match serde_json::to_value(&self.settings) {
            Ok(Value::Object(settings)) => settings,
            _ => unreachable!("settings are a struct of plain values"),
        }
    }

    /// Together, fails unless all ranks describe the same run. Paths may differ from host to host.
    pub(crate) fn check_ranks(&self) -> Result<(), Error> {
        let ranks = &self.settings.ranks;
        ranks.agree("the data or the frozen weights", format_args!("{:?}", self.fingerprints))?;
        ranks.agree(
            "the held-out samples",
            format_args!("{:08x}", crc32fast::hash(format!("{:?}", self.held_out).as_bytes())),
        )?;
        ranks.agree("the classes", format_args!("{:?}", self.classes))?;
        ranks.agree("the preprocessing", format_args!("{:?}", self.preprocess))?;
        let mut settings = self
            .settings()
            .into_iter()
            .filter(|(key, _)| !["model", "data", "val_data", "init"].contains(&&**key));
        Ok(settings.try_for_each(|(key, value)| ranks.agree(&key, value))?)
    }

    /// Version 0.1.0 wrote U+FFFD for the bytes of a name that are not UTF-8.
    fn has_classes_of(&self, saved: &Self) -> bool {
        let is_same = |(now, before): (&String, &String)| now == before || before.contains('\u{fffd}');
        self.classes.len() == saved.classes.len() && self.classes.iter().zip(&saved.classes).all(is_same)
    }

    /// Fails unless the run that `self` describes is the one that was `saved` in `folder`.
    pub(crate) fn check_resumes(&self, saved: &Self, folder: &Path) -> Result<(), Error> {
        let parts = saved.fingerprints.keys().chain(self.fingerprints.keys());
        let mut parts = parts.filter(|part| saved.fingerprints.get(*part) != self.fingerprints.get(*part));
        let before = saved.settings();
        let now = self.settings();
        // Data and first weights are known by their fingerprints, so they may move.
        let same_start = saved.first_weights.is_some()
            && saved.first_weights == self.first_weights
            && saved.preprocess == self.preprocess;
        let may_move = |key: &str| match key {
            "model" => same_start && saved.settings.init.is_none() && self.settings.init.is_none(),
            "init" => same_start,
            "val_data" => saved.settings.val_data.is_some() && self.settings.val_data.is_some(),
            _ => key == "data",
        };
        let changed = before.iter().filter(|&(key, value)| !may_move(key) && now[key] != *value);
        let mut faults: Vec<_> =
            changed.map(|(key, value)| format!("{key} was {value}, not {}", now[key])).collect();
        if faults.is_empty() {
            let data = self.settings.data.display();
            let model = self.settings.model.display();
            faults.extend(match parts.next().map(String::as_str) {
                Some("backbone") => Some(format!("the first weights of {model} were others")),
                Some("validation") if self.settings.val_data.is_some() => {
                    Some("the validation data was not what it is now".into())
                }
                Some(split) => Some(format!("the {split} data was not what {data} holds now")),
                None => {
                    (!self.has_classes_of(saved)).then(|| format!("the classes were not those of {data}"))
                }
            });
        }
        match faults.is_empty() {
            true => Ok(()),
            false => {
                Err(ErrorKind::Changed
                    .at(folder, format!("cannot resume: in this run {}", faults.join("; "))))
            }
        }
    }
}
