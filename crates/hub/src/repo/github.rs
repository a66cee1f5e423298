//! Asking GitHub for an archive, and whether a commit is the repository's own.

use std::fs;

use fatwood_fetch::{Check, ErrorKind as Fetch, Request, Source};
use serde_json::Value;

use super::archive::MAX_ARCHIVE_BYTES;
use super::{Spec, Workspace};
use crate::Hub;
use crate::error::{Error, ErrorKind, Result};

const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// The most that the API gives at once.
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 10;

pub(super) struct GitHub<'a> {
    pub(super) hub: &'a Hub,
    pub(super) spec: &'a Spec<'a>,
    pub(super) workspace: &'a Workspace,
}

type Fetched = Result<(), fatwood_fetch::Error>;

impl GitHub<'_> {
    /// Downloads the archive into the workspace.
    pub(super) fn fetch_archive(&self) -> Result<()> {
        let git_ref = self.spec.fetched_ref();
        let mut fetched = self.fetch_ref(git_ref)?;
        // GitHub answers 300 if a branch and a tag share the name. PyTorch then takes the branch.
        if fetched.as_ref().is_err_and(|error| error.kind() == Fetch::InvalidInput) {
            log::warn!("that ref is both a branch and a tag; taking the branch (the tag is refs/tags/NAME)");
            fetched = self.fetch_ref(&format!("refs/heads/{git_ref}"))?;
        }
        fetched.map_err(|error| {
            let advice =
                "no such folder, repository or ref; a private one needs a GITHUB_TOKEN that may read it";
            Error::fetch(error).hint(ErrorKind::NotFound, advice)
        })
    }

    /// The site has no limit on requests, but only the API is sure to take a token, and a stale one shuts both.
    fn fetch_ref(&self, git_ref: &str) -> Result<Fetched> {
        let github = &self.hub.settings.github;
        let is_refused = |fetched: &Fetched| {
            fetched.as_ref().is_err_and(|error| matches!(error.kind(), Fetch::NotFound | Fetch::Denied))
        };
        let on_site = github.address(self.spec.archive_path(git_ref).split('/'), &[])?;
        let from_site = self.download(on_site.source());
        if !is_refused(&from_site) || on_site.with_token.is_none() {
            return Ok(from_site);
        }
        let in_api =
            github.github_api().address(self.spec.api_path(&format!("zipball/{git_ref}")).split('/'), &[])?;
        let from_api = self.download(in_api.source());
        if !is_refused(&from_api) {
            return Ok(from_api);
        }
        let anonymously = self.download(&on_site.anonymous);
        if !is_refused(&anonymously) {
            github.warn_of_rejection();
            return Ok(anonymously);
        }
        match [from_api, from_site]
            .into_iter()
            .filter_map(Result::err)
            .find(|error| error.kind() == Fetch::Denied)
        {
            Some(error) if error.status() == Some(401) => {
                Err(Error::fetch(error).context(github.rejection()))
            }
            Some(error) => Ok(Err(error)),
            None => Ok(anonymously),
        }
    }

    fn download(&self, source: &Source) -> Fetched {
        let request = Request::new(&self.workspace.archive)
            .source(source.clone())
            .check(Check::not_web_page())
            .max_bytes(MAX_ARCHIVE_BYTES)
            .refresh(true)
            .label(self.spec.folder_name());
        self.hub.fetcher.fetch(&request).map(drop)
    }

    /// GitHub serves the commits of every fork under the original's name, so a stranger's code can look like the
    /// owner's. Like PyTorch, this takes the commits that branches and tags point at, and also the default branch's past.
    pub(super) fn refuse_forks(&self) -> Result<()> {
        let git_ref = self.spec.fetched_ref();
        match self.is_own_commit(git_ref) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::new(
                ErrorKind::Untrusted,
                format!(
                    "{git_ref} is no branch or tag, nor in the default branch's history, so it may be a fork's commit; \
                     name the fork, or pass --skip-validation (`skip_validation(true)` from Rust)"
                ),
            )),
            Err(error) => {
                log::warn!("{git_ref} may be a fork's commit, as GitHub's API cannot be asked: {error}");
                Ok(())
            }
        }
    }

    fn is_own_commit(&self, git_ref: &str) -> Result<bool> {
        // It fails for a commit that shares no history with the default branch.
        let comparison = self.ask(&format!("compare/HEAD...{git_ref}"), &[("per_page", "1")]);
        if comparison.is_ok_and(|answer| matches!(answer["status"].as_str(), Some("behind" | "identical"))) {
            return Ok(true);
        }
        Ok(self.lists("branches", git_ref)? || self.lists("tags", git_ref)?)
    }

    /// Whether one of the `branches` or `tags` is called `git_ref`, or points at it.
    fn lists(&self, kind: &str, git_ref: &str) -> Result<bool> {
        let digits = git_ref.to_ascii_lowercase();
        let is_it = |entry: &Value| {
            entry["name"] == git_ref
                || entry["commit"]["sha"].as_str().is_some_and(|sha| sha.starts_with(&digits))
        };
        for page in 1..=MAX_PAGES {
            let answer =
                self.ask(kind, &[("per_page", &PAGE_SIZE.to_string()), ("page", &page.to_string())])?;
            let entries =
                answer.as_array().ok_or_else(|| malformed(format_args!("the {kind} are no list")))?;
            if entries.iter().any(is_it) {
                return Ok(true);
            }
            if entries.len() < PAGE_SIZE {
                break;
            }
        }
        Ok(false)
    }

    fn ask(&self, question: &str, query: &[(&str, &str)]) -> Result<Value> {
        let api = self.hub.settings.github.github_api();
        let address = api.address(self.spec.api_path(question).split('/'), query)?;
        let fetch = |source: &Source| {
            let request = Request::new(&self.workspace.answer).max_bytes(MAX_ANSWER_BYTES).refresh(true);
            self.hub.fetcher.clone().retries(0).fetch(&request.source(source.clone()))
        };
        let path = match fetch(address.source()) {
            Err(error) if error.status() == Some(401) && address.with_token.is_some() => {
                fetch(&address.anonymous)
            }
            fetched => fetched,
        };
        let path = path.map_err(Error::fetch)?;
        serde_json::from_slice(&fs::read(&path).map_err(Error::io("read", &path))?).map_err(malformed)
    }
}

fn malformed(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Malformed, format!("the answer is not GitHub's: {why}"))
}
