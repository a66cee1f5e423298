//! A network's tensors to and from files, under the keys of PyTorch's `state_dict`.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use fatwood_weights::{Tensor, Weights};

use crate::blueprint::{Blueprint, INPUT, Port};
use crate::compose::Layer;
use crate::device::Device;
use crate::error::{Cause, Error};
use crate::network::Network;
use crate::params::{NormSpec, is_within, join};
use crate::statistics::Running;

/// Files from before PyTorch 0.4.1 lack this one, so it may be missing.
const BATCHES: &str = "num_batches_tracked";

impl Running {
    /// The key of its mean and of its variance, each with its place in the row.
    fn tensors(&self) -> [(String, Range<usize>); 2] {
        [(NormSpec::MEAN, &self.mean), (NormSpec::VARIANCE, &self.variance)]
            .map(|(name, range)| (join(&self.name, name), range.clone()))
    }
}

impl Network {
    /// Builds `layers` for samples of `input_shape`, and [loads](Network::load) their weights.
    pub fn from_weights(
        layers: impl Into<Layer>,
        input_shape: &[usize],
        weights: &Weights,
    ) -> Result<Self, Error> {
        let blueprint = Blueprint::new(layers.into(), Port::list(&[(INPUT, input_shape)]))?;
        let mut network = Self::zeroed(blueprint, Device::default())?;
        network.load(weights)?;
        Ok(network)
    }

    /// The keys of the parameters that `layers` have for samples of `input_shape`. No weights are made.
    pub fn parameter_keys(layers: impl Into<Layer>, input_shape: &[usize]) -> Result<Vec<String>, Error> {
        let blueprint = Blueprint::new(layers.into(), Port::list(&[(INPUT, input_shape)]))?;
        Ok(blueprint.declarations.params.iter().map(|spec| spec.name.clone()).collect())
    }

    /// Fails unless `layers`, built for this network's inputs, would compute what it does once they had loaded what it
    /// [saves](Network::save).
    pub fn check_layers(&self, layers: impl Into<Layer>) -> Result<(), Error> {
        let other = Blueprint::new(layers.into(), self.blueprint.inputs.clone())?;
        let own = self.memory.params().map(|(key, param)| (key, param.shape()));
        let wanted = other.declarations.params.iter().map(|spec| (&spec.name[..], &spec.shape[..]));
        let own: Vec<_> = own.collect();
        let wanted: Vec<_> = wanted.collect();
        let describe = |param: Option<&(&str, &[usize])>| {
            param.map_or("nothing".into(), |(key, shape)| format!("{key} of {shape:?}"))
        };
        if let Some(index) =
            (0..own.len().max(wanted.len())).find(|&index| own.get(index) != wanted.get(index))
        {
            let [own, wanted] = [own.get(index), wanted.get(index)].map(describe);
            return Err(
                Cause::OtherLayers(format!("the network has {own} where the layers have {wanted}")).into()
            );
        }
        match self.blueprint.computes_as(&other)? {
            true => Ok(()),
            false => {
                Err(Cause::OtherLayers("the layers compute something else from the same weights".into())
                    .into())
            }
        }
    }

