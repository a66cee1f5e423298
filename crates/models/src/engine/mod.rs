//! What computes a model's outputs: a network of our own, or an ONNX graph.

#[cfg(feature = "onnx")]
pub(crate) mod imported;

use std::sync::Arc;

#[cfg(feature = "onnx")]
use fatwood_nn::Cpu;
use fatwood_nn::{Device, Network, Profile};
use ndarray::{ArrayD, ArrayView4};

#[cfg(feature = "onnx")]
use self::imported::Imported;
use crate::error::Error;

#[derive(Clone, Debug)]
pub(crate) enum Engine {
    Native(Arc<Network>),
    /// The same, on each caller's own thread.
    Alone(Arc<Network>),
    #[cfg(feature = "onnx")]
    Onnx(Imported),
}

impl Engine {
    pub(crate) fn per_thread(&self) -> Vec<Self> {
        match self {
            _ if self.device().is_gpu() => vec![self.clone()],
            Self::Native(network) | Self::Alone(network) => {
                vec![Self::Alone(network.clone()); self.threads()]
            }
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) if imported.graph.fallback().is_some() => vec![self.clone()],
            #[cfg(feature = "onnx")]
            Self::Onnx(_) => {
                let cpu = self.device().cpu();
                let alone = |_| {
                    let alone = Cpu::with_threads(1).with_isa(cpu.isa()).with_precision(cpu.precision());
                    self.clone().with_device(alone.expect("the other Cpu has this precision").into())
                };
                (0..cpu.threads()).map(alone).collect()
            }
        }
    }

    pub(crate) fn with_device(self, device: Device) -> Self {
        match self {
            Self::Native(network) | Self::Alone(network) => {
                Self::Native(Arc::unwrap_or_clone(network).with_device(device).into())
            }
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Self::Onnx(imported.with_device(device)),
        }
    }

    pub(crate) fn device(&self) -> &Device {
        match self {
            Self::Native(network) | Self::Alone(network) => network.device(),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.graph.device(),
        }
    }

    pub(crate) fn threads(&self) -> usize {
        if matches!(self, Self::Alone(_)) { 1 } else { self.device().cpu().threads() }
    }

    pub(crate) fn profile(&self) -> Option<Profile> {
        match self {
            Self::Native(network) | Self::Alone(network) => Some(network.prediction_profile()),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.graph.profile(),
        }
    }

    pub(crate) fn gives_probabilities(&self) -> bool {
        match self {
            Self::Native(_) | Self::Alone(_) => false,
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.graph.gives_probabilities(),
        }
    }

    pub(crate) fn predict(&self, inputs: ArrayView4<'_, f32>) -> Result<ArrayD<f32>, Error> {
        Ok(match self {
            Self::Native(network) => network.infer(inputs)?,
            Self::Alone(network) => {
                let outputs = network.infer_alone(&[("", inputs.into_dyn())].into())?;
                outputs.into_iter().next().expect("a network has an output").1
            }
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => imported.predict(inputs)?.into_dyn(),
        })
    }

    pub(crate) fn network(&self) -> Result<&Network, Error> {
        match self {
            Self::Native(network) | Self::Alone(network) => Ok(network),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Err(imported.is_not_native()),
        }
    }

    pub(crate) fn network_mut(&mut self) -> Result<&mut Network, Error> {
        match self {
            Self::Native(network) | Self::Alone(network) => Ok(Arc::make_mut(network)),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Err(imported.is_not_native()),
        }
    }

    pub(crate) fn into_network(self) -> Result<Network, Error> {
        match self {
            Self::Native(network) | Self::Alone(network) => Ok(Arc::unwrap_or_clone(network)),
            #[cfg(feature = "onnx")]
            Self::Onnx(imported) => Err(imported.is_not_native()),
        }
    }
}
