//! The routes, and what every request passes on its way to them.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRequest, Path, Query, Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use fatwood_images::Decoder;
use fatwood_models::AnswerOptions;
use serde::Deserialize;
use serde_json::json;

use crate::body::{Intake, Received, Room};
use crate::metrics::{self, Metrics};
use crate::model::{Lane, Model, Picture, Work};
use crate::picture::Upload;
use crate::pipeline::Pipeline;
use crate::refusal::{Answer, Refusal};
use crate::{Token, protocol};

/// The page loads nothing and talks only to its own server.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src blob: data:; \
                      connect-src 'self'; frame-ancestors 'self'";

/// A model that is ready for requests. Its threads end when its last clone, router and server are dropped.
#[derive(Clone, Debug)]
pub struct Service(Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub model: Arc<Model>,
    pub pipeline: Pipeline,
    pub metrics: Arc<Metrics>,
    pub intake: Intake,
    pub decoder: Decoder,
    pub token: Option<Token>,
}

impl Service {
    pub(crate) fn new(shared: Shared) -> Self {
        Self(shared.into())
    }

    /// The routes, to nest in or merge with those of your own. They need a tokio runtime with timers.
    ///
    /// They keep the token and the limits on bodies, pixels and the queue. Connections are then your server's care,
    /// and so is the time that a client takes over its headers or an answer.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let wrong_method = async |method: Method| {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("this route does not take {method}"))
                .closing()
        };
        let server_metadata = get(async || Json(protocol::server_metadata()));
        let mut guarded = Router::new()
            .route("/predict", post(predict))
            .route("/embed", post(embed))
            .route("/metrics", get(metrics))
            .route("/v2", server_metadata.clone())
            .route("/v2/", server_metadata);
        // Kubernetes' probes and a browser's first request carry no token.
        let mut open = Router::new()
            .route("/", get(async || ([(CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("page.html")))))
            .route("/v2/health/live", get(async || Json(json!({"live": true}))))
            // The specification has had each of these keys.
            .route("/v2/health/ready", get(async || Json(json!({"live": true, "ready": true}))));
        for model in ["/v2/models/{model}", "/v2/models/{model}/versions/{model_version}"] {
            guarded = guarded.route(model, get(model_metadata)).route(&format!("{model}/infer"), post(infer));
            open = open.route(&format!("{model}/ready"), get(model_ready));
        }
        open.merge(guarded.route_layer(from_fn_with_state(self.clone(), authorize)))
            .method_not_allowed_fallback(wrong_method)
            .route_layer(from_fn_with_state(self.clone(), count))
            .with_state(self.clone())
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.intake.timeout
    }

    pub(crate) fn has_token(&self) -> bool {
        self.0.token.is_some()
    }

    async fn answer_picture(
        &self,
        request: Received,
        work: impl FnOnce(Picture) -> Work + Send + 'static,
    ) -> Answer {
        let Received { headers, bytes, room } = request;
        let model = self.0.model.predictor(Lane::Shared)?.clone();
        let decoder = self.0.decoder.clone();
        let decode = move |room: &mut Room| {
            let Upload { name, bytes } = Upload::of(&headers, room.inflate(&headers, bytes)?)?;
            let frame = decoder.decode(&bytes)?;
            Ok(work(Picture { name, fitted: model.fit(&frame)? }))
        };
        self.0.pipeline.answer(room, decode).await
    }

    fn check_model(&self, path: Result<Path<ModelPath>, PathRejection>) -> Result<(), Refusal> {
        let Path(path) = path.map_err(|error| Refusal::bad(error.body_text()))?;
        self.0.model.signature.check(&path.model, path.model_version.as_deref())
    }
}

impl FromRequest<Service> for Received {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Service) -> Result<Self, Refusal> {
        service.0.intake.receive(request).await
    }
}

async fn authorize(State(service): State<Service>, request: Request, next: Next) -> Answer {
    if service.0.token.as_ref().is_some_and(|token| !token.is_in(request.headers())) {
        let fault = "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`";
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, fault).closing());
    }
    Ok(next.run(request).await)
}

async fn count(State(service): State<Service>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let is_asked = |route: &&str| request.method() == Method::POST && request.uri().path().ends_with(route);
    let route = ["predict", "embed", "infer"].into_iter().find(is_asked).unwrap_or("other");
    let response = next.run(request).await;
    service.0.metrics.count(route, response.status(), began.elapsed());
    response
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PredictQuery {
    top: Option<NonZeroUsize>,
    threshold: Option<f32>,
    iou: Option<f32>,
}

#[derive(Deserialize)]
struct ModelPath {
    model: String,
    model_version: Option<String>,
}

async fn predict(
    State(service): State<Service>,
    query: Result<Query<PredictQuery>, QueryRejection>,
    request: Received,
) -> Answer {
    let Query(query) = query.map_err(|error| Refusal::bad(error.body_text()))?;
    let model = service.0.model.predictor(Lane::Shared)?;
    let mut options = AnswerOptions::default();
    model.check(&options).map_err(Refusal::missing)?;
    options.top = query.top;
    options.threshold = query.threshold;
    options.iou = query.iou;
    model.check(&options).map_err(Refusal::bad)?;
    service.answer_picture(request, |picture| Work::Predict(picture, options)).await
}

async fn embed(State(service): State<Service>, request: Received) -> Answer {
    service.answer_picture(request, Work::Embed).await
}

async fn infer(
    State(service): State<Service>,
    path: Result<Path<ModelPath>, PathRejection>,
    Received { headers, bytes, room }: Received,
) -> Answer {
    service.check_model(path)?;
    let model = Arc::clone(&service.0.model);
    let parse = move |room: &mut Room| {
        Ok(Work::Infer(model.signature.parse(&headers, &room.inflate(&headers, bytes)?)?))
    };
    service.0.pipeline.answer(room, parse).await
}

async fn model_metadata(
    State(service): State<Service>,
    path: Result<Path<ModelPath>, PathRejection>,
) -> Answer {
    service.check_model(path)?;
    Ok(Json(service.0.model.signature.metadata()).into_response())
}

async fn model_ready(State(service): State<Service>, path: Result<Path<ModelPath>, PathRejection>) -> Answer {
    service.check_model(path)?;
    Ok(Json(json!({"name": service.0.model.signature.name, "ready": true})).into_response())
}

async fn metrics(State(service): State<Service>) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], service.0.metrics.text(service.0.pipeline.queued()))
}