    /// Writes all weights and running statistics as safetensors, for `load_state_dict` in PyTorch. The file appears
    /// only when it is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let tensors = self.tensors()?;
        Ok(fatwood_weights::save(path, tensors).map_err(Cause::File)?)
    }

    /// The key of the first weight or running statistic that holds a NaN or an infinity, if any does.
    pub fn first_not_finite(&self) -> Option<String> {
        let Self { memory, statistics, .. } = self;
        // Without an early exit, the scan is vectorized.
        let spoilt = |values: &[f32]| values.iter().fold(false, |spoilt, value| spoilt | !value.is_finite());
        let param = memory.params().find(|(_, param)| spoilt(&memory.weights()[param.range()]));
        let mut running = statistics.norms.iter().flat_map(Running::tensors);
        let statistic =
            || running.find(|(_, range)| spoilt(&statistics.row[range.clone()])).map(|(key, _)| key);
        param.map(|(key, _)| key.into()).or_else(statistic)
    }

    /// Takes all weights and running statistics from a file, converting them to `f32`.
    ///
    /// The keys may share a prefix, such as `module.` or a training checkpoint's `model.`; other keys are then
    /// ignored. A missing, extra or misshapen tensor is an error that names it, and leaves the network as it was.
    pub fn load(&mut self, weights: &Weights) -> Result<(), Error> {
        self.load_except(weights, &[])
    }

    /// [`Network::load`], but the named layers keep their values, whatever the file holds for them. This is how a
    /// pretrained network gets a new head.
    pub fn load_except(&mut self, weights: &Weights, layers: &[&str]) -> Result<(), Error> {
        let skipped = |key: &str| layers.iter().any(|layer| is_within(key, layer));
        let tensors = self.tensors()?;
        let wanted = tensors
            .iter()
            .filter(|(key, _)| !skipped(key))
            .map(|(key, tensor)| (key.as_str(), tensor.shape()));
        let prefix = check(weights, &wanted.collect::<Vec<_>>(), skipped)
            .map_err(|fault| Cause::Mismatch { path: weights.path().into(), fault })?;
        drop(tensors);

        let find = |key: String| weights.get(&format!("{prefix}{key}")).filter(|_| !skipped(&key));
        let read = |key, to: &mut [f32]| find(key).map_or(Ok(()), |tensor| tensor.read_f32_into(to));
        let Self { device, memory, statistics, version, .. } = self;
        *version += 1;
        let params: Vec<_> =
            memory.params().map(|(key, param)| (key.to_owned(), param.range().len())).collect();
        let mut rest = memory.weights_mut();
        let mut jobs = Vec::new();
        for (key, len) in params {
            jobs.push((key, rest.split_off_mut(..len).expect("the parameters fill the row"), Ok(())));
        }
        device.cpu().for_chunks(&mut jobs, 1, |_, jobs| {
            jobs.iter_mut().for_each(|(key, to, result)| *result = read(std::mem::take(key), to));
        });
        jobs.into_iter().try_for_each(|(.., result)| result).map_err(Cause::File)?;

        for running in &mut statistics.norms {
            for (key, range) in running.tensors() {
                read(key, &mut statistics.row[range]).map_err(Cause::File)?;
            }
            // A count that was saved as a float has been rounded already, and nothing depends on it.
            let batches = find(join(&running.name, BATCHES)).and_then(|tensor| tensor.to_array::<i64>().ok());
            running.batches = batches.and_then(|batches| batches.first().copied()).unwrap_or(running.batches);
        }
        Ok(())
    }

    /// All weights and running statistics, under the keys that [`Network::save`] gives them.
    pub fn tensors(&self) -> Result<Vec<(String, Tensor<'_>)>, Error> {
        self.fetch()?;
        Ok(self.state().map_err(Cause::File)?)
    }

    fn state(&self) -> Result<Vec<(String, Tensor<'_>)>, fatwood_weights::Error> {
        let Self { memory, statistics, .. } = self;
        let mut tensors = Vec::new();
        for (key, param) in memory.params() {
            tensors.push((key.into(), Tensor::from_slice(param.shape(), &memory.weights()[param.range()])?));
        }
        for running in &statistics.norms {
            for (key, range) in running.tensors() {
                tensors.push((key, Tensor::from_slice(&[range.len()], &statistics.row[range])?));
            }
            let batches = Tensor::from_slice(&[], std::slice::from_ref(&running.batches))?;
            tensors.push((join(&running.name, BATCHES), batches));
        }
        Ok(tensors)
    }
}

/// Finds the prefix under which the file has exactly the wanted keys and shapes, or says what is wrong.
fn check(
    weights: &Weights,
    wanted: &[(&str, &[usize])],
    skipped: impl Fn(&str) -> bool,
) -> Result<String, String> {
    let required = || wanted.iter().filter(|(key, _)| !key.ends_with(BATCHES));
    let prefix = prefix(weights, &required().map(|&(key, _)| key).collect::<Vec<_>>())?;
    let find = |key: &str| weights.get(&format!("{prefix}{key}"));

    let known: HashSet<&str> = wanted.iter().map(|&(key, _)| key).collect();
    let missing: Vec<_> = required().map(|&(key, _)| key).filter(|key| find(key).is_none()).collect();
    let keys = weights.iter().filter_map(|(key, _)| key.strip_prefix(prefix));
    let extra: Vec<_> = keys.filter(|key| !known.contains(key) && !skipped(key)).collect();
    let mut faults = Vec::new();
    faults.extend(list(&missing).map(|keys| format!("the file lacks {keys}")));
    faults.extend(list(&extra).map(|keys| format!("the model has no place for {keys}")));
    faults.extend(required().find_map(|&(key, shape)| {
        let tensor = find(key).filter(|tensor| tensor.shape() != shape)?;
        Some(format!("{key} is {:?}, but the model needs {shape:?}", tensor.shape()))
    }));
    if faults.is_empty() { Ok(prefix.into()) } else { Err(faults.join("; ")) }
}

/// The prefix under which the file has most of `keys`.
fn prefix<'a>(weights: &'a Weights, keys: &[&str]) -> Result<&'a str, String> {
    let found =
        |prefix: &str| keys.iter().filter(|key| weights.get(&format!("{prefix}{key}")).is_some()).count();
    let Some(first) = keys.first().filter(|_| found("") < keys.len()) else { return Ok("") };
    let prefixes =
        weights.iter().filter_map(|(key, _)| key.strip_suffix(first)).filter(|prefix| prefix.ends_with('.'));
    let counts: Vec<_> = prefixes.chain([""]).map(|prefix| (found(prefix), prefix)).collect();
    let whole: Vec<_> =
        counts.iter().filter(|&&(count, _)| count == keys.len()).map(|&(_, prefix)| prefix).collect();
    match list(&whole) {
        Some(prefixes) if whole.len() > 1 => {
            Err(format!("the file holds the model more than once, under {prefixes}"))
        }
        _ => Ok(counts.iter().max_by_key(|(count, _)| count).map_or("", |(_, prefix)| prefix)),
    }
}

/// The first few of `keys`, if there are any.
fn list(keys: &[&str]) -> Option<String> {
    const SHOWN: usize = 3;
    match keys.len() {
        0 => None,
        1..=SHOWN => Some(keys.join(", ")),
        count => Some(format!("{} and {} more", keys[..SHOWN].join(", "), count - SHOWN)),
    }
}
