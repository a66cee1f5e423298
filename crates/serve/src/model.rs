//! The model behind the routes. Nothing here knows its task: the predictor says what an answer holds.

use std::sync::OnceLock;

use axum::Json;
use axum::response::IntoResponse;
use fatwood_images::{Fitted, Frame};
use fatwood_models::{AnswerOptions, Classifier, Embedder, Port, Predictor, Preprocess, Question, Runner};
use ndarray::{Array3, Array4};
use serde::Serialize;

use crate::protocol::{Inference, Signature};
use crate::refusal::{Answer, Refusal};
use crate::rows::Sizes;
use crate::{Error, ErrorKind};

/// The most values in a batch of pictures, unless one picture has more.
const BATCH_VALUES: usize = 1 << 24;

/// A request that is ready for the network.
pub(crate) enum Work {
    Predict(Picture, AnswerOptions),
    Embed(Picture),
    Infer(Inference),
}

pub(crate) struct Picture {
    pub name: String,
    /// Resized and cropped. As bytes it takes a quarter of the memory while it waits.
    pub fitted: Fitted,
}

/// Where a batch is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// On all the model's threads.
    Shared,
    /// On the thread of the worker with this number.
    Own(usize),
}

/// One model, in its form for each lane. They share the weights.
#[derive(Debug)]
struct Lanes<T> {
    shared: T,
    own: Vec<T>,
}

