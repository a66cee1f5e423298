//! What the server says about one file.

use fatwood_fetch::{Check, Fetcher, Head, Source};

use super::spec::{is_commit, is_hex};
use crate::error::{Error, ErrorKind, Result};

const MAX_REDIRECTS: usize = 10;

pub(super) enum Answer {
    File(File),
    /// Hugging Face names the commit that lacks the file, but not every mirror does.
    Absent {
        commit: Option<String>,
    },
}

pub(super) struct File {
    pub(super) commit: String,
    /// The SHA-256 of a large (LFS) file, and git's object name for a small one.
    pub(super) etag: String,
    size: Option<u64>,
}

impl File {
    pub(super) fn sha256(&self) -> Option<&str> {
        Some(&*self.etag).filter(|etag| is_hex(etag, 64))
    }

    pub(super) fn check(&self) -> Result<Check> {
        match (self.sha256(), self.size) {
            (Some(sha256), _) => Check::sha256(sha256).map_err(Error::fetch),
            (None, Some(size)) => {
                Ok(Check::custom(move |path| match path.metadata().map(|found| found.len()) {
                    Ok(found) if found == size => Ok(()),
                    Ok(found) => Err(format!("it has {found} bytes, not {size}")),
                    Err(error) => Err(error.to_string()),
                }))
            }
            (None, None) => Ok(Check::none()),
        }
    }
}

/// Follows redirects, such as that of a renamed model, up to the answer that describes the file. For a large file
/// that is itself a redirect, to a storage host that knows nothing of commits.
pub(super) fn ask(fetcher: &Fetcher, source: &Source) -> Result<Answer> {
    let mut next = source.clone();
    for _ in 0..=MAX_REDIRECTS {
        let head = fetcher.head(&next).map_err(Error::fetch)?;
        match head.redirect() {
            Some(target) if head.header("x-linked-etag").is_none() => next = target.clone(),
            _ => return interpret(&head, source),
        }
    }
    Err(Error::new(ErrorKind::Unavailable, format!("{source}: too many redirects")))
}

fn interpret(head: &Head, source: &Source) -> Result<Answer> {
    let commit = head.header("x-repo-commit").filter(|commit| is_commit(commit)).map(String::from);
    let (kind, problem) = match (head.status(), head.header("x-error-code")) {
        (_, Some("GatedRepo")) => (
            ErrorKind::Denied,
            "the model is gated: accept its terms on its page, and set HF_TOKEN to a token of that account",
        ),
        (_, Some("RevisionNotFound")) => (ErrorKind::NotFound, "the model has no such revision"),
        // Without a token that may see it, a private model and a missing one get the same answer.
        (_, Some("RepoNotFound")) | (401, _) => {
            (ErrorKind::NotFound, "there is no such model, or it is private and needs a valid HF_TOKEN")
        }
        (403, _) => {
            (ErrorKind::Denied, "access is refused: the model may be gated, private or not on this server")
        }
        (404, _) => return Ok(Answer::Absent { commit }),
        (200..=399, _) => match describe(head, commit) {
            Some(file) => return Ok(Answer::File(file)),
            None => {
                (ErrorKind::Unavailable, "the answer names no commit or ETag; check HF_ENDPOINT and proxies")
            }
        },
        _ => (ErrorKind::Unavailable, "the server refuses the request"),
    };
    Err(Error::new(kind, format!("{problem} (HTTP {} from {source})", head.status())))
}

fn describe(head: &Head, commit: Option<String>) -> Option<File> {
    let etag =
        head.header("x-linked-etag").or(head.header("etag"))?.trim_start_matches("W/").trim_matches('"');
    let own_size = head.header("content-length").filter(|_| head.redirect().is_none());
    let size = head.header("x-linked-size").or(own_size).and_then(|size| size.parse().ok());
    // It becomes a file name.
    let is_safe = !etag.is_empty() && etag.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_safe.then_some(File { commit: commit?, etag: etag.into(), size })
}
