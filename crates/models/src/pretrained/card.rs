//! A model's configuration files as they were published, so that a tuned model is saved in the form it came in.

use std::path::Path;

use fatwood_nn::Sequential;
use fatwood_run_folder::Finished;
use serde_json::{Map, Value};

use super::files::{Document, Files};
use super::keys::{Findings, Keys, listed};
use super::{Recipe, timm, transformers, typed, unsupported, wrong};
use crate::architectures::towers::TextTower;
use crate::error::{Error, ErrorKind};
use crate::{Architecture, Preprocess, Problem};

pub(super) const CONFIG: &str = "config.json";
pub(super) const PROCESSOR: &str = "preprocessor_config.json";
/// The file of transformers' processors of several parts, and the key of an image processor in it, which overrules
/// [`PROCESSOR`].
const PARTS: &str = "processor_config.json";
const PART: &str = "image_processor";

#[derive(Clone, Debug)]
pub(crate) struct Card {
    config: Document,
    /// transformers has one, and timm has none.
    processor: Option<Document>,
    /// The architecture that the files name, if it is not a built-in one.
    own: Option<Architecture>,
}

impl Card {
    /// Reads the files, and names each key that is not followed: in an error, unless it is known to change nothing.
    pub(super) fn read(
        files: &Files,
        own: Option<Architecture>,
        run: Option<&Finished>,
    ) -> Result<(Self, Recipe), Error> {
        let mut card = Self { config: files.document(CONFIG)?, processor: None, own };
        if own.is_none()
            && card.config.object.contains_key("model_type")
            && !timm::is_wrapped(&card.config.object)
        {
            // A family that does not run here may have no image processor at all.
            transformers::family(&card.config.object).map_err(|error| card.config.blame(error))?;
            card.processor = Some(image_processor(files)?);
        }
        if let Some(run) = run {
            card = card.trained_in(run);
        }
        let (recipe, findings) = card.reading()?;
        let documents = [Some(&mut card.config), card.processor.as_mut()].into_iter().flatten();
        for (document, found) in documents.zip(findings) {
            name_unfollowed(document, found, run.is_some())?;
            document.path = None;
        }
        Ok((card, recipe))
    }

    /// fatwood 0.1.0 passed over some keys, and copied them into its runs, of which they are not true.
    fn trained_in(mut self, run: &Finished) -> Self {
        transformers::forget_unfollowed(&mut self.config.object);
        if run.multi_label {
            self.config.object.insert("problem_type".into(), serde_json::json!(Problem::MultiLabel));
        }
        let mut plain = self.clone();
        let Some(processor) = &mut plain.processor else { return self };
        transformers::processor::forget_unfollowed(&self.config.object, &mut processor.object);
        let is_true = |card: &Self| card.preprocess().is_ok_and(|it| Some(it) == run.preprocess);
        if !is_true(&self) && is_true(&plain) { plain } else { self }
    }

    /// timm's form, for a network that came with no files.
    pub(crate) fn native(architecture: Architecture, preprocess: &Preprocess) -> Result<Self, Error> {
        let config = Document { object: timm::describe(architecture, preprocess)?, path: None };
        let card = Self { config, processor: None, own: Some(architecture).filter(Architecture::is_own) };
        if card.preprocess()? != *preprocess {
            return Err(unsupported("preprocessing that timm's configuration cannot describe"));
        }
        Ok(card)
    }

    /// From what [`Card::into_objects`] gave.
    pub(super) fn of_objects(
        config: Map<String, Value>,
        processor: Option<Map<String, Value>>,
        own: Option<Architecture>,
    ) -> Self {
        let document = |object| Document { object, path: None };
        Self { config: document(config), processor: processor.map(document), own }
    }

    /// The model's configuration and its processor's, to be kept within another file.
    pub(super) fn into_objects(self) -> (Map<String, Value>, Option<Map<String, Value>>) {
        (self.config.object, self.processor.map(|processor| processor.object))
    }

    /// What the saved files would be read as.
    pub(crate) fn preprocess(&self) -> Result<Preprocess, Error> {
        Ok(self.recipe()?.preprocess)
    }

    /// The layers that the saved files would be read as.
    pub(crate) fn layers(&self) -> Result<Sequential, Error> {
        Ok(self.recipe()?.layers)
    }

