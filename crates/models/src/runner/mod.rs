//! A model from raw arrays to raw arrays.

#[cfg(feature = "onnx")]
mod files;
#[cfg(feature = "onnx")]
mod npz;

use std::sync::Arc;

use fatwood_nn::{Cpu, Device, NamedArrays, Network};
#[cfg(feature = "onnx")]
use fatwood_onnx::Graph;

#[cfg(feature = "onnx")]
pub use self::files::Ran;
use crate::engine::Engine;
use crate::{Classifier, Error, ErrorKind, Port, Value};

/// Any model, native or ONNX, from arrays to arrays, with no preprocessing and under the graph's own names.
#[derive(Clone, Debug)]
pub struct Runner(Model);

#[derive(Clone, Debug)]
enum Model {
    Native(Arc<Network>),
    /// The same, on each caller's own thread.
    Alone(Arc<Network>),
    #[cfg(feature = "onnx")]
    Onnx(Graph),
}

#[cfg(feature = "onnx")]
impl From<Graph> for Runner {
    fn from(graph: Graph) -> Self {
        Self(Model::Onnx(graph))
    }
}

impl From<Network> for Runner {
    fn from(network: Network) -> Self {
        Self(Model::Native(network.into()))
    }
}

impl From<Classifier> for Runner {
    fn from(classifier: Classifier) -> Self {
        classifier.engine.into()
    }
}

impl From<Engine> for Runner {
    fn from(engine: Engine) -> Self {
        match engine {
            Engine::Native(network) => Self(Model::Native(network)),
            Engine::Alone(network) => Self(Model::Alone(network)),
            #[cfg(feature = "onnx")]
            Engine::Onnx(imported) => imported.graph.into(),
        }
    }
}

impl Runner {
    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        self.with_device(cpu.into())
    }

    /// Computes on `device`, which may be a GPU.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        match self.0 {
            Model::Native(network) | Model::Alone(network) => {
                Arc::unwrap_or_clone(network).with_device(device).into()
            }
            #[cfg(feature = "onnx")]
            Model::Onnx(graph) => graph.with_device(device).into(),
        }
    }

    /// The inputs, in the order that [`Runner::run`] takes them.
    pub fn inputs(&self) -> Vec<Port> {
        match &self.0 {
            Model::Native(network) | Model::Alone(network) => network.inputs().map(port).collect(),
            #[cfg(feature = "onnx")]
            Model::Onnx(graph) => graph.inputs().into(),
        }
    }

    /// The outputs, in the order that [`Runner::run`] gives them.
    pub fn outputs(&self) -> Vec<Port> {
        match &self.0 {
            Model::Native(network) | Model::Alone(network) => network.outputs().map(port).collect(),
            #[cfg(feature = "onnx")]
            Model::Onnx(graph) => graph.outputs().into(),
        }
    }

    /// All outputs for an array for each input. Any number of threads may call it at once.
    pub fn run(&self, arrays: &[Value]) -> Result<Vec<Value<'static>>, Error> {
        let outputs = match &self.0 {
            Model::Native(network) => network.infer_named(&named(network, arrays)?)?,
            Model::Alone(network) => network.infer_alone(&named(network, arrays)?)?,
            #[cfg(feature = "onnx")]
            Model::Onnx(graph) => return Ok(graph.run(arrays.iter().map(Value::view))?),
        };
        Ok(outputs.into_iter().map(|(_, array)| array.into()).collect())
    }
}

fn port((name, sample): (&str, &[usize])) -> Port {
    Port::for_samples(name, sample)
}

fn named<'a>(network: &'a Network, arrays: &'a [Value]) -> Result<NamedArrays<'a>, Error> {
    if arrays.len() != network.inputs().len() {
        let fault = format!("got {} inputs, but the network has {}", arrays.len(), network.inputs().len());
        return Err(Error::new(ErrorKind::Input, fault));
    }
    let mut inputs = NamedArrays::new();
    for ((name, _), array) in network.inputs().zip(arrays) {
        let Value::F32(array) = array else {
            let fault = format!("the input `{name}` takes floats that are preprocessed, not integers");
            return Err(Error::new(ErrorKind::Input, fault));
        };
        inputs.push(name, array.view());
    }
    Ok(inputs)
}
