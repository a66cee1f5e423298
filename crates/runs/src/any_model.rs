//! The model that a run trains or scores, of any kind.

use std::path::Path;
use std::sync::Arc;

use fatwood_datasets::Collection;
use fatwood_models::{Classifier, Detector, Preprocess};
use fatwood_nn::{Device, Network};
use fatwood_run_folder::MODEL;

use crate::error::{Error, ErrorKind};
use crate::tasks::boxes::Boxes;
use crate::tasks::{self, LearningTask};

/// The model that is trained or scored.
pub(crate) enum AnyModel {
    Pictures(Box<Classifier>),
    /// It takes arrays that no picture is known to map to.
    Arrays(Box<Network>),
    Boxes(Box<Detector>),
}

impl AnyModel {
    pub(crate) fn network(&mut self) -> Result<&mut Network, Error> {
        match self {
            Self::Pictures(model) => Ok(model.network_mut()?),
            Self::Arrays(network) => Ok(network),
            Self::Boxes(model) => Ok(model.network_mut()?),
        }
    }

    pub(crate) fn with_device(self, device: Device) -> Self {
        match self {
            Self::Pictures(model) => Self::Pictures(model.with_device(device).into()),
            Self::Arrays(network) => Self::Arrays(network.with_device(device).into()),
            Self::Boxes(model) => Self::Boxes(model.with_device(device).into()),
        }
    }

    pub(crate) fn preprocess(&self) -> Option<&Preprocess> {
        let Self::Pictures(model) = self else { return None };
        Some(model.preprocess())
    }

    pub(crate) fn detector(&self) -> Option<&Detector> {
        let Self::Boxes(model) = self else { return None };
        Some(model)
    }

    /// What it is to learn from `samples`.
    pub(crate) fn task(&self, samples: &Collection) -> Result<Arc<dyn LearningTask>, Error> {
        Ok(match self.detector() {
            Some(detector) => Arc::new(Boxes::of(detector)?),
            None => tasks::of(samples),
        })
    }

    /// Writes the weights last.
    pub(crate) fn save(&self, folder: &Path) -> Result<(), Error> {
        match self {
            Self::Pictures(model) => model.save(folder).map_err(|error| ErrorKind::Folder.because(error)),
            Self::Boxes(model) => model.save(folder).map_err(|error| ErrorKind::Folder.because(error)),
            Self::Arrays(network) => {
                network.save(folder.join(MODEL)).map_err(|error| ErrorKind::Folder.because(error))
            }
        }
    }
}
