//! Moving a cached model on to the newest commit, without ever depending on the server for what is cached.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::remote::{self, Answer};
use super::spec::Spec;
use super::{HfModel, State, weights};
use crate::error::Result;

/// Without `HF_HUB_ETAG_TIMEOUT`, how long the server has to answer about a model that works without it.
const PATIENCE: Duration = Duration::from_secs(2);
/// An answer names the commit even if that has no such file.
const ASKED_FOR: &str = "config.json";

impl HfModel {
    /// The commit that the revision stands for on the server, if one quick request finds that out.
    pub(super) fn newest_commit(&self) -> Option<&str> {
        let ask = || {
            let timeout = self.hub.settings.hf_head_timeout.unwrap_or(PATIENCE);
            let fetcher = self.fetcher(Some(timeout)).retries(0);
            let address = self.address(&self.spec.revision, ASKED_FOR)?;
            match remote::ask(&fetcher, &self.hub.settings.hf, &address, ASKED_FOR)? {
                Answer::File { commit, .. } => Ok(Some(commit)),
                Answer::Absent { commit } => Ok(commit),
                Answer::NoRevision(error) => Err(error),
            }
        };
        let newest = self.newest.get_or_init(|| {
            ask().unwrap_or_else(|error| {
                log::info!(
                    "{self} is used as it is cached (HF_HUB_OFFLINE=1 does so without asking): {error}"
                );
                None
            })
        });
        newest.as_deref()
    }

    /// Goes on from the `cached` commit to the newest, or else says why not.
    pub(super) fn update(&self, cached: &str) {
        let Some(newest) = self.newest_commit().filter(|newest| *newest != cached) else { return };
        match self
            .fetch_successor(cached, newest)
            .and_then(|()| self.cache.set_commit(&self.spec.revision, newest))
        {
            Ok(()) => {
                log::info!(
                    "{self} has moved on to a newer commit; the old one is hf:{}@{cached}",
                    self.spec.id
                );
                self.state().commit = Some(newest.into());
            }
            Err(error) => log::warn!("{self} has a newer commit, but the cached one is used: {error}"),
        }
    }

    /// Gets the configuration and weights of `newest`, as far as the cache has those of `cached`. What worked offline
    /// then still does.
    fn fetch_successor(&self, cached: &str, newest: &str) -> Result<()> {
        let successor = Self {
            // With a model at hand, no fault or rate limit is worth waiting out.
            hub: self.hub.clone().fetcher(self.hub.fetcher.clone().retries(0)),
            spec: Spec { revision: newest.into(), ..self.spec.clone() },
            cache: self.cache.clone(),
            was_cached: false,
            newest: OnceLock::new(),
            state: Mutex::new(State { commit: Some(newest.into()), ..State::default() }),
        };
        for name in self.cache.names(cached) {
            if name.ends_with(".json") && !Self::WEIGHT_FILES.contains(&&*name) {
                successor.find(&name)?;
            }
        }
        if weights::cached(self).is_some() {
            successor.weights()?;
        }
        Ok(())
    }
}
