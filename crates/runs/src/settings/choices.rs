//! The settings that are a choice of names. Flags and JSON spell them alike, in any letter case.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::{Error, ErrorKind};

pub(super) mod by_name {
    use super::{Deserialize, Deserializer, FromStr, Serializer, de, fmt};

    pub(crate) fn serialize<S: Serializer>(
        choice: &impl fmt::Display,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(choice)
    }

    pub(crate) fn deserialize<'de, T: FromStr<Err: fmt::Display>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

macro_rules! choice {
    ($(#[$doc:meta])* $choice:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $choice {
            $(#[doc = concat!("`", $name, "`:")] $(#[$variant_doc])* $variant,)*
        }

        impl fmt::Display for $choice {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name,)* })
            }
        }

        impl FromStr for $choice {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                match name.trim().to_lowercase().replace('_', "-").as_str() {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(ErrorKind::Setting.because(format!("`{name}` is not one of {}", [$($name),*].join(", ")))),
                }
            }
        }

        impl Serialize for $choice {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                by_name::serialize(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $choice {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                by_name::deserialize(deserializer)
            }
        }
    };
}

choice! {
    /// The optimizers of a [`Training`](crate::Training), with PyTorch's formulas and defaults.
    OptimizerKind {
        /// stochastic gradient descent.
        Sgd = "sgd",
        /// Adam.
        Adam = "adam",
        /// Adam that divides by the largest second moment so far.
        AmsGrad = "amsgrad",
        /// Adam with decay applied straight to the weights.
        AdamW = "adamw",
        /// RMSprop.
        RmsProp = "rmsprop",
        /// Adagrad.
        Adagrad = "adagrad",
    }
}

choice! {
    /// The schedules of a [`Training`](crate::Training).
    ScheduleKind {
        /// one rate throughout.
        Constant = "constant",
        /// halves smoothly in each period.
        Annealing = "annealing",
        /// drops to a tenth after each period.
        Step = "step",
        /// half a cosine over the run, down to 0.
        Cosine = "cosine",
        /// half a cosine in each period.
        WarmRestarts = "warm-restarts",
        /// from a tenth of the rate up to it and back, in each period.
        Cyclic = "cyclic",
        /// up to the rate and down to almost 0, over the run.
        OneCycle = "one-cycle",
    }
}

choice! {
    /// The part of a network that a [`Training`](crate::Training) leaves as it is.
    Freeze {
        /// all layers learn.
        None = "none",
        /// only the last layer learns, and batch normalization keeps its statistics.
        Backbone = "backbone",
    }
}

choice! {
    /// What a [`Training`](crate::Training) does at random to each training picture.
    Augmentation {
        /// nothing.
        None = "none",
        /// takes a part of it.
        Crop = "crop",
        /// mirrors half of them, left to right.
        Flip = "flip",
        /// both.
        CropFlip = "crop-flip",
    }
}

choice! {
    /// What a [`Training`](crate::Training) does about samples that are copies or near copies of each other.
    Twins {
        /// warns of those that cross splits or classes, and holds none out without the others.
        Together = "together",
        /// does not look for any, and so decodes every picture once less.
        Ignore = "ignore",
    }
}

/// How much each class counts in the loss; parsed from `balanced`, or from numbers between commas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "\"balanced\" or a list of numbers")]
#[non_exhaustive]
pub enum ClassWeights {
    /// The fewer samples a class has, the more each counts, so that all classes count the same.
    Balanced,
    /// A weight for each class, in their order.
    #[serde(untagged)]
    List(Vec<f32>),
}

impl FromStr for ClassWeights {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.eq_ignore_ascii_case("balanced") {
            return Ok(Self::Balanced);
        }
        let list = text.split(',').map(|number| number.trim().parse()).collect::<Result<_, _>>();
        let fault = |_| {
            ErrorKind::Setting.because(format!("`{text}` is neither `balanced` nor numbers between commas"))
        };
        list.map(Self::List).map_err(fault)
    }
}
