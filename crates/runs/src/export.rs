//! A run as an ONNX file.

use std::path::Path;

use fatwood_hub::Hub;

use crate::error::{Error, ErrorKind};
use crate::output::check_output;

/// Writes a run, or any other model that [`open`](fatwood_models::open) takes, as an ONNX file with its
/// preprocessing and class names.
pub fn export(model: impl AsRef<Path>, out: impl AsRef<Path>, hub: &Hub) -> Result<(), Error> {
    check_output(out.as_ref(), &[model.as_ref()])?;
    let model = fatwood_models::open(model.as_ref()).hub(hub.clone()).predictor()?;
    model.export(out).map_err(|error| ErrorKind::Folder.because(error))
}
