use std::fmt::Display;

/// Why a service could not start. The message is complete by itself.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, a token or a limit is not valid.
    Settings,
    /// The model failed on a blank picture.
    Model,
    /// The system refused the address, a file or a thread.
    Io,
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }
}
