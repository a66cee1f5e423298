//! The entry point: its options, and one method for each job.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::settings::Settings;
use crate::{Fetcher, Progress};

/// Gets repositories, checkpoints and Hugging Face models, through the caches that Python uses.
///
/// It holds only options: it is cheap to clone, and any number of hubs, threads and processes may share a cache.
/// Every call blocks, and none makes a request for something that is cached, unless it is told to [`update`](Self::update).
#[derive(Clone)]
#[must_use]
pub struct Hub {
    pub(crate) settings: Settings,
    pub(crate) fetcher: Fetcher,
    pub(crate) offline: bool,
    pub(crate) force_reload: bool,
    pub(crate) update: bool,
    pub(crate) skip_validation: bool,
    /// URL prefixes and their replacements.
    pub(crate) mirrors: Vec<(String, String)>,
}

impl Hub {
    /// A hub set up by the environment: `TORCH_HOME`, `HF_HOME`, `HF_TOKEN` and their like.
    pub fn new() -> Self {
        Self::with_settings(Settings::read(env::home_dir(), |name| env::var_os(name)))
    }

    /// A hub set up by these variables in place of the environment's. The home folder is `HOME`.
    ///
    /// Proxies and certificates are the [`fetcher`](Self::fetcher)'s matter, and still follow the environment.
    pub fn from_variables<K: Into<String>, V: Into<OsString>>(
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let variables: HashMap<String, OsString> =
            variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let variable = |name: &str| variables.get(name).cloned();
        Self::with_settings(Settings::read(variable("HOME").map(PathBuf::from), variable))
    }

    fn with_settings(settings: Settings) -> Self {
        Self {
            settings,
            fetcher: Fetcher::new(),
            offline: false,
            force_reload: false,
            update: false,
            skip_validation: false,
            mirrors: Vec::new(),
        }
    }

    /// Keeps repositories and checkpoints in `folder`, like `torch.hub.set_dir`. `TORCH_HOME` is then not used.
    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.settings.hub_dir = Some(self.settings.expand(folder.as_ref().into()));
        self.settings.old_checkpoints = None;
        self
    }

    /// Keeps Hugging Face models in `folder`, like `HF_HUB_CACHE`.
    pub fn hf_cache(mut self, folder: impl AsRef<Path>) -> Self {
        self.settings.hf_cache = Some(self.settings.expand(folder.as_ref().into()));
        self
    }

    /// Asks this server for Hugging Face models, like `HF_ENDPOINT`. It is given the Hugging Face token.
    pub fn hf_endpoint(mut self, url: impl Into<String>) -> Self {
        self.settings.hf.url = url.into();
        self
    }

    /// Runs trusted repositories with this program, like `FATWOOD_PYTHON`, instead of `python3`.
    pub fn python(mut self, program: impl AsRef<Path>) -> Self {
        self.settings.python = self.settings.expand(program.as_ref().into());
        self
    }

    /// Makes no request at all, so that what is not cached is an error. This overrules `HF_HUB_OFFLINE`.
    pub fn offline(mut self, offline: bool) -> Self {
        (self.offline, self.settings.hf_offline) = (offline, offline);
        self
    }

    /// Asks the server again for what is cached. The old copy stays unless the new one arrives whole.
    pub fn force_reload(mut self, force_reload: bool) -> Self {
        self.force_reload = force_reload;
        self
    }

    /// Has [`hf_model`](Self::hf_model) move a cached model on to its revision's newest commit, as Python does.
    ///
    /// That takes one request, which is given 2 s. If it or the download fails, the cached commit is used, with a note
    /// in the log.
    pub fn update(mut self, update: bool) -> Self {
        self.update = update;
        self
    }

    /// Fetches a repository at any commit, without asking GitHub whether that is the repository's own or a fork's.
    pub fn skip_validation(mut self, skip_validation: bool) -> Self {
        self.skip_validation = skip_validation;
        self
    }

    /// Calls `callback` as downloads advance, on their own thread. A cached file gives no report.
    pub fn on_progress(mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.fetcher = self.fetcher.on_progress(callback);
        self
    }

    /// Sets timeouts, retries and proxies. This replaces an earlier [`on_progress`](Self::on_progress).
    ///
    /// For Hugging Face, `HF_HUB_ETAG_TIMEOUT` and `HF_HUB_DOWNLOAD_TIMEOUT` overrule its timeouts.
    pub fn fetcher(mut self, fetcher: Fetcher) -> Self {
        self.fetcher = fetcher;
        self
    }

    /// Makes [`download`](Self::download) get the URLs under `url_prefix` from under `replacement`.
    ///
    /// The prefix must end where a host or a path segment does, and the longest that matches wins. The cache
    /// entry is the same as without the mirror.
    pub fn mirror(mut self, url_prefix: impl AsRef<str>, replacement: impl AsRef<str>) -> Self {
        let trim = |url: &str| url.trim_end_matches('/').to_owned();
        self.mirrors.push((trim(url_prefix.as_ref()), trim(replacement.as_ref())));
        self
    }
}

impl Default for Hub {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Hub {
    // Without the mirrors, whose addresses may hold passwords.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("settings", &self.settings)
            .field("fetcher", &self.fetcher)
            .field("offline", &self.offline)
            .field("force_reload", &self.force_reload)
            .field("update", &self.update)
            .field("skip_validation", &self.skip_validation)
            .finish_non_exhaustive()
    }
}
