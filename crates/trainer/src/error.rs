use std::fmt;

/// Any error, as a [`Model`](crate::Model) or an iterator of batches may give.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why training or testing stopped. The message names the epoch and batch, counted from 1, where there is one.
#[derive(Debug, thiserror::Error)]
#[error("{place}{}{cause}", rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default())]
pub struct Error {
    kind: ErrorKind,
    place: Place,
    /// The rank that failed, if others did not.
    rank: Option<usize>,
    cause: BoxError,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is out of range.
    Setting,
    /// The data is empty, ended early, or does not fit the model or the loss.
    Data,
    /// A loss or metric is NaN or infinite. The weights have not been updated from it.
    NotFinite,
    /// The model failed.
    Model,
    /// There is not enough memory for a batch, the gradient or the optimizer's state.
    TooLarge,
    /// A saved [`State`](crate::State) is damaged, or does not fit this trainer.
    State,
    /// A callback stopped the epoch.
    Stopped,
    /// The [ranks](crate::Ranks) could not be joined, or they disagree.
    Ranks,
    /// Code outside this crate failed; see [`Error::other`].
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Unknown,
    Training { epoch: usize, batch: usize },
    Testing { batch: usize },
}

impl Error {
    /// An error from a loss, optimizer, hook or iterator of your own.
    pub fn other(cause: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Other, cause)
    }

    /// What went wrong, for a caller to branch on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error that a model or [`Error::other`] gave, if it has this type.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self { kind, place: Place::Unknown, rank: None, cause: cause.into() }
    }

    pub(crate) fn data(message: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn too_large(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::TooLarge, format!("there is not enough memory for {what}"))
    }

    pub(crate) fn no_samples() -> Self {
        Self::data("the data is empty: it has no samples")
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub(crate) fn on_rank(self, rank: Option<usize>) -> Self {
        Self { rank, ..self }
    }

    /// The kind and the message, for another rank.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&[self.kind as u8], self.to_string().as_bytes()].concat()
    }

    /// `None` if there are no bytes.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        use ErrorKind::*;
        let (&code, message) = bytes.split_first()?;
        let mut kinds = [Setting, Data, NotFinite, Model, TooLarge, State, Stopped, Ranks].into_iter();
        Some(Self::new(
            kinds.find(|&kind| kind as u8 == code).unwrap_or(Other),
            String::from_utf8_lossy(message),
        ))
    }
}

/// Checks that a setting is finite and not negative.
pub(crate) fn not_negative(name: &str, value: f64) -> Result<(), Error> {
    require(value.is_finite() && value >= 0.0, || format!("{name} must be finite and 0 or more, not {value}"))
}

/// Checks that a setting is finite and above 0.
pub(crate) fn positive(name: &str, value: f64) -> Result<(), Error> {
    require(value.is_finite() && value > 0.0, || format!("{name} must be finite and above 0, not {value}"))
}

/// Checks that a setting is from 0 to 1.
pub(crate) fn fraction(name: &str, value: f64) -> Result<(), Error> {
    require((0.0..=1.0).contains(&value), || format!("{name} must be from 0 to 1, not {value}"))
}

pub(crate) fn require(holds: bool, message: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Setting, message())) }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => Ok(()),
            Self::Training { epoch, batch } => write!(f, "epoch {}, batch {}: ", epoch + 1, batch + 1),
            Self::Testing { batch } => write!(f, "test batch {}: ", batch + 1),
        }
    }
}
