//! A model between files of NumPy's.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use fatwood_files::{check_apart, check_writable};
use fatwood_nn::Profile;

use super::{Model, Runner, npz};
use crate::{Error, ErrorKind, Value};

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

impl Runner {
    /// Runs the model `repeat` times on the arrays of a `.npy` or `.npz` file, and writes all its outputs as `.npz`, in
    /// the types that it declares.
    ///
    /// Arrays go to the inputs of their names. One array for one input needs no name, and those that `numpy.savez`
    /// numbered go in order.
    ///
    /// ```no_run
    /// use std::num::NonZeroUsize;
    ///
    /// let model = fatwood_models::Runner::from(fatwood_onnx::Graph::open("segmenter.onnx")?);
    /// let ran = model.run_file("pictures.npy", "masks.npz", NonZeroUsize::MIN)?;
    /// println!("{:?} in {:?}", ran.outputs, ran.time);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
        let inputs = self.inputs();
        let names: Vec<_> = inputs.iter().map(|port| &port.name[..]).collect();
        let arrays = arrays.and_then(|arrays| in_order(arrays, &names, input));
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
        let ports = self.outputs();
        let ports = ports.iter().zip(&values).filter(|(port, _)| seen.insert(&port.name));
        let named: Vec<_> =
            ports.map(|(port, value)| (&port.name[..], port.dtype.unwrap_or_default(), value)).collect();
        npz::write(output, named.iter().copied()).map_err(unwritable)?;
        let outputs = named.iter().map(|&(name, _, value)| (name.into(), value.shape().into())).collect();
        Ok(Ran { outputs, time: warm[warm.len() / 2], profile: self.profile() })
    }

    fn profile(&self) -> Option<Profile> {
        match &self.0 {
            Model::Native(network) | Model::Alone(network) => Some(network.prediction_profile()),
            Model::Onnx(graph) => graph.profile(),
        }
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
