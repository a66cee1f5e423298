use std::fmt;
use std::path::Path;

/// Why a file could not be written, read or run. The message names the file and the cause, in one line.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file cannot be read or written.
    Io,
    /// The file is not ONNX, or is damaged.
    Malformed,
    /// The runtime lacks an operator, or ONNX cannot hold the network.
    Unsupported,
    /// The arrays do not fit the graph.
    Input,
    /// An operator failed.
    Run,
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        // Names from the file end up here, and must neither break the line nor steer a terminal.
        Self { kind, message: cause.to_string().replace(char::is_control, " ") }
    }

    pub(crate) fn io(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, cause)
    }

    pub(crate) fn at(self, path: &Path) -> Self {
        Self::new(self.kind, format_args!("{}: {self}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
