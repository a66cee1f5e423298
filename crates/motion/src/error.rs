//! The crate's error.

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why frames or points were refused. The message is one complete line.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A frame has the wrong shape, or there are too many or too few.
    Frames,
    /// A point to track is malformed, or lies outside the clip.
    Queries,
    /// The result would not fit in memory.
    TooLarge,
}

impl Error {
    /// The class of this error, for callers that branch on it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }
}