impl<T> Lanes<T> {
    fn get(&self, lane: Lane) -> &T {
        match lane {
            Lane::Own(worker) => self.own.get(worker).unwrap_or(&self.shared),
            Lane::Shared => &self.shared,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Model {
    pub signature: Signature,
    pub sizes: Sizes,
    /// Whether the samples under `/v2` are independent, so that requests can be joined and cut.
    keeps_samples_apart: bool,
    runners: Lanes<Runner>,
    predictors: Option<Lanes<Predictor>>,
    /// A copy of most of the weights, which is therefore made only when it is needed.
    embedders: OnceLock<Result<Lanes<Embedder>, String>>,
}

#[derive(Serialize)]
struct Embedding<'a> {
    input: &'a str,
    features: Vec<f32>,
}

impl Model {
    pub(crate) fn for_arrays(name: String, runner: Runner) -> Self {
        Self {
            signature: Signature { name, inputs: runner.inputs(), outputs: runner.outputs() },
            sizes: Sizes::UpTo(1),
            keeps_samples_apart: false,
            runners: Lanes { shared: runner, own: Vec::new() },
            predictors: None,
            embedders: OnceLock::new(),
        }
    }

    pub(crate) fn for_pictures(name: String, predictor: Predictor, max_batch: usize) -> Result<Self, Error> {
        warm_up(&predictor).map_err(|error| Error::new(ErrorKind::Model, error))?;
        let mut model = Self::for_arrays(name, predictor.clone().into());
        let Signature { inputs, outputs, .. } = &mut model.signature;
        let batch = |port: &Port| port.shape.as_ref().and_then(|shape| shape.first().copied());
        // Pictures of several shapes cannot share a batch.
        let values = predictor.input_shape().map_or(BATCH_VALUES, |shape| shape.iter().product());
        if predictor.input_shape().is_none() {
            inputs[0].shape.iter_mut().flatten().skip(2).for_each(|len| *len = None);
        }
        model.sizes = match batch(&inputs[0]).flatten() {
            Some(size) => Sizes::Fixed(size),
            None => Sizes::UpTo((BATCH_VALUES / values).clamp(1, max_batch)),
        };
        // The first output has a row for each picture. The others must declare that.
        model.keeps_samples_apart = inputs.len() == 1
            && outputs[1..].iter().all(|port| batch(port).is_some() && batch(port) == batch(&inputs[0]));
        if model.keeps_samples_apart {
            let batches =
                inputs.iter_mut().chain(outputs).filter_map(|port| port.shape.as_mut()?.first_mut());
            batches.for_each(|len| *len = None);
        }
        let own = predictor.per_thread();
        model.runners.own = own.iter().cloned().map(Runner::from).collect();
        let is_file = Classifier::try_from(predictor.clone()).is_ok_and(|model| model.network().is_err());
        model.predictors = Some(Lanes { shared: predictor, own });
        if is_file {
            // Its features come from reading the file again, which by the first request may hold another model.
            _ = model.embedders();
        }
        Ok(model)
    }

    /// How many batches can run at once.
    pub(crate) fn workers(&self) -> usize {
        self.runners.own.len().max(1)
    }

    pub(crate) fn decoders(&self) -> usize {
        self.predictors.as_ref().map_or(1, |lanes| lanes.shared.threads())
    }

    pub(crate) fn predictor(&self, lane: Lane) -> Result<&Predictor, Refusal> {
        let fault = "this model takes no pictures, but only arrays under /v2";
        Ok(self.predictors.as_ref().ok_or_else(|| Refusal::missing(fault))?.get(lane))
    }

    fn embedders(&self) -> Result<&Lanes<Embedder>, Refusal> {
        let predictor = self.predictor(Lane::Shared)?;
        let make = || {
            let shared = embedder(predictor).map_err(|error| error.to_string())?;
            Ok(Lanes { own: shared.per_thread(), shared })
        };
        let embedders = self.embedders.get_or_init(make).as_ref();
        embedders.map_err(|fault| Refusal::missing(format_args!("this model gives no features: {fault}")))
    }

    /// Whether two requests may be in one batch.
    pub(crate) fn can_join(&self, first: &Work, other: &Work) -> bool {
        match (first, other) {
            (Work::Predict(..), Work::Predict(..)) | (Work::Embed(_), Work::Embed(_)) => true,
            (Work::Infer(first), Work::Infer(other)) => {
                let is_small = |request| self.samples(request).is_some_and(|count| count < self.sizes.most());
                is_small(first)
                    && is_small(other)
                    && first.inputs[0].shape()[1..] == other.inputs[0].shape()[1..]
            }
            _ => false,
        }
    }

    /// How many samples a request has, if it has any and they are independent.
    fn samples(&self, request: &Inference) -> Option<usize> {
        let input = request.inputs.first().filter(|_| self.keeps_samples_apart)?;
        input.shape().first().copied().filter(|&count| count > 0)
    }

    /// An answer for each request of a `batch`, in which all can join the first.
    pub(crate) fn answer(&self, lane: Lane, batch: &[&Work]) -> Result<Vec<Answer>, Refusal> {
        let mut pictures = Vec::new();
        let mut options = Vec::new();
        let mut inferences = Vec::new();
        for work in batch {
            match work {
                Work::Predict(picture, own) => {
                    pictures.push(picture);
                    options.push(own);
                }
                Work::Embed(picture) => pictures.push(picture),
                Work::Infer(request) => inferences.push(request),
            }
        }
        match batch[0] {
            Work::Predict(..) => self.predict(lane, &pictures, &options),
            Work::Embed(_) => self.embed(lane, &pictures),
            Work::Infer(_) => self.infer(lane, &inferences),
        }
    }

    fn predict(
        &self,
        lane: Lane,
        pictures: &[&Picture],
        options: &[&AnswerOptions],
    ) -> Result<Vec<Answer>, Refusal> {
        let pairs = pictures.iter().zip(options);
        let questions: Vec<_> =
            pairs.map(|(picture, options)| Question::new(&picture.name, &picture.fitted, options)).collect();
        let answers = self.predictor(lane)?.answer_batch(&questions).map_err(Refusal::internal)?;
        Ok(answers.into_iter().map(|answer| Ok(Json(answer).into_response())).collect())
    }

    fn embed(&self, lane: Lane, pictures: &[&Picture]) -> Result<Vec<Answer>, Refusal> {
        let embedder = self.embedders()?.get(lane);
        let inputs = normalized(embedder.preprocess(), pictures)?;
        let rows = embedder.embed_batch(inputs.view()).map_err(Refusal::internal)?;
        let pairs = pictures.iter().zip(rows.outer_iter());
        let embeddings =
            pairs.map(|(picture, row)| Embedding { input: &picture.name, features: row.to_vec() });
        Ok(embeddings.map(|embedding| Ok(Json(embedding).into_response())).collect())
    }

    fn infer(&self, lane: Lane, requests: &[&Inference]) -> Result<Vec<Answer>, Refusal> {
        let runner = self.runners.get(lane);
        let outputs = match self.samples(requests[0]) {
            Some(_) => self
                .sizes
                .run(runner, &requests.iter().map(|request| &request.inputs[0]).collect::<Vec<_>>())?,
            None => vec![runner.run(&requests[0].inputs).map_err(Refusal::bad)?],
        };
        Ok(requests
            .iter()
            .zip(outputs)
            .map(|(request, values)| self.signature.respond(request, &values))
            .collect())
    }
}

fn blank(preprocess: &Preprocess, count: usize) -> Array4<f32> {
    let [channels, height, width] = preprocess.shape();
    Array4::zeros([count, channels, height, width])
}

fn normalized(preprocess: &Preprocess, pictures: &[&Picture]) -> Result<Array4<f32>, Refusal> {
    let mut inputs = blank(preprocess, pictures.len());
    for (picture, mut values) in pictures.iter().zip(inputs.outer_iter_mut()) {
        preprocess.normalize_into(
            picture.fitted.frame(),
            values.as_slice_mut().expect("a new array is contiguous"),
        )?;
    }
    Ok(inputs)
}

/// The first pass packs the weights, and finds those that are not finite.
fn warm_up(predictor: &Predictor) -> Result<(), fatwood_models::Error> {
    let options = AnswerOptions::default();
    if predictor.check(&options).is_err() {
        let embedder = embedder(predictor)?;
        return embedder.embed_batch(blank(embedder.preprocess(), 1).view()).map(drop);
    }
    let picture = predictor.fit(&Frame::from_array(Array3::zeros([3, 4, 3]))?)?;
    predictor.answer_batch(&[Question::new("", &picture, &options)]).map(drop)
}

fn embedder(predictor: &Predictor) -> Result<Embedder, fatwood_models::Error> {
    Embedder::new(predictor.clone().try_into()?)
}
