//! The parts of a dataset.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// A part of a dataset. Parses from and prints as `train`, `val` or `test`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Split {
    /// The samples to learn from.
    Train,
    /// The samples held out to choose between epochs and settings.
    Val,
    /// The samples held out for evaluation.
    Test,
}

impl Split {
    /// Each split with each that is held out from it.
    #[cfg(feature = "images")]
    pub(crate) const PAIRS: [(Self, Self); 3] =
        [(Self::Train, Self::Val), (Self::Train, Self::Test), (Self::Val, Self::Test)];
}

impl FromStr for Split {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "train" => Ok(Self::Train),
            "val" | "valid" | "validation" => Ok(Self::Val),
            "test" => Ok(Self::Test),
            _ => Err(Error::invalid_argument(format_args!("unknown split {name:?}: use train, val or test"))),
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Train => "train",
            Self::Val => "val",
            Self::Test => "test",
        })
    }
}
