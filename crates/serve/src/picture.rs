//! The picture of a request to `/predict` or `/embed`: its body, or its form's file.

use axum::body::Bytes;
use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use fatwood_images::Format;
use futures_util::FutureExt;

use crate::refusal::Refusal;

/// What `input` says of a picture that came with no name.
const UNNAMED: &str = "-";
const MAX_FIELDS: usize = 64;

pub(crate) struct Upload {
    /// Only ever quoted in the answer.
    pub name: String,
    pub bytes: Bytes,
}

impl Upload {
    pub(crate) fn of(headers: &HeaderMap, bytes: Bytes) -> Result<Self, Refusal> {
        if bytes.is_empty() {
            return Err(Refusal::bad(
                "the request has no body; send a picture, as `curl --data-binary @cat.jpg` does",
            ));
        }
        let is_form = |kind: &[u8]| kind.to_ascii_lowercase().starts_with(b"multipart/form-data");
        let Some(kind) = headers.get(CONTENT_TYPE).filter(|kind| is_form(kind.as_bytes())) else {
            return Ok(Self { name: UNNAMED.into(), bytes });
        };
        let mut request = Request::new(bytes.into());
        request.headers_mut().insert(CONTENT_TYPE, kind.clone());
        // The body is here already, within the service's own limit, so there is nothing to wait for.
        DefaultBodyLimit::disable().apply(&mut request);
        Self::in_form(request).now_or_never().unwrap_or_else(|| Err(Refusal::bad("the form is cut off")))
    }

    async fn in_form(request: Request) -> Result<Self, Refusal> {
        let form = Multipart::from_request(request, &()).await;
        let mut form = form.map_err(|error| Refusal::bad(error.body_text()))?;
        let damaged =
            |error: MultipartError| Refusal::bad(format!("the form is damaged: {}", error.body_text()));
        let mut found = None;
        for _ in 0..=MAX_FIELDS {
            let Some(field) = form.next_field().await.map_err(damaged)? else {
                return found.ok_or_else(|| {
                    Refusal::bad("the form has no file; send one, as `curl -F file=@cat.jpg` does")
                });
            };
            let name = field.file_name().filter(|name| !name.is_empty()).map(String::from);
            let bytes = field.bytes().await.map_err(damaged)?;
            // Some clients give a file no name. A text field may start as a bitmap does: "BMW".
            let is_file = name.is_some() || Format::of(&bytes).is_some() && str::from_utf8(&bytes).is_err();
            if is_file && found.replace(Self { name: name.unwrap_or(UNNAMED.into()), bytes }).is_some() {
                return Err(Refusal::bad("the form has several files; send each in a request of its own"));
            }
        }
        Err(Refusal::too_large(format_args!("the form has more than {MAX_FIELDS} fields")))
    }
}
