//! The network of a run.

use std::path::Path;

use fatwood_hub::Hub;
use fatwood_models::Architecture;
use fatwood_nn::{Network, Weights};
use fatwood_run_folder::{MODEL, RECORD};

use crate::Training;
use crate::error::{Error, ErrorKind};
use crate::record::Record;
use crate::start::opening;

pub(crate) fn read_record(folder: &Path) -> Result<Option<Record>, Error> {
    let path = folder.join(RECORD);
    path.exists().then(|| Record::read(&path)).transpose()
}

/// The network of a run. Unlike [`Classifier::open`](fatwood_models::Classifier::open), this
/// also opens a run that was trained on floats.
///
/// # Errors
/// If the folder holds no run with weights, or one of a newer format.
pub fn load_network(folder: impl AsRef<Path>) -> Result<Network, Error> {
    network_of(folder.as_ref(), None)
}

/// [`load_network`] for a run of an [architecture of your own](Architecture::new).
pub fn load_network_as(folder: impl AsRef<Path>, architecture: Architecture) -> Result<Network, Error> {
    network_of(folder.as_ref(), Some(architecture))
}

pub(crate) fn network_of(folder: &Path, own_architecture: Option<Architecture>) -> Result<Network, Error> {
    let record = read_record(folder)?.ok_or_else(|| ErrorKind::Folder.at(folder, "holds no finished run"))?;
    let network = || opening(folder, own_architecture, &Hub::new()).network();
    if !folder.join(MODEL).exists() {
        return network().map_err(|error| ErrorKind::Folder.because(error));
    }
    let architecture = Training { own_architecture, ..record.settings }.architecture();
    let Some(architecture) = architecture.filter(|_| record.framing.is_none()) else {
        return Ok(network()?);
    };
    let weights = Weights::open(folder.join(MODEL))?;
    let architecture = architecture.fitting(&weights);
    let layers = architecture.layers(record.classes.len());
    let network = Network::from_weights(layers, &record.input_shape, &weights)?;
    Ok(network.with_head(architecture.head())?)
}
