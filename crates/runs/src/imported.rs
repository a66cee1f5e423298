//! What a model from an ONNX file needs before it trains.

use std::path::Path;

use fatwood_models::Classifier;
use fatwood_nn::Network;
use fatwood_nn::ndarray::ArrayD;
use fatwood_trainer::{Mode, Model};

use crate::Training;
use crate::error::{Error, ErrorKind};

/// The model with its own head if that has as many `classes`, and otherwise with a new one.
pub(crate) fn with_head_for(
    model: Classifier,
    settings: &Training,
    classes: &[String],
) -> Result<Classifier, Error> {
    let network = model.network()?;
    if network.head().is_none() {
        log::info!("{} has no linear head, so a new one is put after its output", settings.model.display());
    } else if network.output_shape() == [classes.len()] {
        return Ok(model.with_labels(classes)?);
    }
    Ok(model.with_new_head(classes, settings.seed)?)
}

/// Names an operator that has no gradient, which an empty batch finds with no work.
pub(crate) fn check_gradients(network: &mut Network, file: &Path) -> Result<(), Error> {
    let empty = ArrayD::zeros([&[0], network.input_shape()].concat());
    network.forward(empty.view(), Mode::Train { seed: 0 }).map(drop).map_err(|error| {
        ErrorKind::Model.at(file, format!("{error}; `--freeze backbone` trains the head alone, behind it"))
    })
}
