//! The entry point: its options, and the choice between the cache and a download.

mod ask;
mod download;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io, panic, thread};

use self::download::download;
use crate::error::{Failure, Fault};
use crate::lock::Lock;
use crate::progress::Callback;
use crate::transport::NetworkOptions;
use crate::{Error, ErrorKind, Head, Progress, Request, Source};

/// Stands in for longer timeouts, such as `Duration::MAX`, which would overflow the HTTP client's clock.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Carries out [`Request`]s. It holds only options, so it is cheap to make, clone and share between threads.
///
/// ```
/// # use std::time::Duration;
/// let fetcher = fatwood_fetch::Fetcher::new()
///     .stall_timeout(Duration::from_secs(120))
///     .retries(8)
///     .on_progress(|progress| eprintln!("{}: {} bytes", progress.name, progress.done));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Fetcher {
    pub(crate) network: NetworkOptions,
    pub(crate) retries: u32,
    pub(crate) backoff: Duration,
    pub(crate) on_progress: Option<Arc<Callback>>,
}

impl Fetcher {
    /// A fetcher with the default options, which each method states.
    pub fn new() -> Self {
        let network = NetworkOptions {
            connect_timeout: Duration::from_secs(10),
            stall_timeout: Duration::from_secs(30),
            proxies: true,
        };
        Self { network, retries: 3, backoff: Duration::from_millis(500), on_progress: None }
    }

    /// How long making a connection may take. The default is 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.network.connect_timeout = timeout.min(FOREVER);
        self
    }

    /// How long to wait for a reply to begin, and then for each next piece. The default is 30 s.
    ///
    /// A download as a whole has no time limit.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.network.stall_timeout = timeout.min(FOREVER);
        self
    }

    /// How often to ask a source again after a network fault or the status 408, 429 or 5xx. The default is 3.
    ///
    /// A broken download that got further than before resumes at once, and the count starts afresh.
    /// With 0, no fault is retried.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// The pause before the first retry. Each next one is twice as long, up to a minute. The default is 0.5 s.
    ///
    /// A longer wait in `Retry-After` or `RateLimit` is kept, up to a minute, or ten if no other source is left.
    /// Beyond that the source is given up.
    pub fn backoff(mut self, first_pause: Duration) -> Self {
        self.backoff = first_pause;
        self
    }

    /// Connects directly. By default `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` apply.
    pub fn ignore_proxies(mut self) -> Self {
        self.network.proxies = false;
        self
    }

    /// Calls `callback` when a transfer starts, for each piece that arrives, and once at the end.
    ///
    /// It runs on the download's own thread, and should be quick. A file found in the cache gives no report.
    pub fn on_progress(mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(callback));
        self
    }

    /// Returns the request's destination, once a file that passes its check is there.
    ///
    /// If there is one already, it is only read. Otherwise the folder is created and the sources are tried in
    /// order. This blocks, also while another thread or process downloads the same file.
    ///
    /// # Errors
    /// If no source gives a file that passes, or the cache cannot be read or written. Whatever was at the
    /// destination is then still there.
    pub fn fetch(&self, request: &Request) -> Result<PathBuf, Error> {
        let destination = &request.destination;
        if destination.file_name().is_none() || destination.is_dir() {
            return Err(Error::invalid(format!("cannot fetch to {destination:?}: it does not name a file")));
        }
        let (damage, outcome) = match inspect(request) {
            Ok(Existing::Good) => (None, Ok(())),
            Ok(Existing::Missing) => (None, self.replace(request)),
            Ok(Existing::Damaged(why)) => (Some(why), self.replace(request)),
            Err(fault) => (None, Err(fault.into())),
        };
        outcome.map_err(|failure| Error::fetching(destination, damage.as_deref(), failure))?;
        Ok(destination.clone())
    }

    /// Sends `HEAD` to an HTTP source and returns the answer, whatever its status. No redirect is followed.
    ///
    /// # Errors
    /// If the source is not HTTP, or the retries end without an answer other than 408, 429 or 5xx.
    pub fn head(&self, source: &Source) -> Result<Head, Error> {
        on_own_thread(|| ask::ask(self, source)).map_err(|fault| Error::asking(source, fault))
    }

    fn replace(&self, request: &Request) -> Result<(), Failure> {
        if request.sources.is_empty() {
            return Err(Failure::Sources(Vec::new()));
        }
        if let Some(folder) = request.destination.parent() {
            fs::create_dir_all(folder).map_err(Fault::io("create", folder))?;
        }
        let lock_path = request.companion("lock");
        let lock = Lock::acquire(&lock_path).map_err(Fault::io("lock", &lock_path))?;
        // Whoever held the lock before may have done the work.
        match inspect(request)? {
            Existing::Good => return Ok(()),
            Existing::Missing => {}
            Existing::Damaged(why) => {
                log::warn!("{} is damaged, and is fetched again: {why}", request.destination.display());
            }
        }
        on_own_thread(|| download(self, request, &lock))
    }
}

impl Default for Fetcher {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Fetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetcher")
            .field("network", &self.network)
            .field("retries", &self.retries)
            .field("backoff", &self.backoff)
            .finish_non_exhaustive()
    }
}

enum Existing {
    Good,
    Missing,
    Damaged(String),
}

/// tokio refuses to run inside another runtime, and the caller's thread may be in one.
fn on_own_thread<T: Send, E: From<Fault> + Send>(work: impl FnOnce() -> Result<T, E> + Send) -> Result<T, E> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().name("fatwood-fetch".into()).spawn_scoped(scope, work);
        let worker = worker
            .map_err(|error| Fault::permanent(ErrorKind::Io, format!("cannot start a thread: {error}")))?;
        worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

fn inspect(request: &Request) -> Result<Existing, Fault> {
    if request.refresh {
        return Ok(Existing::Missing);
    }
    let path = &request.destination;
    match path.metadata().and_then(|_| request.check.objection(path, None)) {
        Ok(objection) => Ok(objection.map_or(Existing::Good, Existing::Damaged)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Existing::Missing),
        Err(error) => Err(Fault::io("read", path)(error)),
    }
}
