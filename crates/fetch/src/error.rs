//! The public error, and the faults of single attempts that it is made from.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

/// Why a file could not be fetched, or a [`Source`](crate::Source) or [`Check`](crate::Check) could not be made.
///
/// The message is complete: it names the file, and each source that was tried with its cause.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    /// The file that was wanted, if the call was about one.
    destination: Option<PathBuf>,
    causes: Vec<String>,
    status: Option<u16>,
}

/// The class of an [`Error`].
///
/// When several sources fail, this is the kind they share, or [`Unavailable`](Self::Unavailable) if they differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An address, hash or destination is malformed, or the server finds an address ambiguous.
    InvalidInput,
    /// The source has no such file, or there is no source.
    NotFound,
    /// The source refuses access.
    Denied,
    /// The source could not be reached, failed, or broke off.
    Unavailable,
    /// The content does not pass the request's check.
    CheckFailed,
    /// The file is larger than the request allows.
    TooLarge,
    /// The source needs a feature that this build lacks.
    Unsupported,
    /// This machine failed: the cache cannot be read, written or locked, or no thread can be started.
    Io,
}

impl Error {
    /// The class of this error, for callers that branch on it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The HTTP status with which the last source refused, if it did.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// The causes in one line and without the destination, for a caller that names the file its own way.
    pub fn reason(&self) -> String {
        self.causes.join("; ")
    }

    pub(crate) fn invalid(message: String) -> Self {
        Self { kind: ErrorKind::InvalidInput, destination: None, causes: vec![message], status: None }
    }

    pub(crate) fn local(fault: Fault) -> Self {
        Self { kind: fault.kind, destination: None, causes: vec![fault.message], status: None }
    }

    pub(crate) fn asking(source: &impl fmt::Display, fault: Fault) -> Self {
        Self {
            kind: fault.kind,
            destination: None,
            causes: vec![format!("{source}: {fault}")],
            status: fault.status,
        }
    }

    /// `damage` is why the cached copy was turned down, if there is one.
    pub(crate) fn fetching(destination: &Path, damage: Option<&str>, failure: Failure) -> Self {
        let mut causes = Vec::from_iter(damage.map(|why| format!("the cached copy is damaged: {why}")));
        let mut status = None;
        let kind = match failure {
            Failure::Local(fault) => {
                causes.push(fault.message);
                fault.kind
            }
            Failure::Sources(faults) => {
                causes.extend(faults.iter().map(|(source, fault)| format!("{source}: {fault}")));
                status = faults.last().and_then(|(_, fault)| fault.status);
                match faults.first() {
                    Some((_, first)) if faults.iter().all(|(_, other)| other.kind == first.kind) => {
                        first.kind
                    }
                    Some(_) => ErrorKind::Unavailable,
                    None => {
                        causes.push("there is no source to get it from".into());
                        if damage.is_some() { ErrorKind::CheckFailed } else { ErrorKind::NotFound }
                    }
                }
            }
        };
        Self { kind, destination: Some(destination.into()), causes, status }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.causes.len() == 1 { " " } else { "\n  " };
        if let Some(destination) = &self.destination {
            write!(f, "cannot fetch {}:{gap}", destination.display())?;
        }
        f.write_str(&self.causes.join(gap))
    }
}

impl std::error::Error for Error {}

/// Why a whole download ended without the file.
pub(crate) enum Failure {
    /// Trouble on this machine, which no other source would cure.
    Local(Fault),
    /// Every source's name, with its last fault.
    Sources(Vec<(String, Fault)>),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Local(fault)
    }
}

/// Why one attempt failed.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    /// Whether the same request might succeed later.
    pub(crate) transient: bool,
    /// How long the server asked to be left alone.
    pub(crate) retry_after: Duration,
    pub(crate) status: Option<u16>,
}

impl Fault {
    pub(crate) fn permanent(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), transient: false, retry_after: Duration::ZERO, status: None }
    }

    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self { transient: true, ..Self::permanent(ErrorKind::Unavailable, message) }
    }

    /// For `map_err`: this machine could not `verb` the file at `path`.
    pub(crate) fn io(verb: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            Self::permanent(ErrorKind::Io, format!("cannot {verb} {}: {error}", path.into().display()))
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
