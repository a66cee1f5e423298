//! What the server says about one file.

use fatwood_fetch::{Fetcher, Head, Source};

use super::blob::Blob;
use super::spec::is_commit;
use crate::error::{Error, ErrorKind, Result};
use crate::service::{Address, Service};

const MAX_REDIRECTS: usize = 10;

pub(super) enum Answer {
    File {
        commit: String,
        blob: Blob,
        /// Whether the server answered only without the token.
        is_token_rejected: bool,
    },
    /// Hugging Face names the commit that lacks the file, but not every mirror does.
    Absent { commit: Option<String> },
    /// The error is for a caller that knows no better.
    NoRevision(Error),
}

/// A stale token is refused even for a public model, so that gets a second try without it.
pub(super) fn ask(fetcher: &Fetcher, service: &Service, address: &Address, name: &str) -> Result<Answer> {
    let follow = |source| follow(fetcher, source, address.with_token.is_some());
    let head = follow(address.source())?;
    if head.status() != 401 || address.with_token.is_none() {
        return interpret(&head, address.source(), name, false);
    }
    let words = head.explanation().map(|words| format!(" ({words})")).unwrap_or_default();
    let rejected = format!("{}{words}; renew it, as with `hf auth login`", service.rejection());
    match follow(&address.anonymous).and_then(|head| interpret(&head, &address.anonymous, name, true)) {
        Ok(Answer::Absent { commit: None }) => Err(Error::new(ErrorKind::Denied, rejected)),
        Ok(answer) => {
            service.warn_of_rejection();
            Ok(answer)
        }
        Err(error) => Err(Error::new(ErrorKind::Denied, format!("{rejected}. Without it: {error}"))),
    }
}

/// An error of a request to Hugging Face, whose rate limits are lowest for strangers.
pub(super) fn failure(error: fatwood_fetch::Error, has_token: bool) -> Error {
    let is_limited = error.status() == Some(429) && !has_token;
    let error = Error::fetch(error);
    if is_limited {
        error.hint(ErrorKind::Unavailable, "a token in HF_TOKEN raises the limit")
    } else {
        error
    }
}

/// Follows redirects, such as that of a renamed model, up to the answer that describes the file. For a large file
/// that is itself a redirect, to a storage host that knows nothing of commits.
fn follow(fetcher: &Fetcher, source: &Source, has_token: bool) -> Result<Head> {
    let mut next = source.clone();
    for _ in 0..=MAX_REDIRECTS {
        let head = fetcher.head(&next).map_err(|error| failure(error, has_token))?;
        let has = |name| head.header(name).is_some();
        let describes = has("x-linked-etag") || head.leaves_origin() && has("x-repo-commit") && has("etag");
        match head.redirect() {
            Some(target) if !describes => next = target.clone(),
            _ => return Ok(head),
        }
    }
    Err(Error::new(ErrorKind::Unavailable, format!("{source}: too many redirects")))
}

fn interpret(head: &Head, source: &Source, name: &str, is_token_rejected: bool) -> Result<Answer> {
    let refusal = |kind, problem: &str| {
        let words = head.explanation().map(|words| format!(": {words}")).unwrap_or_default();
        Error::new(kind, format!("{problem} (HTTP {} from {source}{words})", head.status()))
    };
    let commit = head.header("x-repo-commit").filter(|commit| is_commit(commit)).map(String::from);
    let (kind, problem) = match (head.status(), head.header("x-error-code")) {
        (_, Some("GatedRepo")) => (
            ErrorKind::Denied,
            "the model is gated: accept its terms on its page, and set HF_TOKEN to a token of that account",
        ),
        (_, Some("RevisionNotFound")) => {
            return Ok(Answer::NoRevision(refusal(ErrorKind::NotFound, "the model has no such revision")));
        }
        // Without a token that may see it, a private model and a missing one get the same answer.
        (_, Some("RepoNotFound")) | (401, _) => {
            (ErrorKind::NotFound, "there is no such model, or it is private and needs a valid HF_TOKEN")
        }
        (403, _) if head.explanation().is_some() => (ErrorKind::Denied, "access is refused"),
        (403, _) => {
            (ErrorKind::Denied, "access is refused: the model may be gated, private or not on this server")
        }
        (404, _) => return Ok(Answer::Absent { commit }),
        (200..=399, _) => match commit.and_then(|commit| Some((Blob::of(head, &commit, name)?, commit))) {
            Some((blob, commit)) => return Ok(Answer::File { commit, blob, is_token_rejected }),
            None => {
                (ErrorKind::Unavailable, "the answer names no commit or ETag; check HF_ENDPOINT and proxies")
            }
        },
        _ => (ErrorKind::Unavailable, "the server refuses the request"),
    };
    Err(refusal(kind, problem))
}
