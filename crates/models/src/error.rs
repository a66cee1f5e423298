use fatwood_trainer::BoxError;

/// Why a model could not be had, or an input could not be labelled. The message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    kind: ErrorKind,
    cause: BoxError,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The architecture, entry or preprocessing is not one that runs here.
    Unsupported,
    /// A model's configuration is missing or wrong.
    Config,
    /// A model's files could not be fetched or read.
    Files,
    /// The network could not be built, loaded or run.
    Network,
    /// An input could not be read.
    Input,
    /// A hub repository's code would have to run, and the user has not allowed that.
    Untrusted,
    /// Python is missing, lacks a package or raised an exception.
    Python,
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self { kind, cause: cause.into() }
    }

    /// Puts the name of a file or model before the message.
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {self}"))
    }
}

impl From<fatwood_hub::Error> for Error {
    fn from(error: fatwood_hub::Error) -> Self {
        use fatwood_hub::ErrorKind::{MissingDependency, Python, Untrusted};
        let kind = match error.kind() {
            Untrusted => ErrorKind::Untrusted,
            MissingDependency | Python => ErrorKind::Python,
            _ => ErrorKind::Files,
        };
        Self::new(kind, error)
    }
}

impl From<fatwood_onnx::Error> for Error {
    fn from(error: fatwood_onnx::Error) -> Self {
        use fatwood_onnx::ErrorKind::{Io, Malformed, Unsupported};
        let kind = match error.kind() {
            Io | Malformed => ErrorKind::Files,
            Unsupported => ErrorKind::Unsupported,
            _ => ErrorKind::Network,
        };
        Self::new(kind, error)
    }
}

impl From<fatwood_weights::Error> for Error {
    fn from(error: fatwood_weights::Error) -> Self {
        Self::new(ErrorKind::Files, error)
    }
}

impl From<fatwood_nn::Error> for Error {
    fn from(error: fatwood_nn::Error) -> Self {
        Self::new(ErrorKind::Network, error)
    }
}

impl From<fatwood_video_io::Error> for Error {
    fn from(error: fatwood_video_io::Error) -> Self {
        Self::new(ErrorKind::Input, error)
    }
}
