//! The one error type, which `fatwood-video-io` shares.

use std::path::Path;
use std::{fmt, io};

use fatwood_files::printable;

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why reading or writing failed. The message is one complete line: the file, then the cause.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    names_file: bool,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option or an array's shape makes no sense.
    InvalidInput,
    /// There is no such file, folder or setting.
    NotFound,
    /// The destination exists and may not be replaced.
    AlreadyExists,
    /// The content is cut off, damaged, or not what the call reads.
    InvalidData,
    /// The format is known, but this build or this machine does not read or write it.
    Unsupported,
    /// An index, range or time lies outside the clip.
    OutOfRange,
    /// The frames differ in size, and no resolution was given.
    MixedSizes,
    /// A picture is past the limit of pixels, or it or an array would not fit in memory.
    TooLarge,
    /// The operating system refused or failed.
    Io,
}

impl Error {
    /// The class of this error, for callers that branch on it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// For `fatwood-video-io`. These may change in any version.
#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        // Other libraries' messages may hold line breaks.
        let message = cause.to_string().trim_end().replace('\n', " ");
        Self { kind, message, names_file: false }
    }

    pub fn input(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, cause)
    }

    pub fn data(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidData, cause)
    }

    pub fn unsupported(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, cause)
    }

    pub fn io(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            io::ErrorKind::OutOfMemory => ErrorKind::TooLarge,
            // From the system, the kinds below say nothing about the content.
            _ if error.raw_os_error().is_some() => ErrorKind::Io,
            io::ErrorKind::InvalidData => ErrorKind::InvalidData,
            io::ErrorKind::InvalidInput => ErrorKind::InvalidInput,
            io::ErrorKind::Unsupported => ErrorKind::Unsupported,
            io::ErrorKind::FileTooLarge => ErrorKind::TooLarge,
            _ => ErrorKind::Io,
        };
        Self::new(kind, error)
    }

    /// As [`io`](Self::io), for a file that is to be written.
    pub fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::IsADirectory => Self::new(ErrorKind::AlreadyExists, error),
            _ => Self::io(error),
        }
    }

    /// Names the file, unless one is named already: the innermost is the one at fault.
    pub fn at(self, path: &Path) -> Self {
        if self.names_file {
            return self;
        }
        Self {
            kind: self.kind,
            message: format!("{}: {}", printable(path.display()), self.message),
            names_file: true,
        }
    }
}

/// Runs `work`, and names `path` in its error.
pub fn about<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.at(path))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
