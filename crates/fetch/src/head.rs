//! Asking a server about a file without downloading it.

use reqwest::header::HeaderMap;

use crate::Source;

const MAX_EXPLANATION_CHARS: usize = 400;

/// A server's answer to [`Fetcher::head`](crate::Fetcher::head).
#[derive(Clone)]
pub struct Head {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) redirect: Option<Source>,
    pub(crate) leaves_origin: bool,
}

impl Head {
    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The value of a header, if it is there and is ASCII. The name's case does not matter.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Where a redirect leads. It carries the credentials only as far as a download would.
    pub fn redirect(&self) -> Option<&Source> {
        self.redirect.as_ref()
    }

    /// Whether this is a redirect to another scheme, host or port.
    pub fn leaves_origin(&self) -> bool {
        self.leaves_origin
    }

    /// The server's own words for a refusal, from `X-Error-Message`: shortened, and with no control characters.
    pub fn explanation(&self) -> Option<String> {
        explanation(&self.headers)
    }
}

pub(crate) fn explanation(headers: &HeaderMap) -> Option<String> {
    let text = String::from_utf8_lossy(headers.get("x-error-message")?.as_bytes());
    let shown = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_EXPLANATION_CHARS);
    Some(shown.collect::<String>()).filter(|shown| !shown.is_empty())
}

impl std::fmt::Debug for Head {
    // Headers may hold cookies and signed addresses.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Head").field("status", &self.status).finish_non_exhaustive()
    }
}
