//! An ONNX graph as a classifier.

use fatwood_onnx::Graph;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{FORMAT, Facts, KEY, names};
use crate::engine::Engine;
use crate::engine::imported::{Imported, misfit};
use crate::error::Error;
use crate::{Classifier, Preprocess, PreprocessChanges, Problem, batch};

pub(crate) fn with_changes(graph: Graph, changes: &PreprocessChanges) -> Result<Classifier, Error> {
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
