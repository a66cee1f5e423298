use std::path::Path;

use fatwood_trainer::BoxError;

/// Why a run failed. The message names the file or step, and the cause.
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
    /// A setting is unknown or out of range.
    Setting,
    /// The data could not be loaded, or cannot be trained on.
    Data,
    /// The model could not be built, or its first weights could not be loaded.
    Model,
    /// The loss or the weights stopped being finite.
    Diverged,
    /// The run folder is taken, in use, damaged or of a newer format, or could not be written.
    Folder,
    /// The settings or the data are not those of the run that is to be resumed.
    Changed,
    /// The ranks were started with different settings, models or data.
    Ranks,
    /// The callback asked to stop. A run can then be [resumed](crate::Training::resume).
    Stopped,
}

impl Error {
    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl ErrorKind {
    pub(crate) fn because(self, cause: impl Into<BoxError>) -> Error {
        Error { kind: self, cause: cause.into() }
    }

    pub(crate) fn at(self, path: &Path, cause: impl std::fmt::Display) -> Error {
        self.because(format!("{}: {cause}", path.display()))
    }
}

impl From<fatwood_trainer::Error> for Error {
    fn from(error: fatwood_trainer::Error) -> Self {
        let kind = match error.kind() {
            fatwood_trainer::ErrorKind::Setting => ErrorKind::Setting,
            fatwood_trainer::ErrorKind::Data => ErrorKind::Data,
            fatwood_trainer::ErrorKind::NotFinite => ErrorKind::Diverged,
            fatwood_trainer::ErrorKind::Ranks => ErrorKind::Ranks,
            fatwood_trainer::ErrorKind::Stopped => ErrorKind::Stopped,
            _ => ErrorKind::Model,
        };
        kind.because(error)
    }
}

impl From<fatwood_datasets::Error> for Error {
    fn from(error: fatwood_datasets::Error) -> Self {
        ErrorKind::Data.because(error)
    }
}

impl From<fatwood_models::Error> for Error {
    fn from(error: fatwood_models::Error) -> Self {
        ErrorKind::Model.because(error)
    }
}

impl From<fatwood_nn::Error> for Error {
    fn from(error: fatwood_nn::Error) -> Self {
        ErrorKind::Model.because(error)
    }
}

impl From<fatwood_weights::Error> for Error {
    fn from(error: fatwood_weights::Error) -> Self {
        ErrorKind::Model.because(error)
    }
}
