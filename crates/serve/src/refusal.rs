//! What a request gets in place of its answer: a status, and `{"error": "…"}`.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use axum::Json;
use axum::http::header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// A message may quote the request, whose names can be as long as its body.
const MAX_MESSAGE_BYTES: usize = 1000;

pub(crate) type Answer = Result<Response, Refusal>;

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    pub message: String,
    closes: bool,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { status, message, closes: false }
    }

    pub(crate) fn bad(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn missing(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    pub(crate) fn busy(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format_args!("the server is busy: {message}"))
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// For a request whose body may be partly unread, so that its connection cannot carry another.
    pub(crate) fn closing(self) -> Self {
        Self { closes: true, ..self }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let is_ours = self.status == StatusCode::INTERNAL_SERVER_ERROR;
        let level = if is_ours { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "a request got {}: {}", self.status, self.message);
        let mut response = (self.status, Json(json!({"error": self.message}))).into_response();
        let mut set = |name, value| _ = response.headers_mut().insert(name, HeaderValue::from_static(value));
        match self.status {
            StatusCode::UNAUTHORIZED => set(WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => set(RETRY_AFTER, "1"),
            _ => {}
        }
        if self.closes {
            set(CONNECTION, "close");
        }
        response
    }
}

impl From<fatwood_images::Error> for Refusal {
    fn from(error: fatwood_images::Error) -> Self {
        match error.kind() {
            fatwood_images::ErrorKind::TooLarge => Self::too_large(error),
            fatwood_images::ErrorKind::Unsupported => Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error),
            _ => Self::bad(error),
        }
    }
}

/// Does `work`. A panic in it fails that work alone, and its thread lives on.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Refusal::internal("the server panicked on this request")))
}
