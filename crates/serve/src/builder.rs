use std::sync::Arc;
use std::time::Duration;

use fatwood_images::{Decoder, MAX_PIXELS};
use fatwood_models::{Predictor, Runner};

use crate::body::Intake;
use crate::metrics::Metrics;
use crate::model::Model;
use crate::pipeline::Pipeline;
use crate::routes::Shared;
use crate::{Error, ErrorKind, Service, Token};

/// The settings of a [`Service`].
#[derive(Debug)]
#[must_use]
pub struct Builder {
    source: Source,
    name: String,
    token: Option<Token>,
    max_bytes: usize,
    max_pixels: usize,
    max_queue: usize,
    max_batch: usize,
    timeout: Duration,
}

#[derive(Debug)]
enum Source {
    Pictures(Box<Predictor>),
    Arrays(Runner),
}

impl Service {
    /// Starts a service with every route, for a classifier or a detector. It computes on as many threads as `model` does.
    pub fn builder(model: impl Into<Predictor>) -> Builder {
        Builder::new(Source::Pictures(Box::new(model.into())))
    }

    /// Starts a service for any graph, such as a segmenter or a text model, which answers under `/v2` alone.
    ///
    /// Nothing says that its samples are independent, so each request runs as it came.
    pub fn builder_for_arrays(model: Runner) -> Builder {
        Builder::new(Source::Arrays(model))
    }
}

impl Builder {
    fn new(source: Source) -> Self {
        Self {
            source,
            name: "model".into(),
            token: None,
            max_bytes: 64 << 20,
            max_pixels: 1 << 26,
            max_queue: 256,
            max_batch: 8,
            timeout: Duration::from_secs(20),
        }
    }

    /// What the model is called in `/v2/models/NAME`. The default is `model`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Answers 401 to requests without this token, but for the page and the health probes.
    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Answers 413 to a larger body. The default is 64 MiB, and the most 1 GiB.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Answers 413 to a picture with more pixels, from its header alone. The default is 2²⁶, and the most 2²⁸.
    pub fn max_pixels(self, max_pixels: usize) -> Self {
        Self { max_pixels, ..self }
    }

    /// Answers 503 while so many requests are waiting or running. The default is 256, and the most 65,536.
    pub fn max_queue(self, max_queue: usize) -> Self {
        Self { max_queue, ..self }
    }

    /// The most samples in one pass of the network, rounded down to a power of two. The default is 8, and the most 256.
    pub fn max_batch(self, max_batch: usize) -> Self {
        Self { max_batch, ..self }
    }

    /// How long a client may take to send its headers, to send its body and to read the answer, each. The default is
    /// 20 seconds, and the most a day.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the model once, so that the first request is as quick as any, and starts the threads.
    pub fn build(self) -> Result<Service, Error> {
        self.check().map_err(|fault| Error::new(ErrorKind::Settings, fault))?;
        let model = Arc::new(match self.source {
            Source::Pictures(model) => Model::for_pictures(self.name, *model, self.max_batch)?,
            Source::Arrays(runner) => Model::for_arrays(self.name, runner),
        });
        let metrics = Arc::new(Metrics::new());
        let pipeline = Pipeline::start(&model, self.max_queue, &metrics)
            .map_err(|error| Error::new(ErrorKind::Io, format_args!("cannot start a thread: {error}")))?;
        Ok(Service::new(Shared {
            model,
            pipeline,
            metrics,
            intake: Intake::new(self.max_bytes, self.timeout),
            decoder: Decoder::new().max_pixels(self.max_pixels),
            token: self.token,
        }))
    }

    fn check(&self) -> Result<(), String> {
        let name = &self.name;
        if ["", ".", ".."].contains(&&name[..]) || name.contains(|c: char| c == '/' || c.is_control()) {
            return Err(format!(
                "the model's name must be one segment of a URL's path, which {name:?} is not"
            ));
        }
        let limits = [
            ("a request's bytes", self.max_bytes, 1 << 30),
            ("a picture's pixels", self.max_pixels, MAX_PIXELS),
            ("the queue", self.max_queue, 1 << 16),
            ("a batch", self.max_batch, 256),
        ];
        if let Some((what, given, most)) = limits.iter().find(|(_, given, most)| !(1..=*most).contains(given))
        {
            return Err(format!("the limit on {what} must be from 1 to {most}, not {given}"));
        }
        if self.timeout.is_zero() || self.timeout > Duration::from_secs(24 * 3600) {
            return Err(format!("the timeout must be more than 0 and at most a day, not {:?}", self.timeout));
        }
        Ok(())
    }
}
