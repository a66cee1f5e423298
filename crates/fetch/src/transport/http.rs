//! `http://` and `https://`.

use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_RANGE, CONTENT_TYPE, ETAG, HeaderName, IF_RANGE, LAST_MODIFIED, LOCATION, RANGE,
};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode};

use super::network::{Network, status_fault};
use super::resume::parse_content_range;
use super::{Reply, Resume, Version, wait};
use crate::error::Fault;
use crate::head::explanation;
use crate::source::Place;
use crate::{ErrorKind, Head, Source};

const MAX_REDIRECTS: usize = 10;

pub(super) fn open<'a>(
    network: &'a Network,
    source: &Source,
    resume: Option<&Resume>,
) -> Result<Option<Reply<'a>>, Fault> {
    let mut response = get(network, source, resume)?;
    let header = |name| header(&response, name);
    let (start, size) = match response.status() {
        StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION => (0, response.content_length()),
        StatusCode::PARTIAL_CONTENT => match header(CONTENT_RANGE).and_then(parse_content_range) {
            Some((start, size)) => (start, Some(size)),
            None => return Ok(None),
        },
        StatusCode::RANGE_NOT_SATISFIABLE if resume.is_some() => return Ok(None),
        _ => return Err(refusal(&response)),
    };
    let validator = match header(ETAG) {
        // A weak tag says that the bytes may differ while tag and date stay the same.
        Some(tag) if tag.starts_with("W/") => None,
        tag => tag.or(header(LAST_MODIFIED)).map(String::from),
    };
    let is_html = header(CONTENT_TYPE).is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/html"));

    let body = std::iter::from_fn(move || {
        network.block_on(response.chunk()).map_err(|error| network.fault(&error)).transpose()
    });
    Ok(Some(Reply { start, version: Version { size, validator }, is_html, body: Box::new(body) }))
}

pub(super) fn head(network: &Network, source: &Source) -> Result<Head, Fault> {
    let response = send(network, Method::HEAD, source, None)?;
    let refusal = refusal(&response);
    if refusal.transient {
        return Err(refusal);
    }
    let redirect = redirect(source, &response)?;
    let leaves_origin = redirect.as_ref().is_some_and(|target| target.origin() != source.origin());
    Ok(Head {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        redirect,
        leaves_origin,
    })
}

/// Follows redirects itself: reqwest compares each hop only with the one before, and so sends the credentials
/// again when a foreign host redirects to itself.
fn get(network: &Network, source: &Source, resume: Option<&Resume>) -> Result<Response, Fault> {
    let mut source = source.clone();
    for _ in 0..=MAX_REDIRECTS {
        let response = send(network, Method::GET, &source, resume)?;
        match redirect(&source, &response)? {
            Some(next) => source = next,
            None => return Ok(response),
        }
    }
    Err(Fault::permanent(ErrorKind::Unavailable, "too many redirects"))
}

/// One exchange.
fn send(
    network: &Network,
    method: Method,
    source: &Source,
    resume: Option<&Resume>,
) -> Result<Response, Fault> {
    let Place::Http(url) = &source.place else {
        return Err(Fault::permanent(ErrorKind::InvalidInput, "it is not an http:// or https:// address"));
    };
    let exchange = async {
        let client = network.clients.builder().redirect(Policy::none()).build()?;
        let mut request = client.request(method, url.clone()).header(ACCEPT_ENCODING, "identity");
        // A user in the URL already fills the one `Authorization` header.
        if let Some(token) = source.token.as_ref().filter(|_| url.username().is_empty()) {
            request = request.bearer_auth(token);
        }
        if let Some(resume) = resume {
            request = request.header(RANGE, resume.range());
            if let Some(validator) = &resume.version.validator {
                request = request.header(IF_RANGE, validator);
            }
        }
        request.send().await
    };
    network.block_on(exchange).map_err(|error| network.fault(&error))
}

fn redirect(from: &Source, response: &Response) -> Result<Option<Source>, Fault> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else { return Ok(None) };
    match from.redirected(&String::from_utf8_lossy(location.as_bytes())) {
        Some(next) => Ok(Some(next)),
        None => Err(Fault::permanent(
            ErrorKind::Unavailable,
            "it redirects to a malformed address or another scheme",
        )),
    }
}

fn refusal(response: &Response) -> Fault {
    let mut fault = Fault { retry_after: wait::asked(response.headers()), ..status_fault(response.status()) };
    if let Some(explanation) = explanation(response.headers()) {
        fault.message += &format!(": {explanation}");
    }
    fault
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}