    /// The name of the layer that gives the scores.
    pub(crate) fn head(&self) -> Result<&'static str, Error> {
        Ok(self.recipe()?.head)
    }

    pub(crate) fn tuning_rate(&self) -> Result<f64, Error> {
        Ok(self.recipe()?.tuning_rate)
    }

    pub(crate) fn unapplied_keys(&self) -> Vec<String> {
        self.reading()
            .into_iter()
            .flat_map(|(_, findings)| findings)
            .flat_map(|found| found.unapplied)
            .collect()
    }

    /// That of a CLIP or a SigLIP, unless the files are a classifier's.
    pub(super) fn text_tower(&self) -> Option<TextTower> {
        let towers = transformers::family(&self.config.object).ok()?.towers()?;
        self.recipe().ok().filter(|recipe| recipe.classes == 0)?;
        read(&self.config, &mut Findings::default(), |keys| transformers::towers::text_tower(towers, keys))
            .ok()
    }

    /// The model's configuration in one line, with its keys in order.
    pub(crate) fn config_text(&self) -> String {
        let mut config = Value::from(self.config.object.clone());
        config.sort_all_objects();
        config.to_string()
    }

    pub(crate) fn is_own(&self) -> bool {
        self.own.is_some()
    }

    fn recipe(&self) -> Result<Recipe, Error> {
        Ok(self.reading()?.0)
    }

    /// What the files say, and what was not followed in the model's and in the processor's.
    fn reading(&self) -> Result<(Recipe, [Findings; 2]), Error> {
        let config = &self.config;
        let mut in_config = Findings::default();
        let mut in_processor = Findings::default();
        let recipe = match &self.processor {
            None => read(config, &mut in_config, |keys| timm::recipe(keys, self.own))?,
            Some(processor) => {
                let object = transformers::processor::with_defaults(&config.object, &processor.object);
                let (class, object) = object.map_err(|error| processor.blame(error))?;
                let processor = Document { object, path: processor.path.clone() };
                let preprocess = read(&processor, &mut in_processor, |keys| class.preprocess(keys))?;
                let family = transformers::family(&config.object)?;
                let recipe = read(config, &mut in_config, |keys| family.recipe(keys, preprocess))?;
                transformers::set_aside_unread(&config.object, &mut in_config);
                transformers::set_aside_unread(&config.object, &mut in_processor);
                recipe
            }
        };
        Ok((recipe, [in_config, in_processor]))
    }

    /// The same, for a square crop of `side`.
    pub(crate) fn resized(&self, side: usize) -> Result<Self, Error> {
        let [channels, height, width] = self.preprocess()?.shape();
        let mut card = self.clone();
        let config = &mut card.config.object;
        match &mut card.processor {
            Some(processor) => {
                transformers::processor::scale(config, &mut processor.object, side, height)?;
                transformers::resize(config, [side, width.saturating_mul(side) / height])?;
            }
            None => timm::resize(config, [channels, side, side]),
        }
        Ok(card)
    }

    /// The same, for whole pictures that are squashed to `size`. All of the libraries can say that for any size.
    pub(crate) fn squashed(&self, size @ [height, width]: [usize; 2]) -> Result<Self, Error> {
        let [channels, ..] = self.preprocess()?.shape();
        let mut card = self.clone();
        let config = &mut card.config.object;
        match &mut card.processor {
            Some(processor) => {
                transformers::processor::squash(config, &mut processor.object, size)?;
                transformers::resize(config, size)?;
            }
            None => timm::squash(config, [channels, height, width]),
        }
        Ok(card)
    }

    /// The same, for our weights with outputs of these names and this meaning. None are a backbone's.
    pub(crate) fn labelled(&self, labels: &[String], problem: Problem) -> Result<Self, Error> {
        let [_, height, width] = self.preprocess()?.shape();
        let mut card = self.clone();
        let config = &mut card.config.object;
        if self.processor.is_some() {
            transformers::relabel(config, labels)?;
            transformers::resize(config, [height, width])?;
        } else {
            timm::relabel(config, labels);
        }
        let problem = problem.with_outputs(labels.len());
        if problem != Problem::SingleLabel || config.contains_key("problem_type") {
            config.insert("problem_type".into(), serde_json::json!(problem));
        }
        Ok(card)
    }

    /// The same, with this rate of stochastic depth, if the network has such a setting.
    pub(crate) fn with_stochastic_depth(mut self, rate: f32) -> Option<Self> {
        let config = &mut self.config.object;
        match self.processor {
            Some(_) => {
                config.insert(transformers::family(config).ok()?.stochastic_depth?.into(), typed(rate))
            }
            None => {
                let architecture: Architecture = config.get("architecture")?.as_str()?.parse().ok()?;
                architecture.rates().filter(|_| self.own.is_none())?;
                timm::arguments_in(config).insert(timm::STOCHASTIC_DEPTH.into(), typed(rate))
            }
        };
        Some(self)
    }

    /// Writes the files.
    pub(crate) fn save(&self, folder: &Path) -> Result<(), Error> {
        if let Some(processor) = &self.processor {
            let parts = Files::Folder(folder).optional_document(PARTS)?;
            if let Some(mut parts) = parts.filter(|parts| parts.object.contains_key(PART)) {
                parts.object.insert(PART.into(), processor.object.clone().into());
                parts.write(&folder.join(PARTS))?;
            }
            processor.write(&folder.join(PROCESSOR))?;
        }
        self.config.write(&folder.join(CONFIG))
    }
}

/// Names the keys that a reading did not follow. Unknown ones are an error, unless the document `is_a_runs`.
pub(super) fn name_unfollowed(document: &Document, found: Findings, is_a_runs: bool) -> Result<(), Error> {
    let Findings { unknown, mut unread, .. } = found;
    if !is_a_runs && !unknown.is_empty() {
        let keys = listed(&unknown);
        let fault = format!("it is not known what these keys change: {keys}; remove any that change nothing");
        return Err(document.blame(Error::new(ErrorKind::Unsupported, fault)));
    }
    unread.extend(unknown);
    if !unread.is_empty() {
        log::warn!("{}", document.blame(wrong(format!("these keys have no effect: {}", listed(&unread)))));
    }
    Ok(())
}

pub(super) fn read<T>(
    document: &Document,
    found: &mut Findings,
    reader: impl FnOnce(&mut Keys) -> Result<T, Error>,
) -> Result<T, Error> {
    Keys::read(document.object.clone(), found, reader).map_err(|error| document.blame(error))
}

/// The other keys of [`PARTS`] are for text and sound, which no classifier of pictures takes.
pub(super) fn image_processor(files: &Files) -> Result<Document, Error> {
    let mut parts = files.optional_document(PARTS)?.unwrap_or_default();
    match parts.object.remove(PART) {
        None | Some(Value::Null) => files.document(PROCESSOR),
        Some(Value::Object(object)) => Ok(Document { object, path: parts.path }),
        Some(_) => Err(parts.blame(wrong(format!("`{PART}` must be an object")))),
    }
}
