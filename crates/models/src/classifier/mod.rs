mod words;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatwood_nn::{Cpu, Device, Network, Profile};
use fatwood_video_io::Frame;
use ndarray::{Array2, ArrayView4, Axis, Ix2, concatenate};

use crate::engine::Engine;
use crate::error::{Error, ErrorKind};
use crate::pretrained::imagenet::thousand;
use crate::words::Words;
use crate::{Prediction, Preprocess, Problem, pretrained, read_lines};

/// A network with the preprocessing that it expects and the names of its classes.
///
/// Any number of threads can label with one classifier, as [`Network::infer`] describes. Clones share the weights until
/// one of them changes its network.
#[derive(Clone, Debug)]
pub struct Classifier {
    pub(crate) engine: Engine,
    pub(crate) preprocess: Preprocess,
    labels: Arc<[String]>,
    /// As many as there are labels, but for one output that stands for two classes.
    outputs: usize,
    problem: Problem,
    /// What it was opened as, for messages.
    pub(crate) name: Option<PathBuf>,
    /// What [`Classifier::save`] writes beside the weights.
    pub(crate) card: Option<Arc<pretrained::Card>>,
    /// The other half of a model of pictures and text.
    pub(crate) words: Option<Words>,
    /// The ONNX file that its network was made of.
    #[cfg(feature = "onnx")]
    pub(crate) tunable: Option<Arc<fatwood_onnx::Tunable>>,
}

impl Classifier {
    /// Classes that `labels` does not name are called by their numbers.
    pub(crate) fn new(network: Network, preprocess: Preprocess, classes: usize, labels: Vec<String>) -> Self {
        let numbers = (labels.len()..).map(|index| index.to_string());
        let labels = labels.into_iter().chain(numbers).take(classes).collect();
        Self::with_engine(Engine::Native(network.into()), preprocess, labels)
    }

