//! An ONNX graph as a classifier.

use std::path::Path;

use fatwood_nn::Device;
use fatwood_onnx::Graph;
use ndarray::{Array2, ArrayView4, Axis, s};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{FORMAT, Facts, KEY, names};
use crate::engine::Engine;
use crate::error::{Error, ErrorKind};
use crate::{Classifier, Detector, Predictor, Preprocess, PreprocessChanges, Problem, batch};

/// The most values in a batch whose size the graph fixes.
const MAX_BATCH_VALUES: usize = 1 << 28;

/// A graph that takes pictures and gives a row for each.
#[derive(Clone, Debug)]
pub(crate) struct Imported {
    pub graph: Graph,
    pub channels_last: bool,
    /// The only batch size that it takes, if it is so strict.
    batch: Option<usize>,
}

pub(crate) fn open(path: &Path, changes: &PreprocessChanges) -> Result<Predictor, Error> {
    fatwood_files::open(path).map_err(|error| Error::new(ErrorKind::Files, error).at(path.display()))?;
    let graph = Graph::open(path)?;
    match Detector::of_graph(&graph)? {
        Some(detector) => detector.changed(changes).map(Predictor::from),
        None => with_changes(graph, changes).map(Predictor::from),
    }
}

fn with_changes(graph: Graph, changes: &PreprocessChanges) -> Result<Classifier, Error> {
    let preprocess = changes.apply(facts(&graph)?.preprocess.as_ref());
    let preprocess = preprocess.map_err(|error| error.at(graph.path().display()))?;
    Classifier::from_graph(graph, preprocess)
}

/// With the preprocessing that is stored in the file.
impl TryFrom<Graph> for Classifier {
    type Error = Error;

    fn try_from(graph: Graph) -> Result<Self, Error> {
        with_changes(graph, &PreprocessChanges::default())
    }
}

impl Classifier {
    /// A classifier that runs `graph` on what `preprocess` gives, with any class names that fatwood or Ultralytics
    /// stored in the file.
    ///
    /// The graph takes one batch of pictures, N,C,H,W or, if it declares that, N,H,W,C. Its first output has a score
    /// for each class: a logit, or a probability if it comes from a `Softmax` or `Sigmoid`.
    pub fn from_graph(graph: Graph, preprocess: Preprocess) -> Result<Self, Error> {
        let Facts { labels, problem, .. } = facts(&graph)?;
        let imported = Imported::new(graph, preprocess.shape())?;
        let graph = &imported.graph;
        let classes = match graph.outputs()[0].shape.as_deref() {
            Some(&[_, Some(classes)]) if labels.as_ref().is_some_and(|labels| labels.len() == classes) => {
                classes
            }
            _ => imported.predict(batch::zeros(1, preprocess.shape())?.view())?.ncols(),
        };
        let problem = match problem {
            _ if graph.ends_in_sigmoid() => Problem::MultiLabel,
            Some(problem) if !graph.gives_probabilities() => problem,
            // It may be a logit or a measurement, and a softmax of it is always 1.
            _ if classes == 1 => {
                let fault = "the graph gives one number for a picture, not a score for each class";
                return Err(misfit(graph, fault));
            }
            _ => Problem::SingleLabel,
        };
        let labels = labels.or_else(|| names::of(graph, classes));
        let is_backbone = labels.as_ref().is_some_and(Vec::is_empty);
        let numbers = (0..if is_backbone { 0 } else { classes }).map(|index| index.to_string()).collect();
        let path = graph.path().to_owned();
        let mut model = Self::with_engine(Engine::Onnx(imported), preprocess, numbers).solving(problem);
        if let Some(labels) = labels {
            model = model.with_labels(labels).map_err(|error| error.at(path.display()))?;
        }
        model.name = Some(path);
        Ok(model)
    }
}

