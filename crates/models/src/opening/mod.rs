//! A model by any of its names, with what its files do not say.

mod onnx;
mod shorthands;
mod unfinished;

use std::path::{Path, PathBuf};

use fatwood_hub::Hub;
use fatwood_nn::{Device, Network};
use fatwood_run_folder::tuned_file;

use self::unfinished::Rebuilder;
use crate::onnx::is_named_so;
use crate::pretrained::text::TextFiles;
use crate::pretrained::{self, Classified, Designed, Loaded};
use crate::words::Words;
use crate::{
    Architecture, Checkpoint, Classifier, Detector, Embedder, Error, ErrorKind, Predictor, PreprocessChanges,
    TextEmbedder, read_lines,
};

/// The extensions of files that hold weights and nothing else.
const WEIGHTS: [&str; 6] = ["bin", "ckpt", "pt", "pth", "safetensors", "tar"];
/// The most unfinished runs that may each start from the next. Renamed folders can make a circle of them.
const MAX_BASES: usize = 8;

/// Starts to open whatever [`Classifier::open`] does, an ONNX file that does not hold its preprocessing, or an
/// [`Architecture`] with [weights of your own](Open::weights).
///
/// ```no_run
/// let model = fatwood_models::open("resnet34").weights("last.ckpt").labels_file("names.txt").build()?;
/// println!("{}", model.label_file("cat.jpg")?.top(1)[0].label);
/// # Ok::<(), fatwood_models::Error>(())
/// ```
pub fn open(model: impl Into<PathBuf>) -> Open {
    Open {
        model: model.into(),
        weights: None,
        prefix: None,
        labels: None,
        template: None,
        device: None,
        changes: PreprocessChanges::default(),
        own: None,
        hub: Hub::new(),
        depth: 0,
    }
}

/// The arguments of an [`open`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Open {
    model: PathBuf,
    weights: Option<PathBuf>,
    prefix: Option<String>,
    labels: Option<PathBuf>,
    template: Option<String>,
    device: Option<Device>,
    changes: PreprocessChanges,
    own: Option<Architecture>,
    hub: Hub,
    /// How many unfinished runs this model is opened for.
    depth: usize,
}

impl Open {
    /// Takes the weights of the architecture that is named from this [checkpoint](Checkpoint), and gives it that
    /// architecture's usual preprocessing.
    pub fn weights(self, path: impl Into<PathBuf>) -> Self {
        Self { weights: Some(path.into()), ..self }
    }

