//! The scores that a model can be judged by.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

macro_rules! scores {
    ($($(#[$doc:meta])* $variant:ident, $field:ident, $title:literal;)*) => {
        /// How a model did on some samples. All but the loss run from 0 to 1, and are scikit-learn's.
        ///
        /// A training epoch has only the loss and the accuracy, as has an epoch of version 0.1.0.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Score {
            /// The number of samples.
            pub samples: usize,
            /// The mean loss. Outside training it is the [plain one](fatwood_models::Problem::loss), with no
            /// smoothing or class weights. A [`Scoring`](crate::Scoring) of a detector has none, and gives NaN.
            pub loss: f64,
            /// The share of samples that got their own label or, of several, exactly their own labels. For boxes it is
            /// the share of the true ones that were found.
            pub accuracy: f64,
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<f64>,)*
        }

        /// One of the numbers of a [`Score`]. It is written as that field is, or with `-` for `_`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        #[non_exhaustive]
        pub enum Measure {
            /// [`Score::loss`], the only one of which less is better.
            Loss,
            /// [`Score::accuracy`].
            #[default]
            Accuracy,
            $(#[doc = concat!("[`Score::", stringify!($field), "`].")] $variant,)*
        }

        impl Score {
            pub(crate) fn new(samples: usize, loss: f64, accuracy: f64) -> Self {
                Self { samples, loss, accuracy, $($field: None,)* }
            }

            /// One of its numbers, if it has that.
            pub fn get(&self, measure: Measure) -> Option<f64> {
                match measure {
                    Measure::Loss => Some(self.loss),
                    Measure::Accuracy => Some(self.accuracy),
                    $(Measure::$variant => self.$field,)*
                }
            }

            /// Made of what `value` gives for each measure, unless that lacks the loss or the accuracy.
            pub(crate) fn collect(samples: usize, value: impl Fn(Measure) -> Option<f64>) -> Option<Self> {
                let loss = value(Measure::Loss)?;
                let accuracy = value(Measure::Accuracy)?;
                Some(Self { samples, loss, accuracy, $($field: value(Measure::$variant),)* })
            }
        }

        impl Measure {
            /// Each of them.
            pub fn all() -> impl Iterator<Item = Self> {
                [Self::Loss, Self::Accuracy, $(Self::$variant,)*].into_iter()
            }

            /// Its name in a sentence, such as `macro F1`.
            pub fn title(self) -> &'static str {
                match self {
                    Self::Loss => "loss",
                    Self::Accuracy => "accuracy",
                    $(Self::$variant => $title,)*
                }
            }
        }

        impl fmt::Display for Measure {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    Self::Loss => "loss",
                    Self::Accuracy => "accuracy",
                    $(Self::$variant => stringify!($field),)*
                })
            }
        }
    };
}

scores! {
    /// The mean recall of the classes that have samples. With several labels, the mean over the labels of that for
    /// yes and no.
    BalancedAccuracy, balanced_accuracy, "balanced accuracy";
    /// The share of samples whose one class is among the five likeliest.
    Top5Accuracy, top5_accuracy, "top-5 accuracy";
    /// The mean F1 of the classes that have samples or were guessed. With several labels it is that of all, and one
    /// with neither counts as 0.
    MacroF1, macro_f1, "macro F1";
    /// The mean precision of the same classes. One that was never guessed counts as 0.
    MacroPrecision, macro_precision, "macro precision";
    /// The mean recall of the same classes. One with no samples counts as 0.
    MacroRecall, macro_recall, "macro recall";
    /// The mean F1 in which each class counts as much as it has samples.
    WeightedF1, weighted_f1, "weighted F1";
    /// The F1 of all guesses together. With one label for each sample it is the accuracy.
    MicroF1, micro_f1, "micro F1";
    /// The mean average precision of the classes that have samples. With several labels it is that of all, and one
    /// with no samples counts as 0. For boxes it is COCO's: the mean over the IoUs 0.5, 0.55 and so on to 0.95.
    Map, map, "mAP";
    /// The mean area under the ROC curve of each class against the rest, where there are samples of both.
    Auc, auc, "ROC AUC";
    /// For boxes: the mAP where a box counts as found from an IoU of 0.5.
    Map50, map50, "mAP at 0.5";
    /// The same from an IoU of 0.75.
    Map75, map75, "mAP at 0.75";
    /// The mAP of objects of up to 32 × 32 pixels, if there are any.
    MapSmall, map_small, "mAP of small objects";
    /// That of objects from there to 96 × 96 pixels.
    MapMedium, map_medium, "mAP of medium objects";
    /// That of larger ones.
    MapLarge, map_large, "mAP of large objects";
    /// COCO's mean average recall, with up to 100 boxes of a class in a picture.
    Mar, mar, "mAR";
}

impl Measure {
    /// Whether a detector's score may have it, and whether a classifier's may.
    pub(crate) fn is_for(self, boxes: bool) -> bool {
        match self {
            Self::Map50 | Self::Map75 | Self::MapSmall | Self::MapMedium | Self::MapLarge | Self::Mar => {
                boxes
            }
            Self::BalancedAccuracy | Self::Top5Accuracy | Self::Auc => !boxes,
            _ => true,
        }
    }
}

impl Score {
    /// Whether it is a detector's. Its samples are then pictures.
    pub fn is_of_boxes(&self) -> bool {
        self.map50.is_some()
    }

    /// Its numbers beyond the loss and the accuracy that say something of their own about so many `classes`.
    pub fn others(&self, classes: usize) -> impl Iterator<Item = (Measure, f64)> {
        let is_telling = move |measure: &Measure| match measure {
            Measure::Loss | Measure::Accuracy => false,
            Measure::Top5Accuracy => classes > 5,
            Measure::MacroPrecision | Measure::MacroRecall | Measure::WeightedF1 | Measure::MicroF1
                if self.is_of_boxes() =>
            {
                false
            }
            Measure::MicroF1 => self.top5_accuracy.is_none(),
            _ => true,
        };
        Measure::all().filter(is_telling).filter_map(|measure| Some((measure, self.get(measure)?)))
    }
}

impl FromStr for Measure {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let bare = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
        let wanted = bare(name);
        let wanted = match wanted.as_str() {
            "top5" => "top5accuracy",
            "rocauc" => "auc",
            other => other,
        };
        Self::all().find(|measure| bare(&measure.to_string()) == wanted).ok_or_else(|| {
            let known: Vec<_> = Self::all().map(String::from).collect();
            ErrorKind::Setting.because(format!("`{name}` is not one of {}", known.join(", ")))
        })
    }
}

impl TryFrom<String> for Measure {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl From<Measure> for String {
    fn from(measure: Measure) -> Self {
        measure.to_string()
    }
}
