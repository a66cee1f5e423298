//! Hugging Face models.

mod blob;
mod cache;
mod remote;
mod spec;
mod update;
mod weights;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{fmt, thread};

use fatwood_fetch::{Fetcher, Request};

pub(crate) use self::blob::hash_check;
use self::cache::Cache;
use self::remote::Answer;
use self::spec::{Spec, is_commit};
use crate::error::{Error, ErrorKind, Result};
use crate::files::is_plain_path;
use crate::service::Address;
use crate::{Hub, Weights};

const MOVE_ON: &str = "update the model, force a reload, or remove it from the cache";

/// A model on Hugging Face, from [`Hub::hf_model`]. `Display` gives its name, as in `hf:owner/name`.
///
/// All of its files come from one commit: the one that the cache has for the revision, or else the one that the
/// first request finds. [`Hub::update`] first moves the cache on to the newest.
///
/// With [`Hub::force_reload`] the server is asked afresh, and the cache moves on to a newer
/// commit only when this value is dropped with no download having failed.
///
/// ```no_run
/// let model = fatwood_hub::Hub::new().hf_model("timm/resnet18.a1_in1k")?;
/// let config = std::fs::read_to_string(model.file("config.json")?)?;
/// let weights = model.weights()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct HfModel {
    hub: Hub,
    spec: Spec,
    cache: Cache,
    /// Whether the cache knew the revision before any request.
    was_cached: bool,
    /// What [`newest_commit`](Self::newest_commit) found.
    newest: OnceLock<Option<String>>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    commit: Option<String>,
    /// Files found absent before any answer named the commit.
    absent: Vec<String>,
    failed: bool,
}

impl HfModel {
    pub(crate) fn new(hub: &Hub, name: &str) -> Result<Self> {
        let spec = Spec::parse(name)?;
        let cache = Cache(hub.settings.hf_cache()?.join(spec.folder_name()));
        let commit = cache.commit(&spec.revision).filter(|_| !hub.force_reload || is_commit(&spec.revision));
        let state = Mutex::new(State { commit: commit.clone(), ..State::default() });
        let model = Self {
            hub: hub.clone(),
            spec,
            cache,
            was_cached: commit.is_some(),
            newest: OnceLock::new(),
            state,
        };
        if let Some(cached) = commit
            && hub.update
            && !hub.settings.hf_offline
            && !is_commit(&model.spec.revision)
        {
            model.update(&cached);
        }
        Ok(model)
    }

    /// The commit that the files come from, once the cache or the server has named it.
    pub fn commit(&self) -> Option<String> {
        self.state().commit.clone()
    }

    /// The path of a file such as `config.json` or `onnx/model.onnx`, downloaded if need be.
    ///
    /// # Errors
    /// If the model is missing or gated, it has no such file, or the download fails.
    pub fn file(&self, name: impl AsRef<str>) -> Result<PathBuf, Error> {
        let name = name.as_ref();
        self.find(name)?.ok_or_else(|| self.lacks(name))
    }

    /// Like [`file`](Self::file), but `None` if the model has no such file. That answer is cached too.
    ///
    /// Offline, a file that a cached model has no record of is taken to be absent. So it is if the model's weights
    /// are cached and the server cannot be asked.
    ///
    /// # Errors
    /// If the model is missing or gated, or the download fails.
    pub fn optional_file(&self, name: impl AsRef<str>) -> Result<Option<PathBuf>, Error> {
        let name = name.as_ref();
        let Some(commit) = self.cached_commit().filter(|_| is_plain_path(name)) else {
            return self.find(name);
        };
        let cached = self.cache.file(&commit, name);
        let is_settled = cached.is_some()
            || self.hub.settings.hf_offline
            || self.cache.is_absent(&commit, name)
            || self.was_cached && weights::cached(self).is_some() && self.newest_commit().is_none();
        if is_settled { Ok(cached) } else { self.find(name) }
    }

    /// The model's tensors, from `model.safetensors`, `pytorch_model.bin`, or the shards of either.
    ///
    /// A form that is already cached is preferred, and otherwise safetensors.
    ///
    /// # Errors
    /// As [`file`](Self::file), or if the model has none of these or they cannot be read.
    pub fn weights(&self) -> Result<Weights, Error> {
        let weights = weights::locate(self).and_then(|path| Weights::open(path).map_err(Error::weights));
        weights.inspect_err(|_| self.state().failed = true)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The commit whose cached files may be used without asking.
    fn cached_commit(&self) -> Option<String> {
        self.commit().filter(|_| !self.hub.force_reload)
    }

    fn cached(&self, name: &str) -> Option<PathBuf> {
        self.cached_commit().filter(|_| is_plain_path(name)).and_then(|commit| self.cache.file(&commit, name))
    }

    /// The cached file, or else the server's. A record of absence is not believed, since a mirror can be wrong.
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        if !is_plain_path(name) {
            return Err(Error::invalid(format!("{self}: {name:?} is not the name of a file inside a model")));
        }
        if let Some(path) = self.cached(name) {
            return Ok(Some(path));
        }
        self.download(name).map_err(|error| {
            self.state().failed = true;
            error.context(format_args!("cannot get {name} of {self}"))
        })
    }