    /// Takes the network under this prefix, if the checkpoint has several.
    pub fn weights_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: Some(prefix.into()), ..self }
    }

    /// Names the classes as [`Classifier::with_labels_file`] does. A CLIP or a SigLIP gets them
    /// [in words](Classifier::with_words).
    pub fn labels_file(self, path: impl Into<PathBuf>) -> Self {
        Self { labels: Some(path.into()), ..self }
    }

    /// Puts each label in words, and each text that is embedded, [in this sentence](Classifier::with_template).
    pub fn template(self, template: impl Into<String>) -> Self {
        Self { template: Some(template.into()), ..self }
    }

    /// Computes the features of labels in words on `device`, instead of on all cores.
    pub fn words_on(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Changes the preprocessing of an ONNX file or a checkpoint. Any other model has its own.
    pub fn preprocess(self, changes: PreprocessChanges) -> Self {
        Self { changes, ..self }
    }

    /// The model has this [architecture of your own](Architecture::new).
    pub fn own_architecture(self, architecture: Architecture) -> Self {
        Self { own: Some(architecture), ..self }
    }

    /// Uses this hub's cache, endpoint and progress callback.
    pub fn hub(self, hub: Hub) -> Self {
        Self { hub, ..self }
    }

    /// The model as a classifier of pictures.
    pub fn build(&self) -> Result<Classifier, Error> {
        self.predictor()?.try_into()
    }

    /// The model, whether it is a classifier or a [detector](crate::Detector).
    pub fn predictor(&self) -> Result<Predictor, Error> {
        let model = match self.checkpoint()? {
            Some(checkpoint) => {
                checkpoint.classifier(self.changes.apply(Some(&checkpoint.preprocess()?))?)?.into()
            }
            None => self.configured()?,
        };
        match model {
            Predictor::Classifier(model) => self.labelled(model).map(Predictor::from),
            _ if self.template.is_some() => Err(Words::absent(Some(&self.model))),
            model => self.labels.iter().try_fold(model, Predictor::with_labels_file),
        }
    }

    fn labelled(&self, model: Classifier) -> Result<Classifier, Error> {
        let model = self.template.iter().try_fold(model, |model, it| model.with_template(it))?;
        match &self.labels {
            Some(path) if model.reads_words() => {
                self.device.iter().cloned().fold(model, Classifier::with_device).with_words(read_lines(path)?)
            }
            path => path.iter().try_fold(model, Classifier::with_labels_file),
        }
    }

    /// The text tower of a CLIP or a SigLIP. The other is not loaded.
    pub fn text_embedder(&self) -> Result<TextEmbedder, Error> {
        let words =
            Words::required(TextFiles::find(&self.model, &self.hub)?.map(Words::new), Some(&self.model))?;
        self.template.iter().try_fold(words, |words, it| words.with_template(it))?.embedder()
    }

    /// The model's network alone. Unlike [`Open::build`], this also opens an unfinished run on floats.
    pub fn network(&self) -> Result<Network, Error> {
        match Rebuilder::find(&self.model)?.filter(|run| !run.takes_pictures()) {
            Some(run) => run.network(self),
            None => match self.predictor()? {
                Predictor::Classifier(model) => model.into_trainable()?.into_network(),
                Predictor::Detector(model) => model.engine.into_network(),
            },
        }
    }

    /// The model up to its head, for squares of `side` pixels if that is given. A checkpoint's head may be of any kind.
    pub fn embedder(&self, side: Option<usize>) -> Result<Embedder, Error> {
        let Some(checkpoint) = self.checkpoint()? else {
            return Embedder::new(side.into_iter().try_fold(self.build()?, Classifier::with_image_size)?);
        };
        let preprocess = self.changes.apply(Some(&checkpoint.preprocess()?))?;
        let preprocess = side.into_iter().try_fold(preprocess, |usual, side| usual.with_size([side; 2]))?;
        Embedder::new(match checkpoint.classes() {
            Some(_) => checkpoint.classifier(preprocess)?,
            None => checkpoint.backbone(preprocess)?,
        })
    }

    /// The model from arrays to arrays. An ONNX file may be any, and runs on rten where the engine lacks an operator
    /// only if it `may_fall_back`.
    #[cfg(feature = "onnx")]
    pub fn runner(&self, may_fall_back: bool) -> Result<crate::Runner, Error> {
        use fatwood_onnx::Graph;

        Ok(match self.onnx_file(true).filter(|_| self.weights.is_none()) {
            Some(file) if may_fall_back => Graph::open(file)?.into(),
            Some(file) => Graph::open_without_fallback(file)?.into(),
            None => self.predictor()?.into(),
        })
    }

    fn architecture(&self) -> Result<Architecture, Error> {
        self.architecture_named(&self.model)
    }

    pub(crate) fn architecture_named(&self, name: &Path) -> Result<Architecture, Error> {
        let name = name.to_string_lossy();
        self.own.filter(|own| own.name() == name).map_or_else(|| name.parse(), Ok)
    }

    /// How to open the `model` that this one, an unfinished run, started from.
    pub(crate) fn base(&self, model: PathBuf) -> Result<Self, Error> {
        if self.depth == MAX_BASES {
            return Err(Error::new(ErrorKind::Config, "the runs start from each other"));
        }
        Ok(Self { own: self.own, hub: self.hub.clone().update(false), depth: self.depth + 1, ..open(model) })
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, Error> {
        let Some(path) = &self.weights else {
            return match self.prefix {
                Some(_) => Err(Error::new(ErrorKind::Config, "a prefix is for a checkpoint: give --weights")),
                None => Ok(None),
            };
        };
        let architecture =
            self.architecture().map_err(|error| error.at("--weights go with an architecture"))?;
        if let Some(folder) = path.parent().filter(|_| has_config(path)) {
            let folder = if folder == "" { Path::new(".") } else { folder }.display();
            log::warn!(
                "{folder} has a config.json, whose preprocessing and classes only `--model {folder}` takes"
            );
        }
        Checkpoint::open(architecture, path, self.prefix.as_deref()).map(Some)
    }

    /// The file to run, if the model is ONNX. It must be named so, unless `any_name` will do.
    fn onnx_file(&self, any_name: bool) -> Option<PathBuf> {
        let model = &self.model;
        if model.is_dir() {
            return tuned_file(model);
        }
        let is_named = is_named_so(model) && !model.to_string_lossy().starts_with("hf:");
        (is_named || any_name && model.is_file() && !is_weights(model)).then(|| model.clone())
    }

    /// A model that is no checkpoint.
    fn configured(&self) -> Result<Predictor, Error> {
        let is_changed = self.changes != PreprocessChanges::default();
        if let Some(file) = self.onnx_file(is_changed) {
            return onnx::open(&file, &self.changes);
        }
        let model = match Rebuilder::find(&self.model)? {
            Some(run) => run.predictor(self)?,
            None => self.pretrained().map_err(|error| self.advised(error))?,
        };
        if let Predictor::Detector(detector) = model {
            return detector.changed(&self.changes).map(Predictor::from);
        }
        if is_changed {
            let fault = "--resize and its like are for an ONNX file or --weights, and this model has its own preprocessing";
            return Err(Error::new(ErrorKind::Config, fault).at(self.model.display()));
        }
        Ok(model)
    }

    /// A model from a folder of its files, or from Hugging Face.
    fn pretrained(&self) -> Result<Predictor, Error> {
        Ok(match pretrained::load(&self.model, self.own, &self.hub)? {
            Loaded::Classifier(loaded) => {
                let Classified { network, preprocess, classes, labels, problem, card, text } = *loaded;
                let mut model =
                    Classifier::new(network, preprocess, classes, labels).solving(problem).with_card(card);
                model.name = Some(self.model.clone());
                model.words = text.map(Words::new);
                model.into()
            }
            Loaded::Detector(loaded) => {
                let Designed { design, network, framing, labels } = *loaded;
                let mut model = Detector::designed(design, network, framing, labels);
                model.name = self.model.clone();
                model.into()
            }
        })
    }

    /// The error, with the way on if the model is only half of one.
    fn advised(&self, error: Error) -> Error {
        let model = self.model.display();
        let fault = if self.model.is_file() && is_weights(&self.model) && !has_config(&self.model) {
            format!(
                "{error} (for weights alone, name their architecture: `--model resnet18 --weights {model}`, \
                 or --init in `train`)"
            )
        } else if !self.model.exists() && self.architecture().is_ok() {
            format!(
                "{model} is an architecture, with no weights; give a checkpoint of your own with --weights, \
                 or a pretrained model such as `hf:timm/resnet18.a1_in1k`"
            )
        } else {
            return error;
        };
        Error::new(error.kind(), fault)
    }
}

fn has_config(weights: &Path) -> bool {
    weights.with_file_name("config.json").is_file()
}

fn is_weights(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| WEIGHTS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
