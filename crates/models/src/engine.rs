//! What computes a classifier's outputs: a network of our own, or an ONNX graph.

use std::sync::Arc;

use fatwood_nn::{Cpu, Network, Profile};
use fatwood_trainer::Model;
use ndarray::{ArrayD, ArrayView4};

use crate::error::Error;
#[cfg(feature = "onnx")]
use crate::onnx::Imported;

#[derive(Clone, Debug)]
pub(crate) enum Engine {
    Native(Arc<Network>),
    #[cfg(feature = "onnx")]
    Onnx(Imported),
}

impl Engine {
    pub(crate) fn with_cpu(self, cpu: Cpu) -> Self {
        match self {
            Self::Native(network) => Self::Native(Arc::unwrap_or_clone(network).with_cpu(cpu).into()),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Self::Onnx(imported.with_cpu(cpu)),
        }
    }

    pub(crate) fn threads(&self) -> usize {
        match self {
            Self::Native(network) => network.cpu().map_or(1, Cpu::threads),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.cpu.threads(),
        }
    }

    pub(crate) fn profile(&self) -> Option<Profile> {
        match self {
            Self::Native(network) => Some(network.prediction_profile()),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.graph.profile(),
        }
    }

    pub(crate) fn gives_probabilities(&self) -> bool {
        match self {
            Self::Native(_) => false,
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.graph.gives_probabilities(),
        }
    }

    pub(crate) fn predict(&self, inputs: ArrayView4<'_, f32>) -> Result<ArrayD<f32>, Error> {
        Ok(match self {
            Self::Native(network) => network.infer(inputs)?,
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.predict(inputs)?.into_dyn(),
        })
    }

    pub(crate) fn network(&self) -> Result<&Network, Error> {
        match self {
            Self::Native(network) => Ok(network),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Err(imported.is_not_native()),
        }
    }

    pub(crate) fn network_mut(&mut self) -> Result<&mut Network, Error> {
        match self {
            Self::Native(network) => Ok(Arc::make_mut(network)),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Err(imported.is_not_native()),
        }
    }

    pub(crate) fn into_network(self) -> Result<Network, Error> {
        match self {
            Self::Native(network) => Ok(Arc::unwrap_or_clone(network)),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Err(imported.is_not_native()),
        }
    }
}
