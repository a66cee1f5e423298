//! The crate's one error type.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why weights could not be read or written.
///
/// The message is complete and one line long: the file, the tensor if one is to blame, and the cause.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    file: Option<PathBuf>,
    tensor: Option<String>,
    cause: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file, or one of its shards, does not exist.
    NotFound,
    /// The system could not read or write a file.
    Io,
    /// The file is something else: empty, a web page, a Git LFS pointer, another format.
    NotWeights,
    /// The file is cut off, altered, or contradicts itself.
    Damaged,
    /// The file is valid, but holds something that cannot be read or written, such as a sparse tensor.
    Unsupported,
    /// The file nests too deeply, or claims far more than its length can justify.
    TooLarge,
    /// Two tensors have the same name.
    DuplicateName,
    /// An argument does not fit: a wrong length or element type, or a reserved name.
    InvalidInput,
}

impl Error {
    /// The class of this error, for callers that branch on it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details { kind, file: None, tensor: None, cause: cause.to_string() }))
    }

    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, format_args!("the file is damaged: {cause}"))
    }

    pub(crate) fn cut_off(cause: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, format_args!("the file is cut off or damaged: {cause}"))
    }

    pub(crate) fn not_weights(cause: impl Display) -> Self {
        Self::new(ErrorKind::NotWeights, format_args!("not a weights file: {cause}"))
    }

    pub(crate) fn unsupported(cause: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, cause)
    }

    pub(crate) fn too_large(cause: impl Display) -> Self {
        Self::new(ErrorKind::TooLarge, cause)
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, cause)
    }

    pub(crate) fn duplicate(name: &str) -> Self {
        Self::new(ErrorKind::DuplicateName, "two tensors have this name").in_tensor(name)
    }

    pub(crate) fn reading(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new(ErrorKind::NotFound, "no such file"),
            io::ErrorKind::IsADirectory | io::ErrorKind::Unsupported => Self::not_weights(error),
            _ => Self::new(ErrorKind::Io, format_args!("cannot read the file: {error}")),
        }
    }

    pub(crate) fn writing(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ResourceBusy => Self::invalid(error),
            io::ErrorKind::NotADirectory => {
                Self::new(ErrorKind::Io, format_args!("cannot create its folder: {error}"))
            }
            _ => Self::new(ErrorKind::Io, format_args!("cannot write the file: {error}")),
        }
    }

    /// Names the file, unless one closer to the cause is named already.
    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.file.get_or_insert_with(|| path.to_owned());
        self
    }

    /// Names the tensor, unless the error has been traced to a tensor or a file already.
    pub(crate) fn in_tensor(mut self, name: &str) -> Self {
        if self.0.file.is_none() {
            self.0.tensor.get_or_insert_with(|| name.to_owned());
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, tensor, cause, .. } = &*self.0;
        if let Some(file) = file {
            write!(f, "{}: ", Printable(&file.to_string_lossy()))?;
        }
        if let Some(tensor) = tensor {
            write!(f, "tensor `{}`: ", Printable(tensor))?;
        }
        Printable(cause).fmt(f)
    }
}

impl std::error::Error for Error {}

/// Shows text from a file so that it cannot break the line, steer the terminal or flood it.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARS: usize = 1000;
        let mut chars = self.0.chars();
        write!(f, "{}", fatwood_files::printable(chars.by_ref().take(MAX_CHARS).collect::<String>()))?;
        chars.next().map_or(Ok(()), |_| f.write_str("..."))
    }
}
