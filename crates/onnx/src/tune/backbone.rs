//! A file's graph up to its head, as a layer.

use std::collections::HashMap;
use std::sync::Arc;

use fatwood_nn::{Fill, Module, Scope, ValueId};
use ndarray::ArrayView;
use rten_onnx::onnx::DataType;

use crate::Port;
use crate::error::{Error, ErrorKind};
use crate::file::Model;
use crate::import::{self, Given, Imported, Request};

/// How a batch goes through the graph.
#[derive(Clone, Copy)]
pub(super) enum Batching {
    /// The file takes any.
    Free,
    /// The file is for a batch of this size, and takes any once its `Reshape`s are told so.
    Freed(usize),
    /// In slices of this size, with the same weights for each.
    Sliced(usize),
}

#[derive(Clone)]
pub(super) struct Backbone {
    model: Arc<Model>,
    /// The name of the value that it gives.
    pub features: Arc<str>,
    /// The number of features of a picture.
    pub width: usize,
    channels_last: bool,
    /// For each of the file's weights.
    trains: Arc<[bool]>,
    pub batching: Batching,
}

impl Backbone {
    pub(super) fn new(
        model: Model,
        features: &str,
        sample: [usize; 3],
        channels_last: bool,
    ) -> Result<Self, Error> {
        let refuse = |fault: String| Error::new(ErrorKind::Unsupported, fault);
        if let Some(lacking) = import::obstacle(&model, &[features]) {
            return Err(refuse(format!(
                "fatwood's engine lacks {lacking}, so the file can be run but not trained"
            )));
        }
        let [input] = &model.inputs[..] else {
            return Err(refuse(format!(
                "only a file with one input can be trained, and this has {}",
                model.inputs.len()
            )));
        };
        let fixed = input.shape.as_ref().and_then(|shape| *shape.first()?).filter(|&batch| batch > 0);
        let [channels, height, width] = sample;
        let sample = if channels_last { [height, width, channels] } else { sample };
        let shape = [&[fixed.unwrap_or(1)], &sample[..]].concat();
        let port = Port::new(input);
        if !port.fits(&shape) {
            return Err(Error::new(ErrorKind::Input, format!("the graph takes {port}, not {shape:?}")));
        }

        let mut backbone = Self {
            model: model.into(),
            features: features.into(),
            width: 0,
            channels_last,
            trains: Arc::default(),
            batching: fixed.map_or(Batching::Free, Batching::Sliced),
        };
        let Imported { settings, outputs, .. } = backbone.import_any(&shape, None)?;
        let (features, dtype) = &outputs[0];
        backbone.width = features.iter().product::<usize>() / shape[0];
        if backbone.width == 0 || *dtype != DataType::FLOAT {
            return Err(refuse(format!(
                "the features are {features:?} in {dtype}, and not float32 for each picture"
            )));
        }
        let trains = |(number, weight): (usize, &crate::file::Weight)| {
            weight.trains && weight.dtype == DataType::FLOAT && !settings.contains(&number)
        };
        backbone.trains = backbone.model.weights.iter().enumerate().map(trains).collect();
        Ok(backbone)
    }

    /// The name and the numbers of each weight that trains.
    pub(super) fn weights(&self) -> impl Iterator<Item = (&str, &[f32])> {
        let trained = self.model.weights.iter().zip(&*self.trains).filter(|(_, trains)| **trains);
        trained.map(|(weight, _)| (&weight.name[..], &self.model.row[weight.range.clone()]))
    }

    fn import_any(&self, shape: &[usize], fixed_batch: Option<usize>) -> Result<Imported, Error> {
        let dtype = self.model.inputs[0].dtype.unwrap_or(DataType::FLOAT);
        let inputs = &[Given { shape: shape.into(), dtype, numbers: None }];
        Ok(import::import(&self.model, Request { inputs, outputs: &[&self.features], fixed_batch })?)
    }

    /// The graph for inputs of `shape`, if it gives a row for each picture.
    fn import(&self, shape: &[usize], fixed_batch: Option<usize>) -> Result<Imported, Error> {
        let imported = self.import_any(shape, fixed_batch)?;
        let (features, dtype) = &imported.outputs[0];
        if features.iter().product::<usize>() != shape[0] * self.width || *dtype != DataType::FLOAT {
            let fault = format!(
                "the last linear layer gets {features:?} in {dtype}, and not one row of floats for each picture"
            );
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        Ok(imported)
    }

    /// Records `imported` on `x`. `weights` has the values of those that the recording has met.
    fn inline(
        &self,
        g: &mut Scope,
        imported: &Imported,
        x: ValueId,
        weights: &mut HashMap<usize, ValueId>,
    ) -> Result<ValueId, fatwood_nn::Error> {
        let value = |g: &mut Scope, number: usize| {
            if let Some(&value) = weights.get(&number) {
                return Ok(value);
            }
            let weight = &self.model.weights[number];
            let numbers = ArrayView::from_shape(&weight.shape[..], &self.model.row[weight.range.clone()]);
            let value = match self.trains[number] {
                true => g.param(&weight.name, &weight.shape, Fill::Constant(0.0))?,
                false => g.constant(numbers.expect("a weight fills its shape"))?,
            };
            weights.insert(number, value);
            Ok(value)
        };
        let features = g.inline(&imported.graph, &[x], value)?[0];
        g.reshape(features, &[g.shape(x)[0], self.width])
    }
}

impl Module for Backbone {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, fatwood_nn::Error> {
        let x = if self.channels_last { g.permute(x, &[0, 2, 3, 1])? } else { x };
        let mut shape = g.shape(x);
        let batch = shape[0];
        let weights = &mut HashMap::new();
        if let Batching::Freed(fixed) = self.batching
            && let Ok(imported) = self.import(&shape, Some(fixed))
        {
            return self.inline(g, &imported, x, weights);
        }

        shape[0] =
            if let Batching::Freed(fixed) | Batching::Sliced(fixed) = self.batching { fixed } else { batch };
        let imported =
            self.import(&shape, None).map_err(|error| g.error(format!("cannot be run: {error}")))?;
        let filler = batch.next_multiple_of(shape[0]) - batch;
        let x = if filler > 0 { g.pad(x, 0, 0, filler)? } else { x };
        let mut parts = Vec::new();
        for start in (0..batch).step_by(shape[0]) {
            let slice = g.slice(x, 0, start..start + shape[0])?;
            parts.push(self.inline(g, &imported, slice, weights)?);
        }
        let features = if let [whole] = parts[..] { whole } else { g.concat(&parts, 0)? };
        g.slice(features, 0, 0..batch)
    }
}