impl Imported {
    pub(crate) fn new(graph: Graph, shape @ [channels, height, width]: [usize; 3]) -> Result<Self, Error> {
        let [input] = graph.inputs() else {
            return Err(misfit(&graph, format!("the graph has {} inputs, not one", graph.inputs().len())));
        };
        let batch = input.shape.as_ref().and_then(|shape| *shape.first()?);
        let size = batch.unwrap_or(1);
        let channels_last = !input.fits(&[size, channels, height, width]);
        if channels_last && !input.fits(&[size, height, width, channels]) {
            return Err(misfit(
                &graph,
                format!("the graph takes {input}, but the preprocessing gives {shape:?}"),
            ));
        }
        if !(1..=MAX_BATCH_VALUES).contains(&size.saturating_mul(channels * height * width)) {
            return Err(misfit(
                &graph,
                format!("the graph takes {input}, which is too large a batch, or empty"),
            ));
        }
        Ok(Self { graph, channels_last, batch })
    }

    /// The same for samples of another shape, if the graph takes those.
    pub(crate) fn resized(&self, shape: [usize; 3]) -> Result<Self, Error> {
        Self::new(self.graph.clone(), shape)
    }

    pub(crate) fn with_device(self, device: Device) -> Self {
        Self { graph: self.graph.with_device(device), ..self }
    }

    pub(crate) fn is_not_native(&self) -> Error {
        let fault = "this is an ONNX model, which can be run but not trained or changed until \
            `Classifier::into_trainable` makes a network of it";
        Error::new(ErrorKind::Unsupported, fault).at(self.graph.path().display())
    }

    pub(crate) fn predict(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        let Some(size) = self.batch else { return self.rows(inputs) };
        let (_, channels, height, width) = inputs.dim();
        let mut padded = batch::zeros(size, [channels, height, width])?;
        let mut all = Vec::new();
        for part in inputs.axis_chunks_iter(Axis(0), size) {
            let count = part.len_of(Axis(0));
            padded.slice_mut(s![..count, .., .., ..]).assign(&part);
            all.push(self.rows(padded.view())?.slice_move(s![..count, ..]));
        }
        ndarray::concatenate(Axis(0), &all.iter().map(|rows| rows.view()).collect::<Vec<_>>())
            .map_err(|_| misfit(&self.graph, "the batch is empty, or the graph's output varies in size"))
    }

    fn rows(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        let inputs = if self.channels_last { inputs.permuted_axes([0, 2, 3, 1]) } else { inputs };
        let (output, count) = (self.graph.predict(inputs)?, inputs.len_of(Axis(0)));
        match *output.shape() {
            // Networks that end in a convolution give N,C,1,1.
            [rows, ref rest @ ..]
                if rows == count
                    && !output.is_empty()
                    && rest.iter().filter(|&&len| len > 1).count() <= 1 =>
            {
                let shape = (rows, output.len() / rows);
                Ok(output.into_shape_clone(shape).expect("the sizes agree"))
            }
            ref shape => {
                let fault = format!(
                    "the graph gives {shape:?} for a batch of {count}, not a score for each class; \
                     `fatwood run`, or `Graph::run` from Rust, gives any output as an array"
                );
                Err(misfit(&self.graph, fault))
            }
        }
    }
}

fn facts(graph: &Graph) -> Result<Facts, Error> {
    Ok(stored(graph, KEY)?.unwrap_or_default())
}

/// What fatwood has stored in the file under `key`.
pub(crate) fn stored<T: DeserializeOwned>(graph: &Graph, key: &str) -> Result<Option<T>, Error> {
    let Some(text) = graph.metadata(key) else { return Ok(None) };
    let wrong = |error| misfit(graph, format!("the metadata `{key}` is wrong: {error}"));
    let facts: Value = serde_json::from_str(text).map_err(wrong)?;
    if let Some(newer) = facts["format"].as_u64().filter(|&format| format > FORMAT) {
        let fault =
            format!("the metadata has the format {newer}, and this version of fatwood reads up to {FORMAT}");
        return Err(misfit(graph, fault));
    }
    serde_json::from_value(facts).map(Some).map_err(wrong)
}

pub(crate) fn misfit(graph: &Graph, fault: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, fault.into()).at(graph.path().display())
}
