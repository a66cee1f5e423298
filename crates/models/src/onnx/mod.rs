//! Classifiers to and from ONNX files.

#[cfg(feature = "onnx")]
mod check;
#[cfg(feature = "onnx")]
pub(crate) mod import;
#[cfg(feature = "onnx")]
pub(crate) mod names;
#[cfg(feature = "onnx")]
pub(crate) mod quantize;
#[cfg(feature = "onnx")]
pub(crate) mod tuned;

use std::path::Path;

use fatwood_nn::Network;
use fatwood_onnx::Export;
use serde::{Deserialize, Serialize};

#[cfg(feature = "onnx")]
pub(crate) use self::check::agrees;
#[cfg(feature = "onnx")]
pub(crate) use self::import::stored;
use crate::error::{Error, ErrorKind};
use crate::{Classifier, Preprocess, Problem};

/// The key of [`Facts`] in a file's metadata. The hub's Python exporter writes them too.
const KEY: &str = "fatwood";
pub(crate) const FORMAT: u64 = 1;

/// What a graph alone does not tell.
#[derive(Default, Serialize, Deserialize)]
struct Facts {
    format: u64,
    preprocess: Option<Preprocess>,
    /// An empty list marks a backbone, whose outputs are not classes.
    labels: Option<Vec<String>>,
    /// What the outputs mean, unless a softmax of them gives the scores.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem>,
}

impl Classifier {
    /// Writes the network as an [ONNX file](Export), with the preprocessing, the class names and the [`Problem`] in its
    /// metadata. The graph gives logits. A model that came from ONNX keeps that file's operators and its input.
    pub fn export(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let problem = self.outputs().1;
        #[cfg(feature = "onnx")]
        if self.network().is_err() {
            let model = self.clone().into_trainable()?;
            // With no linear head, the last values are still the scores of the classes.
            return model.save_file(self.labels(), problem, path);
        } else if self.tunable.is_some() {
            return self.save_file(self.labels(), problem, path);
        }
        write(self.network()?, Some(self.preprocess()), self.labels(), problem, path)
    }

    #[cfg(feature = "onnx")]
    fn save_file(&self, labels: &[String], problem: Problem, path: &Path) -> Result<(), Error> {
        check_name(path)?;
        let facts = facts_text(Some(self.preprocess()), labels, problem)?;
        let network = self.network()?;
        Ok(self.tunable.iter().try_for_each(|tunable| tunable.save(network, [(KEY, &facts[..])], path))?)
    }
}

/// Writes `network` as an [ONNX file](Export), with what [`Classifier::open`] looks for in its metadata.
pub fn export(
    network: &Network,
    preprocess: Option<&Preprocess>,
    labels: &[String],
    path: impl AsRef<Path>,
) -> Result<(), Error> {
    write(network, preprocess, labels, Problem::default(), path.as_ref())
}

fn write(
    network: &Network,
    preprocess: Option<&Preprocess>,
    labels: &[String],
    problem: Problem,
    path: &Path,
) -> Result<(), Error> {
    check_name(path)?;
    let other_shape = preprocess.map(Preprocess::shape).filter(|shape| shape != network.input_shape());
    let resized = other_shape.map(|shape| network.with_input_shape(&shape)).transpose()?;
    let facts = facts_text(preprocess, labels, problem)?;
    Ok(Export::new(resized.as_ref().unwrap_or(network)).metadata(KEY, facts).save(path)?)
}

fn facts_text(preprocess: Option<&Preprocess>, labels: &[String], problem: Problem) -> Result<String, Error> {
    let problem = Some(problem).filter(|&problem| problem != Problem::SingleLabel);
    let facts =
        Facts { format: FORMAT, preprocess: preprocess.cloned(), labels: Some(labels.into()), problem };
    serde_json::to_string(&facts).map_err(|error| Error::new(ErrorKind::Config, error))
}

/// A slip must not replace the weights that are being exported.
pub(crate) fn check_name(path: &Path) -> Result<(), Error> {
    let fault = "the name of an export must end in .onnx";
    if is_named_so(path) { Ok(()) } else { Err(Error::new(ErrorKind::Files, fault).at(path.display())) }
}

pub(crate) fn is_named_so(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
}