    fn download(&self, name: &str) -> Result<Option<PathBuf>> {
        let Hub { settings, force_reload, .. } = &self.hub;
        if settings.hf_offline {
            return Err(Error::offline(*force_reload));
        }
        // Held across the question, so that two threads cannot settle on two commits.
        let mut state = self.state();
        let revision = state.commit.clone().unwrap_or_else(|| self.spec.revision.clone());
        let asker = self.fetcher(settings.hf_head_timeout);
        let answer = remote::ask(&asker, &settings.hf, &self.address(&revision, name)?, name)?;
        let (commit, blob, is_token_rejected) = match answer {
            Answer::File { commit, blob, is_token_rejected } => (commit, blob, is_token_rejected),
            Answer::Absent { commit } => {
                state.absent.push(name.into());
                return self.settle(&mut state, commit).map(|()| None);
            }
            Answer::NoRevision(error) if revision == self.spec.revision => return Err(error),
            Answer::NoRevision(_) => {
                let message = format!("the cached commit {revision} is gone from the server; {MOVE_ON}");
                return Err(Error::new(ErrorKind::NotFound, message));
            }
        };
        self.settle(&mut state, Some(commit.clone()))?;
        drop(state);

        let address = self.address(&commit, name)?;
        let source = if is_token_rejected { &address.anonymous } else { address.source() };
        // A blob with a hash is verified where it lies, which is as good as getting it again.
        let request = Request::new(self.cache.blob(&blob.name))
            .source(source.clone())
            .check(blob.check)
            .refresh(*force_reload && !blob.is_hashed)
            .label(name);
        let fetched = self.fetcher(settings.hf_download_timeout).fetch(&request);
        fetched.map_err(|error| remote::failure(error, address.with_token.is_some()))?;
        self.cache.link(&commit, name, &blob.name).map(Some)
    }

    fn address(&self, revision: &str, name: &str) -> Result<Address> {
        let segments = self.spec.id.split('/').chain(["resolve", revision]).chain(name.split('/'));
        self.hub.settings.hf.address(segments, &[])
    }

    fn fetcher(&self, timeout: Option<Duration>) -> Fetcher {
        let fetcher = self.hub.fetcher.clone();
        match timeout {
            Some(timeout) => fetcher.connect_timeout(timeout).stall_timeout(timeout),
            None => fetcher,
        }
    }

    /// Takes note of the commit that an answer named, and records what waited for it.
    fn settle(&self, state: &mut State, named: Option<String>) -> Result<()> {
        match (&state.commit, named) {
            (Some(commit), Some(named)) if *commit != named => {
                state.absent.clear();
                let message = format!("the server answers from commit {named}, not {commit}; {MOVE_ON}");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            (None, Some(named)) => {
                if self.cache.commit(&self.spec.revision).is_none() {
                    self.cache.set_commit(&self.spec.revision, &named)?;
                }
                state.commit = Some(named);
            }
            _ => {}
        }
        if let Some(commit) = &state.commit {
            state.absent.drain(..).for_each(|name| self.cache.set_absent(commit, &name));
        }
        Ok(())
    }

    fn lacks(&self, what: &str) -> Error {
        // With no commit known, a mirror's bare 404 may as well be about the model.
        let doubt = if self.commit().is_some() { "" } else { ", or there is no such model or revision" };
        Error::new(ErrorKind::NotFound, format!("{self} has no {what}{doubt} (HTTP 404)"))
    }
}

impl Drop for HfModel {
    /// Only now is it known that the new commit has all the files that the caller needs.
    fn drop(&mut self) {
        let state = self.state();
        if self.hub.force_reload
            && !state.failed
            && !thread::panicking()
            && let Some(commit) = &state.commit
            && let Err(error) = self.cache.set_commit(&self.spec.revision, commit)
        {
            log::warn!("{self} stays at its old commit: {error}");
        }
    }
}

impl fmt::Display for HfModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spec.fmt(f)
    }
}

impl Hub {
    /// The Hugging Face model `[hf:]owner/name[@revision]`. But for an [`update`](Self::update), no
    /// request is made until a file is wanted.
    ///
    /// # Errors
    /// If the name is malformed.
    pub fn hf_model(&self, model: impl AsRef<str>) -> Result<HfModel, Error> {
        HfModel::new(self, model.as_ref())
    }
}
