/// Why a [`Memory`](crate::Memory) refused a change. The memory is as it was.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Cause);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The name is in use.
    DuplicateName,
    /// No parameter has the name.
    UnknownName,
    /// The values do not fill the weights exactly.
    WrongLength,
    /// The size overflows, or the system has no memory for it.
    TooLarge,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the name `{0}` is already in use")]
    DuplicateName(String),
    #[error("there is no parameter named `{0}`")]
    UnknownName(String),
    #[error("got {given} values for {expected} weights")]
    WrongLength { given: usize, expected: usize },
    #[error("there is not enough memory for {0}")]
    TooLarge(String),
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        match self.0 {
            Cause::DuplicateName(_) => ErrorKind::DuplicateName,
            Cause::UnknownName(_) => ErrorKind::UnknownName,
            Cause::WrongLength { .. } => ErrorKind::WrongLength,
            Cause::TooLarge(_) => ErrorKind::TooLarge,
        }
    }
}
