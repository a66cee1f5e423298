use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use fatwood_hub::Hub;
use fatwood_nn::{Cpu, Network};
use fatwood_video_io::Frame;
use ndarray::{Array2, ArrayView4, Axis, Ix2};

use crate::engine::Engine;
use crate::error::{Error, ErrorKind};
use crate::{Architecture, Prediction, Preprocess, pretrained};

/// The largest file of class names.
const MAX_LABELS_BYTES: u64 = 32 << 20;

/// A network with the preprocessing that it expects and the names of its classes.
///
/// Any number of threads can label with one classifier, as [`Network::infer`] describes. Clones share the weights until
/// one of them changes its network.
#[derive(Clone, Debug)]
pub struct Classifier {
    engine: Engine,
    preprocess: Preprocess,
    labels: Arc<[String]>,
    /// What [`Classifier::save`] writes beside the weights.
    pub(crate) card: Option<Arc<pretrained::Card>>,
}

impl Classifier {
    /// Opens `hf:owner/name[@revision]`, a run folder, a folder that timm or transformers saved or, with the feature
    /// `onnx`, an `.onnx` file that holds its preprocessing.
    ///
    /// A Hugging Face model is downloaded once, into the cache that Python uses.
    pub fn open(model: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(model, &Hub::new())
    }

    /// [`Classifier::open`] with this hub's cache, endpoint and progress callback.
    pub fn open_with(model: impl AsRef<Path>, hub: &Hub) -> Result<Self, Error> {
        pretrained::open(model.as_ref(), None, hub)
    }

    /// [`Classifier::open`] for a model of an [architecture of your own](Architecture::new), whose layers no file holds.
    pub fn open_as(model: impl AsRef<Path>, architecture: Architecture) -> Result<Self, Error> {
        Self::open_as_with(model, architecture, &Hub::new())
    }

    /// [`Classifier::open_as`] with this hub's cache, endpoint and progress callback.
    pub fn open_as_with(
        model: impl AsRef<Path>,
        architecture: Architecture,
        hub: &Hub,
    ) -> Result<Self, Error> {
        pretrained::open(model.as_ref(), Some(architecture), hub)
    }

    /// Classes that `labels` does not name are called by their numbers.
    pub(crate) fn new(network: Network, preprocess: Preprocess, classes: usize, labels: Vec<String>) -> Self {
        let numbers = (labels.len()..).map(|index| index.to_string());
        let labels = labels.into_iter().chain(numbers).take(classes).collect();
        Self::with_engine(Engine::Native(network.into()), preprocess, labels)
    }

    pub(crate) fn with_engine(engine: Engine, preprocess: Preprocess, labels: Vec<String>) -> Self {
        Self { engine, preprocess, labels: labels.into(), card: None }
    }

    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        Self { engine: self.engine.with_cpu(cpu), ..self }
    }

    /// Renames the classes, as after fine-tuning. There must be a name for each.
    pub fn with_labels(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        let labels: Arc<[String]> = labels.into_iter().map(Into::into).collect();
        if labels.len() != self.labels.len() {
            let fault = format!("got {} names for {} classes", labels.len(), self.labels.len());
            return Err(Error::new(ErrorKind::Config, fault));
        }
        Ok(Self { labels, ..self })
    }

    /// Renames the classes from a text file with one name on each line. Empty lines do not count.
    pub fn with_labels_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let wrong = |fault: String| Error::new(ErrorKind::Config, fault).at(path.display());
        let read = File::open(path).and_then(|file| file.take(MAX_LABELS_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| wrong(error.to_string()))? as u64 > MAX_LABELS_BYTES {
            return Err(wrong(format!("is over {MAX_LABELS_BYTES} bytes")));
        }
        let (text, _, false) = encoding_rs::UTF_8.decode(&bytes) else {
            return Err(wrong("is not UTF-8 text".into()));
        };
        let names = text.split(['\n', '\r']).map(str::trim).filter(|name| !name.is_empty());
        self.with_labels(names).map_err(|error| error.at(path.display()))
    }

    /// The network, to save or inspect. An ONNX model has none.
    pub fn network(&self) -> Result<&Network, Error> {
        self.engine.network()
    }

    /// The network, to run or to give to a `Trainer`.
    pub fn network_mut(&mut self) -> Result<&mut Network, Error> {
        self.engine.network_mut()
    }

    /// The network alone.
    pub fn into_network(self) -> Result<Network, Error> {
        self.engine.into_network()
    }

    /// What is done to a picture before the network sees it.
    pub fn preprocess(&self) -> &Preprocess {
        &self.preprocess
    }

    /// The name of each class. A backbone has none until it gets a [head](Classifier::with_new_head).
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    pub(crate) fn threads(&self) -> usize {
        self.engine.threads()
    }

    /// Labels an image file.
    pub fn label_file(&self, path: impl AsRef<Path>) -> Result<Prediction, Error> {
        self.label_frame(&Frame::open(path)?)
    }

    /// Labels a picture.
    pub fn label_frame(&self, frame: &Frame) -> Result<Prediction, Error> {
        let input = self.preprocess.apply(frame)?.insert_axis(Axis(0));
        Ok(self.label_batch(input.view())?.remove(0))
    }

    /// Labels N,C,H,W inputs that are already [preprocessed](Preprocess::apply).
    pub fn label_batch(&self, inputs: ArrayView4<'_, f32>) -> Result<Vec<Prediction>, Error> {
        if self.labels.is_empty() {
            let fault =
                "the model is a backbone, with no classes: fine-tune it, or take its features with `embed`";
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        let logits = self.rows(inputs)?;
        if logits.ncols() != self.labels.len() {
            return Err(Error::new(ErrorKind::Network, "the network gives no score for each class"));
        }
        let from = if self.engine.gives_probabilities() {
            Prediction::from_probabilities
        } else {
            Prediction::from_logits
        };
        Ok(logits.outer_iter().map(|logits| from(logits, Arc::clone(&self.labels))).collect())
    }

    /// The network's outputs, which must be a row of finite numbers for each input.
    pub(crate) fn rows(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        let rows = self.engine.predict(inputs)?.into_dimensionality::<Ix2>();
        let rows =
            rows.map_err(|_| Error::new(ErrorKind::Network, "the network gives no row for each picture"))?;
        if !rows.iter().all(|value| value.is_finite()) {
            let key = self.network().ok().and_then(Network::first_not_finite);
            let cause = key.map(|key| format!(", because its {key} is not"));
            let fault = format!("the model's output is not finite{}", cause.unwrap_or_default());
            return Err(Error::new(ErrorKind::Network, fault));
        }
        Ok(rows)
    }
}
