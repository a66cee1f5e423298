//! The crate's error.

use std::path::Path;
use std::{fmt, io};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. `Display` gives the whole story in one line, cause included.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, URL, hash or setting is malformed.
    InvalidInput,
    /// There is no such repository, revision, model, file or entry point.
    NotFound,
    /// The server refuses access, as it does for a gated model.
    Denied,
    /// The cache lacks it, and the hub is offline.
    Offline,
    /// The server could not be reached, failed, or broke off.
    Unavailable,
    /// A download has the wrong hash or size, or is empty or a web page; or an export fails its check.
    CheckFailed,
    /// An archive, a Python file or a weights file cannot be understood.
    Malformed,
    /// An archive, a Python file or a weights file is beyond a stated limit.
    TooLarge,
    /// A file or folder on this machine cannot be read or written.
    Io,
    /// The repository's code would have to run, and the user has not allowed that; or it may be a fork's.
    Untrusted,
    /// Python cannot be started, or lacks a package.
    MissingDependency,
    /// Python raised an exception or died.
    Python,
}

impl Error {
    /// The class of this error, for callers that branch on it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        // Names from archives and servers end up here, and must neither break the line nor steer a terminal.
        Self { kind, message: message.as_ref().replace(char::is_control, " ") }
    }

    pub(crate) fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn offline(force_reload: bool) -> Self {
        let problem = if force_reload { "a reload is asked for" } else { "it is not in the cache" };
        Self::new(ErrorKind::Offline, format!("{problem}, but offline mode is on"))
    }

    /// For `map_err`: this machine could not `verb` the file at `path`.
    pub(crate) fn io(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::new(ErrorKind::Io, format!("cannot {verb} {}: {error}", path.display()))
    }

    pub(crate) fn fetch(error: fatwood_fetch::Error) -> Self {
        use fatwood_fetch::ErrorKind as Fetch;
        let kind = match error.kind() {
            Fetch::InvalidInput | Fetch::Unsupported => ErrorKind::InvalidInput,
            Fetch::NotFound => ErrorKind::NotFound,
            Fetch::Denied => ErrorKind::Denied,
            Fetch::CheckFailed => ErrorKind::CheckFailed,
            Fetch::TooLarge => ErrorKind::TooLarge,
            Fetch::Io => ErrorKind::Io,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, error.reason())
    }

    pub(crate) fn weights(error: fatwood_weights::Error) -> Self {
        let kind = match error.kind() {
            fatwood_weights::ErrorKind::NotFound => ErrorKind::NotFound,
            fatwood_weights::ErrorKind::Io => ErrorKind::Io,
            fatwood_weights::ErrorKind::TooLarge => ErrorKind::TooLarge,
            _ => ErrorKind::Malformed,
        };
        Self::new(kind, error.to_string())
    }

    /// Puts what was being done in front of the message.
    pub(crate) fn context(self, what: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{what}: {self}"))
    }

    /// Adds advice, if the error is of this kind.
    pub(crate) fn hint(self, kind: ErrorKind, advice: &str) -> Self {
        if self.kind == kind { Self::new(kind, format!("{self} ({advice})")) } else { self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