    pub(crate) fn with_engine(engine: Engine, preprocess: Preprocess, labels: Vec<String>) -> Self {
        let outputs = labels.len();
        let problem = Problem::SingleLabel.with_outputs(outputs);
        Self {
            engine,
            preprocess,
            labels: labels.into(),
            outputs,
            problem,
            name: None,
            card: None,
            words: None,
            #[cfg(feature = "onnx")]
            tunable: None,
        }
    }

    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        self.with_device(cpu.into())
    }

    /// Computes on `device`, which may be a GPU.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        Self { engine: self.engine.with_device(device), ..self }
    }

    /// Renames the classes, as after fine-tuning. There must be a name for each.
    ///
    /// A classifier with one output also takes two names: its sigmoid is then the probability of the second class, and
    /// the first gets the rest.
    pub fn with_labels(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        let labels: Arc<[String]> = labels.into_iter().map(Into::into).collect();
        let is_binary = self.outputs == 1 && self.problem != Problem::Regression;
        if labels.len() != self.outputs && !(is_binary && labels.len() == 2) {
            let fault = format!("got {} names for {} classes", labels.len(), self.outputs);
            return Err(Error::new(ErrorKind::Config, fault));
        }
        Ok(Self { labels, ..self })
    }

    /// Says what the outputs mean, as after training with another loss. [`Classifier::save`] and
    /// [`Classifier::export`] store it.
    ///
    /// # Errors
    /// If an ONNX graph's own last operator says otherwise, or one output has the names of two classes.
    pub fn with_problem(self, problem: Problem) -> Result<Self, Error> {
        let problem = problem.with_outputs(self.outputs);
        if problem != self.problem && (self.engine.gives_probabilities() || self.labels.len() != self.outputs)
        {
            let fault = format!("the model gives the scores of {:?}, not of {problem:?}", self.problem());
            return Err(self.error(ErrorKind::Config, fault));
        }
        Ok(self.solving(problem))
    }

    /// The same classes and scores, from another engine.
    #[cfg(feature = "onnx")]
    pub(crate) fn on(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    pub(crate) fn solving(self, problem: Problem) -> Self {
        Self { problem: problem.with_outputs(self.outputs), ..self }
    }

    /// Renames the classes from a text file with one name on each line. Empty lines do not count.
    pub fn with_labels_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        self.with_labels(read_lines(path)?).map_err(|error| error.at(path.display()))
    }

    /// The network, to save or inspect. An ONNX model has none until it is [made trainable](Classifier::into_trainable).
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

    /// Where the time of labelling went, unless rten did it.
    pub fn profile(&self) -> Option<Profile> {
        self.engine.profile()
    }

    /// What is done to a picture before the network sees it.
    pub fn preprocess(&self) -> &Preprocess {
        &self.preprocess
    }

    /// The name of each class. A backbone has none until it gets a [head](Classifier::with_new_head).
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// What its scores mean.
    pub fn problem(&self) -> Problem {
        if self.labels.len() == self.outputs { self.problem } else { Problem::SingleLabel }
    }

    /// The name of each of the network's outputs, and what they mean.
    pub(crate) fn outputs(&self) -> (&[String], Problem) {
        (&self.labels[self.labels.len() - self.outputs..], self.problem)
    }

    /// How many threads it computes on.
    pub fn threads(&self) -> usize {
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
        let (rows, problem) = if self.engine.gives_probabilities() && self.labels.len() == self.outputs {
            (self.class_rows(inputs)?, None)
        } else {
            (self.logits(inputs)?, Some(self.problem()))
        };
        let scores = rows.outer_iter().map(|row| problem.map_or_else(|| row.to_vec(), |it| it.scores(row)));
        Ok(scores.map(|scores| Prediction::new(scores, Arc::clone(&self.labels), self.problem())).collect())
    }

    /// For each of N,C,H,W [preprocessed](Preprocess::apply) inputs, a finite logit for each label, of which the
    /// [problem](Classifier::problem) makes its scores. An ONNX graph's own softmax or sigmoid is undone.
    pub fn logits(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        let mut logits = self.class_rows(inputs)?;
        if self.engine.gives_probabilities() {
            logits.mapv_inplace(|probability| self.problem.logit(probability));
        }
        if self.labels.len() != self.outputs {
            // The softmax of 0 and a logit ends in that logit's sigmoid.
            logits = concatenate![Axis(1), Array2::zeros(logits.dim()), logits];
        }
        Ok(logits)
    }

    pub(crate) fn check_head(&self) -> Result<(), Error> {
        let fault = match self.words {
            Some(_) => "the model takes its classes in words: give --labels a file with one on each line",
            None => {
                "the model is a backbone, with no classes: fine-tune it, or take its features with `embed`"
            }
        };
        if self.labels.is_empty() { Err(self.error(ErrorKind::Unsupported, fault)) } else { Ok(()) }
    }

    fn class_rows(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        self.check_head()?;
        let rows = self.rows(inputs)?;
        if rows.ncols() != self.outputs {
            return Err(self.error(ErrorKind::Network, "the network gives no score for each class"));
        }
        Ok(rows)
    }

    /// A fault of the model's, under its name if it has one.
    pub(crate) fn error(&self, kind: ErrorKind, fault: impl Into<String>) -> Error {
        let error = Error::new(kind, fault.into());
        match &self.name {
            Some(name) => error.at(name.display()),
            None => error,
        }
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

impl Classifier {
    /// A clone for each of its threads, which computes on the one thread that calls it. All share the weights.
    ///
    /// With work for them all, they get more done than threads that share each batch and so wait for each other. A
    /// model whose passes cannot run side by side, such as one on a GPU or a file that rten runs, gives one plain clone.
    pub fn per_thread(&self) -> Vec<Self> {
        let with = |engine| {
            let mut model = self.clone();
            model.engine = engine;
            model
        };
        self.engine.per_thread().into_iter().map(with).collect()
    }
}

impl Classifier {
    /// The WordNet ID of each class, such as `n01443537`, if the classes are ImageNet-1k's in their usual order.
    /// ImageNet and its subsets name their folders so.
    pub fn wordnet_ids(&self) -> Option<Vec<String>> {
        // Publishers shorten or tell apart a few of the names.
        let first = |name: &str| name.split(',').next().unwrap_or_default().replace('_', " ").to_lowercase();
        let alike = thousand().zip(self.labels()).filter(|((_, name), label)| first(name) == first(label));
        (self.labels().len() == 1000 && alike.count() >= 990)
            .then(|| thousand().map(|(id, _)| id.into()).collect())
    }
}
