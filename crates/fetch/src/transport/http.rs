//! `http://` and `https://`.

use reqwest::header::{ACCEPT_ENCODING, CONTENT_RANGE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use reqwest::{StatusCode, Url};

use super::network::{Network, status_fault};
use super::resume::parse_content_range;
use super::{Reply, Resume, Version};
use crate::error::Fault;

pub(super) fn open<'a>(
    network: &'a Network,
    url: &Url,
    resume: Option<&Resume>,
) -> Result<Option<Reply<'a>>, Fault> {
    let send = async {
        let mut request =
            network.clients.builder().build()?.get(url.clone()).header(ACCEPT_ENCODING, "identity");
        if let Some(resume) = resume {
            request = request.header(RANGE, resume.range());
            if let Some(validator) = &resume.version.validator {
                request = request.header(IF_RANGE, validator);
            }
        }
        request.send().await
    };
    let mut response = network.block_on(send).map_err(|error| network.fault(&error))?;

    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let (start, size) = match response.status() {
        StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION => (0, response.content_length()),
        StatusCode::PARTIAL_CONTENT => match header(CONTENT_RANGE).and_then(parse_content_range) {
            Some((start, size)) => (start, Some(size)),
            None => return Ok(None),
        },
        StatusCode::RANGE_NOT_SATISFIABLE if resume.is_some() => return Ok(None),
        status => return Err(status_fault(status)),
    };
    let validator = match header(ETAG) {
        // A weak tag says that the bytes may differ while tag and date stay the same.
        Some(tag) if tag.starts_with("W/") => None,
        tag => tag.or(header(LAST_MODIFIED)).map(String::from),
    };

    let body = std::iter::from_fn(move || {
        network.block_on(response.chunk()).map_err(|error| network.fault(&error)).transpose()
    });
    Ok(Some(Reply { start, version: Version { size, validator }, body: Box::new(body) }))
}
