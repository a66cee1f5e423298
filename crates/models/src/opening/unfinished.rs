//! The model of a run that was stopped or killed, or is still going.
//!
//! Such a folder has its record and its checkpoints, but no configuration, and of a frozen network only the head. So
//! the model is put together as the run did it, from the one that it started with.

use std::path::Path;

use fatwood_images::Framing;
use fatwood_nn::Network;
use fatwood_run_folder::{CONFIG, Start, Unfinished};
use fatwood_trainer::Model;

use crate::{Architecture, Checkpoint, Classifier, Error, ErrorKind, Open, Predictor, Problem};

/// Makes the model of an unfinished run.
pub(super) struct Rebuilder {
    run: Unfinished,
}

impl Rebuilder {
    /// The run in `folder`, if it is unfinished and has saved any weights.
    pub(super) fn find(folder: &Path) -> Result<Option<Self>, Error> {
        Ok(Unfinished::find(folder)
            .map_err(|error| Error::new(ErrorKind::Config, error))?
            .map(|run| Self { run }))
    }

    pub(super) fn takes_pictures(&self) -> bool {
        self.run.preprocess.is_some() || self.run.framing.is_some()
    }

    /// `opening` is how the run itself was to be opened.
    pub(super) fn predictor(&self, opening: &Open) -> Result<Predictor, Error> {
        let Unfinished { start, classes, framing, .. } = &self.run;
        let Some([_, height, width]) = framing.as_ref().and_then(Framing::shape) else {
            return self.classifier(opening).map(Predictor::from);
        };
        let first = || -> Result<_, Error> {
            let base = match self.architecture(opening) {
                Some(architecture) => {
                    // The checkpoint has every weight, but its keys are under the detector's.
                    let architecture = architecture.fitting(&self.run.weights);
                    Classifier::untrained(architecture, architecture.preprocess()?, classes, start.seed)?
                        .into()
                }
                None => self.base(opening)?.predictor()?,
            };
            base.into_detector(classes, [height, width], start.seed)
        };
        let mut model = first().map_err(|error| self.blame(error))?;
        self.load(model.network_mut()?)?;
        model.name = self.run.folder.clone();
        Ok(model.into())
    }

    fn classifier(&self, opening: &Open) -> Result<Classifier, Error> {
        let mut model = self.first_model(opening).map_err(|error| self.blame(error))?;
        self.load(model.network_mut()?)?;
        model.name = Some(self.run.folder.clone());
        model.with_problem(if self.run.start.multi_label {
            Problem::MultiLabel
        } else {
            Problem::SingleLabel
        })
    }

    /// For a run that does not [take pictures](Self::takes_pictures).
    pub(super) fn network(&self, opening: &Open) -> Result<Network, Error> {
        let Unfinished { start, classes, input_shape, .. } = &self.run;
        let first = || {
            let architecture = opening.architecture_named(&start.model)?;
            let mut network =
                architecture.fitting(&self.run.weights).network(classes.len(), input_shape, start.seed)?;
            self.frozen_init(architecture)?.into_iter().try_for_each(|init| init.load_into(&mut network))?;
            Ok(network)
        };
        let mut network = first().map_err(|error| self.blame(error))?;
        self.load(&mut network)?;
        Ok(network)
    }

    /// The model before the first step, but for the values of the layers that learn.
    fn first_model(&self, opening: &Open) -> Result<Classifier, Error> {
        let Unfinished { start, classes, preprocess, .. } = &self.run;
        let floats = "it was trained on floats or rows, which no picture is known to map to";
        let preprocess = preprocess.clone().ok_or_else(|| Error::new(ErrorKind::Unsupported, floats))?;
        if let Some(architecture) = self.architecture(opening) {
            let init = self.frozen_init(architecture)?;
            let architecture =
                init.as_ref().map_or(architecture.fitting(&self.run.weights), Checkpoint::architecture);
            let mut model = Classifier::untrained(architecture, preprocess, classes, start.seed)?;
            if let Some(init) = init {
                init.load_into(model.network_mut()?)?;
            }
            return Ok(model);
        }

        let changes = start.preprocess.clone().map(serde_json::from_value).transpose();
        let changes = changes.map_err(|error| Error::new(ErrorKind::Config, error))?;
        let model = self.base(opening)?.preprocess(changes.unwrap_or_default()).build()?;
        let model = match (start.image_size, start.image_width) {
            (Some(height), Some(width)) => model.with_image_squashed([height, width])?,
            (Some(side), None) => model.with_image_size(side)?,
            (None, _) => model,
        };
        let mut model = model.with_new_head(classes, start.seed)?;
        model.preprocess = preprocess;
        Ok(model)
    }

    /// The architecture that the run started from, if it was no saved model.
    fn architecture(&self, opening: &Open) -> Option<Architecture> {
        let Start { model, init, .. } = &self.run.start;
        let is_folder = init.is_none() && self.run.located(model).join(CONFIG).is_file();
        opening
            .architecture_named(model)
            .ok()
            .filter(|it| it.is_own() || it.reserves_its_name() || !is_folder)
    }

    /// How to open the saved model that it started from.
    fn base(&self, opening: &Open) -> Result<Open, Error> {
        let Unfinished { start, model_commit, .. } = &self.run;
        let name = start.model.to_string_lossy();
        let id = name.split_once('@').map_or(&*name, |(id, _)| id);
        let pinned = model_commit.as_ref().map(|commit| format!("{id}@{commit}").into());
        opening.base(pinned.unwrap_or_else(|| self.run.located(&start.model)))
    }

    /// The first weights, if the run kept some of them.
    fn frozen_init(&self, architecture: Architecture) -> Result<Option<Checkpoint>, Error> {
        let Unfinished { start, backbone_checksum, .. } = &self.run;
        let init = start.init.as_ref().filter(|_| backbone_checksum.is_some());
        init.map(|init| {
            Checkpoint::open(architecture, self.run.located(init), start.weights_prefix.as_deref())
        })
        .transpose()
    }

    fn load(&self, network: &mut Network) -> Result<(), Error> {
        if let Some(fingerprint) = &self.run.backbone_checksum {
            let (backbone, mut head) = network.split_before(network.head().unwrap_or_default())?;
            let checksum = crc32fast::hash(bytemuck::cast_slice(backbone.memory().weights()));
            if format!("{checksum:08x}") != *fingerprint {
                return Err(self.blame(Error::new(ErrorKind::Files, "its weights have changed since")));
            }
            head.load(&self.run.weights)?;
            network.copy_from(&head)?;
        } else {
            network.load(&self.run.weights)?;
        }
        log::warn!("{}", self.run.caveat());
        Ok(())
    }

    fn blame(&self, error: Error) -> Error {
        let Start { model, init, .. } = &self.run.start;
        let first = init.as_ref().unwrap_or(model).display();
        let folder = self.run.folder.display();
        error.at(format_args!(
            "{folder}: the run is not finished, and cannot be built from its first model, {first}"
        ))
    }
}
