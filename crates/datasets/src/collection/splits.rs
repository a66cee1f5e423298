//! The splits of one dataset.

use super::Collection;
use crate::formats::Reading;
use crate::names::name_some;
use crate::{Error, Reason, Result, Split, Unit};

/// What [`Loader::open`](crate::Loader::open) gives. All have the same classes, in the same order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Splits {
    /// The samples to learn from.
    pub train: Collection,
    /// The data's own validation samples. [`Collection::hold_out`] makes some where there are none.
    pub val: Option<Collection>,
    /// The data's own test samples.
    pub test: Option<Collection>,
}

impl Splits {
    /// Those that it has, in order.
    pub(crate) fn all(&self) -> impl Iterator<Item = (Split, &Collection)> {
        let all = [
            (Split::Train, Some(&self.train)),
            (Split::Val, self.val.as_ref()),
            (Split::Test, self.test.as_ref()),
        ];
        all.into_iter().filter_map(|(split, own)| Some((split, own?)))
    }

    pub(crate) fn new(
        mut train: Collection,
        val: Option<Collection>,
        test: Option<Collection>,
        reading: &Reading,
    ) -> Result<Self> {
        if !train.named {
            // Any split may hold the highest label.
            for other in val.iter().chain(&test).filter(|other| !other.named) {
                if other.classes.len() > train.classes.len() {
                    train.classes = other.classes.clone();
                }
            }
        }
        let matched = |split: Split, other: Option<Collection>| {
            let Some(other) = other.filter(|other| !other.is_empty()) else { return Ok(None) };
            if let [only] = other.missing(&other.places_in(&train.classes))[..]
                && split == Split::Test
                && other.labels.iter().all(|&label| label == other.labels[0])
            {
                let place = format_args!("the test split, whose one class, {only:?}, is not in train");
                reading.skip(Reason::Unlabelled, Unit::Sample, other.items().count(), place);
                return Ok(None);
            }
            let missing = other.missing(&other.places_in(&train.classes));
            if other.named && !missing.is_empty() {
                return Err(Error::invalid_data(format_args!(
                    "the {split} split has the class {}, but train has only {}",
                    name_some(missing.into_iter().map(|name| format!("{name:?}"))),
                    name_some(train.classes())
                )));
            }
            other.with_classes(&train.classes).map(Some)
        };
        Ok(Self { val: matched(Split::Val, val)?, test: matched(Split::Test, test)?, train })
    }
}
