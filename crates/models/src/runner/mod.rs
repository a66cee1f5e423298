//! A model from raw arrays to raw arrays.

mod npz;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fatwood_files::{check_apart, check_writable};
use fatwood_nn::{Cpu, NamedArrays, Network, Profile};
use fatwood_onnx::{Graph, Value};

use crate::engine::Engine;
use crate::{Classifier, Error, ErrorKind};

/// Any model, native or ONNX, between files of NumPy's, with no preprocessing and under the graph's own names.
///
/// ```no_run
/// use std::num::NonZeroUsize;
///
/// let model = fatwood_models::Runner::from(fatwood_onnx::Graph::open("segmenter.onnx")?);
/// let ran = model.run_file("pictures.npy", "masks.npz", NonZeroUsize::MIN)?;
/// println!("{:?} in {:?}", ran.outputs, ran.time);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Runner(Model);

#[derive(Clone, Debug)]
enum Model {
    Native(Arc<Network>),
    Onnx(Graph),
}

/// What [`Runner::run_file`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ran {
    /// The name and the shape of each array that was written.
    pub outputs: Vec<(String, Vec<usize>)>,
    /// The median time of one pass. The first, which also compiles the graph, counts only if it is the only one.
    pub time: Duration,
    /// Where the time went, unless rten ran the file.
    pub profile: Option<Profile>,
}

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
        match classifier.engine {
            Engine::Native(network) => Self(Model::Native(network)),
            Engine::Onnx(imported) => imported.graph.into(),
        }
    }
}

impl Runner {
    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        match self.0 {
            Model::Native(network) => Arc::unwrap_or_clone(network).with_cpu(cpu).into(),
            Model::Onnx(graph) => graph.with_cpu(cpu).into(),
        }
    }

    /// Runs the model `repeat` times on the arrays of a `.npy` or `.npz` file, and writes all its outputs as `.npz`, in
    /// the types that it declares.
    ///
    /// Arrays go to the inputs of their names. One array for one input needs no name, and those that `numpy.savez`
    /// numbered go in order.
    pub fn run_file(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        repeat: NonZeroUsize,
    ) -> Result<Ran, Error> {
        let input = input.as_ref();
        let output = output.as_ref();
        let unwritable = |error| Error::new(ErrorKind::Files, error).at(output.display());
        check_apart(output, [input]).and_then(|()| check_writable(output)).map_err(unwritable)?;
        let arrays = npz::read(input).map_err(|error| Error::new(ErrorKind::Input, error));
        let arrays = arrays.and_then(|arrays| in_order(arrays, &self.input_names(), input));
        let arrays = arrays.map_err(|error| error.at(input.display()))?;

        let mut times = Vec::new();
        let mut values = Vec::new();
        for _ in 0..repeat.get() {
            let start = Instant::now();
            values = self.run(&arrays)?;
            times.push(start.elapsed());
        }
        let warm = &mut times[usize::from(repeat.get() > 1)..];
        warm.sort_unstable();

        // A graph may list one value twice.
        let mut seen = HashSet::new();
        let ports = self.outputs().into_iter().zip(&values).filter(|((name, _), _)| seen.insert(*name));
        let named: Vec<_> = ports.map(|((name, dtype), value)| (name, dtype, value)).collect();
        npz::write(output, named.iter().copied()).map_err(unwritable)?;
        let outputs = named.iter().map(|&(name, _, value)| (name.into(), value.shape().into())).collect();
        Ok(Ran { outputs, time: warm[warm.len() / 2], profile: self.profile() })
    }

    fn input_names(&self) -> Vec<&str> {
        match &self.0 {
            Model::Native(network) => network.inputs().map(|(name, _)| name).collect(),
            Model::Onnx(graph) => graph.inputs().iter().map(|port| &port.name[..]).collect(),
        }
    }

    /// Each one's name, and NumPy's for its type if that is declared.
    fn outputs(&self) -> Vec<(&str, &str)> {
        match &self.0 {
            Model::Native(network) => network.outputs().map(|(name, _)| (name, "float32")).collect(),
            Model::Onnx(graph) => {
                graph.outputs().iter().map(|port| (&port.name[..], port.dtype.unwrap_or_default())).collect()
            }
        }
    }

    fn profile(&self) -> Option<Profile> {
        match &self.0 {
            Model::Native(network) => Some(network.prediction_profile()),
            Model::Onnx(graph) => graph.profile(),
        }
    }

    fn run(&self, arrays: &[Value]) -> Result<Vec<Value<'static>>, Error> {
        let network = match &self.0 {
            Model::Native(network) => network,
            Model::Onnx(graph) => return Ok(graph.run(arrays.iter().map(borrowed))?),
        };
        let mut inputs = NamedArrays::new();
        for ((name, _), array) in network.inputs().zip(arrays) {
            let Value::F32(array) = array else {
                let fault = format!("the input `{name}` takes floats that are preprocessed, not integers");
                return Err(Error::new(ErrorKind::Input, fault));
            };
            inputs.push(name, array.view());
        }
        Ok(network.infer_named(&inputs)?.into_iter().map(|(_, array)| array.into()).collect())
    }
}

fn borrowed<'a>(value: &'a Value) -> Value<'a> {
    match value {
        Value::F32(array) => array.view().into(),
        Value::I64(array) => array.view().into(),
        Value::U8(array) => array.view().into(),
        _ => unreachable!("a file's arrays are read as one of these"),
    }
}

/// The array for each of the `inputs`.
fn in_order(
    mut arrays: Vec<(String, Value<'static>)>,
    inputs: &[&str],
    file: &Path,
) -> Result<Vec<Value<'static>>, Error> {
    let names: Vec<_> = arrays.iter().map(|(name, _)| name.clone()).collect();
    let is_numbered = names.iter().enumerate().all(|(index, name)| *name == format!("arr_{index}"));
    if names.len() == inputs.len() && (names.len() == 1 || is_numbered) {
        return Ok(arrays.into_iter().map(|(_, array)| array).collect());
    }
    let take = |input: &&str| {
        let index = arrays.iter().position(|(name, _)| name == input).ok_or_else(|| {
            let fault = format!(
                "has no array `{input}`: the model takes {inputs:?}, and the file holds {names:?}; \
                 `numpy.savez` saves several arrays by name"
            );
            Error::new(ErrorKind::Input, fault)
        })?;
        Ok(arrays.remove(index).1)
    };
    let ordered = inputs.iter().map(take).collect::<Result<_, Error>>()?;
    if !arrays.is_empty() {
        let unused: Vec<_> = arrays.iter().map(|(name, _)| name).collect();
        log::warn!("{}: the model has no input for {unused:?}", file.display());
    }
    Ok(ordered)
}
