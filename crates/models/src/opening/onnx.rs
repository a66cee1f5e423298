//! Opening an ONNX file as whatever model it holds.

use std::path::Path;

#[cfg(feature = "onnx")]
use fatwood_onnx::Graph;

#[cfg(feature = "onnx")]
use crate::Detector;
use crate::error::{Error, ErrorKind};
#[cfg(feature = "onnx")]
use crate::onnx::import::with_changes;
use crate::{Predictor, PreprocessChanges};

#[cfg(feature = "onnx")]
pub(crate) fn open(path: &Path, changes: &PreprocessChanges) -> Result<Predictor, Error> {
    fatwood_files::open(path).map_err(|error| Error::new(ErrorKind::Files, error).at(path.display()))?;
    let graph = Graph::open(path)?;
    match Detector::of_graph(&graph)? {
        Some(detector) => detector.changed(changes).map(Predictor::from),
        None => with_changes(graph, changes).map(Predictor::from),
    }
}

#[cfg(not(feature = "onnx"))]
pub(crate) fn open(path: &Path, _: &PreprocessChanges) -> Result<Predictor, Error> {
    let fault = "running an ONNX file needs the feature `onnx`";
    Err(Error::new(ErrorKind::Unsupported, fault).at(path.display()))
}
