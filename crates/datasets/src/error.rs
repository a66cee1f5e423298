//! The crate's one error type.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Its `Display` is the whole message on one line: the file, then the cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of an [`Error`], for callers that branch on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such dataset, file or split.
    NotFound,
    /// The path holds a format or an element type that is not read.
    Unsupported,
    /// The data is damaged, inconsistent or ambiguous.
    InvalidData,
    /// An argument is wrong: an axis, a layout, the name of a split.
    InvalidArgument,
    /// The `config.json` is not JSON or names no bucket.
    Config,
    /// No source gave a file with the right hash.
    Download,
    /// The system refused a read, a write or an allocation.
    Io,
}

impl Error {
    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        // File names and the messages of parsers may hold line breaks and terminal escapes.
        Self { kind, message: message.to_string().replace(char::is_control, " ") }
    }

    pub(crate) fn invalid_data(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidData, message)
    }

    pub(crate) fn invalid_argument(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// Says where the failure happened.
    pub(crate) fn at(self, place: impl Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {}", self.message))
    }

    /// The same fault, as the decoders report it.
    #[cfg(feature = "images")]
    pub(crate) fn picture(error: fatwood_video_io::Error) -> Self {
        use fatwood_video_io::ErrorKind as Theirs;
        let kind = match error.kind() {
            Theirs::InvalidInput => ErrorKind::InvalidArgument,
            Theirs::NotFound => ErrorKind::NotFound,
            Theirs::Unsupported => ErrorKind::Unsupported,
            Theirs::Io => ErrorKind::Io,
            _ => ErrorKind::InvalidData,
        };
        Self::new(kind, error)
    }

    // Not a `From`, which would make `io::Error` part of the public API.
    pub(crate) fn io(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
        match error.kind() {
            NotFound => Self::new(ErrorKind::NotFound, error),
            UnexpectedEof => Self::invalid_data("the file is cut off"),
            // What the decompressors report. The system's own errors have a code.
            InvalidData | InvalidInput if error.raw_os_error().is_none() => {
                Self::invalid_data(format_args!("the file is damaged: {error}"))
            }
            _ => Self::new(ErrorKind::Io, error),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Runs `work` and names `path` in its error.
pub(crate) fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.at(path.display()))
}
