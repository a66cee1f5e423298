//! Temperature scaling (Guo et al., 2017): one number divides all logits, so that probabilities come true as often as
//! they say. It goes into the last layer's weights, so whatever loads the model gives calibrated probabilities.

use std::path::Path;

use fatwood_models::Classifier;
use fatwood_nn::Network;
use fatwood_nn::ndarray::{Array2, ArrayD};
use fatwood_run_folder::MODEL;
use fatwood_trainer::Model;

use crate::Task;
use crate::error::{Error, ErrorKind};
use crate::evaluation::MAX_KEPT;
use crate::evaluation::statistics::mean;
use crate::event::Watcher;
use crate::feed::Feed;
use crate::logits::Logits;
use crate::output::check_output;

/// The temperatures that are searched.
const RANGE: [f64; 2] = [0.02, 50.0];
/// Enough to narrow that to the precision of the logits.
const STEPS: usize = 32;

/// The temperature with the least loss on `feed`.
///
/// If the model `is_flawless` there, the loss would fall without end. The temperature then makes it as sure as so many
/// right answers allow by Laplace's rule: (n + 1) / (n + 2).
pub(crate) fn fit(
    feed: &Feed,
    logits: &mut Logits,
    is_flawless: bool,
    watcher: &mut Watcher,
) -> Result<f64, Error> {
    let mut items: Vec<(Array2<f32>, usize)> = Vec::new();
    let every = feed.samples.len().saturating_mul(feed.samples.classes().len()).div_ceil(MAX_KEPT);
    let mut seen = 0;
    feed.for_each_item(logits, Task::Validation, watcher, |rows, sample| {
        items.extend((seen % every == 0).then(|| (rows.to_owned(), sample)));
        seen += 1;
        Ok(())
    })?;
    let problem = feed.task.labelling().ok_or_else(no_last_layer)?.problem();
    let loss = |log_temperature: f64| {
        let factor = (-log_temperature).exp() as f32;
        let losses = items.iter().map(|(rows, sample)| {
            problem.loss_of_set((rows * factor).view(), feed.samples.labels_of(*sample)).unwrap_or(0.0)
        });
        mean(losses).unwrap_or(0.0)
    };
    let floor = (1.0 / (items.len() + 1) as f64).ln_1p();
    let cost = |at: f64| if is_flawless { (loss(at) - floor).abs() } else { loss(at) };
    Ok(least(cost, RANGE.map(f64::ln)).exp())
}

/// Where `cost`, which falls and then rises, is least: a golden-section search. Of equal costs it takes the higher place.
fn least(cost: impl Fn(f64) -> f64, [mut low, mut high]: [f64; 2]) -> f64 {
    let ratio = (5_f64.sqrt() - 1.0) / 2.0;
    let probe = |at: f64| (at, cost(at));
    let mut left = probe(high - ratio * (high - low));
    let mut right = probe(low + ratio * (high - low));
    for _ in 0..STEPS {
        if left.1 < right.1 {
            high = right.0;
            right = left;
            left = probe(high - ratio * (high - low));
        } else {
            low = left.0;
            left = right;
            right = probe(low + ratio * (high - low));
        }
    }
    low.midpoint(high)
}

/// Fails unless [`apply`] divides this network's outputs. It leaves the weights as they were.
pub(crate) fn check(network: &mut Network) -> Result<(), Error> {
    let input = ArrayD::from_elem([&[1], network.input_shape()].concat(), 0.5);
    let before = network.predict(input.view())?.to_owned();
    apply(network, 0.5)?;
    let after = network.predict(input.view()).map(|outputs| outputs.to_owned());
    apply(network, 2.0)?;
    let is_doubled = |(before, after): (&f32, &f32)| (after - 2.0 * before).abs() <= 1e-3 * before.abs();
    if before.iter().zip(&after?).all(is_doubled) { Ok(()) } else { Err(no_last_layer()) }
}

/// Divides the weights and the bias of the last layer by `temperature`.
pub(crate) fn apply(network: &mut Network, temperature: f64) -> Result<(), Error> {
    let head = format!("{}.", network.head().ok_or_else(no_last_layer)?);
    let matrices =
        network.memory().params().filter(|(key, param)| key.starts_with(&head) && param.shape().len() > 1);
    let layer =
        matrices.filter_map(|(key, _)| key.strip_suffix("weight")).last().ok_or_else(no_last_layer)?;
    for key in ["weight", "bias"].map(|part| format!("{layer}{part}")) {
        if let Some(mut values) = network.memory_mut().get_mut(&key) {
            values /= temperature as f32;
        }
    }
    Ok(())
}

/// Fails unless a calibrated copy can go to `out`, and replaces no model there.
pub(crate) fn check_copy(out: &Path, inputs: &[&Path]) -> Result<(), Error> {
    if is_onnx(out) {
        return check_output(out, inputs);
    }
    if out.exists() && !out.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(ErrorKind::Folder.at(out, "is taken; name a new folder, or an .onnx file"));
    }
    check_output(&out.join(MODEL), &[])
}

/// Saves or exports `model` with this `temperature`, and returns it so.
pub(crate) fn write_copy(model: Classifier, temperature: f64, out: &Path) -> Result<Classifier, Error> {
    let mut model = model.into_trainable()?;
    check(model.network_mut()?)?;
    apply(model.network_mut()?, temperature)?;
    let written = if is_onnx(out) { model.export(out) } else { model.save(out) };
    written.map_err(|error| ErrorKind::Folder.because(error))?;
    Ok(model)
}

fn is_onnx(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
}

fn no_last_layer() -> Error {
    ErrorKind::Model.because("calibration needs a model that ends in a linear layer")
}
