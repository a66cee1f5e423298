//! A run's samples: its splits, their classes, and how a resume knows them again.

use std::collections::BTreeMap;

use fatwood_datasets::{Collection, Images, Loader, Splits};

use crate::Training;
use crate::error::{Error, ErrorKind};

pub(crate) struct Data {
    pub train: Collection,
    pub validation: Option<Collection>,
    pub test: Option<Collection>,
    /// Whether the run gets the defaults for fine-tuning.
    pub tuning: bool,
    /// The share that was to be held out, had the data no validation split.
    pub share: f64,
    pub fingerprints: BTreeMap<String, String>,
}

impl Data {
    /// Data without class names gets `numbered` classes, if that is given.
    pub(crate) fn open(settings: &Training, numbered: Option<usize>) -> Result<Self, Error> {
        let at = |error| ErrorKind::Data.at(&settings.data, error);
        let loader = loader_with(&settings.loader, settings.label_column.as_deref(), settings.skip_bad)
            .multi_label(settings.multi_label)
            .frames_per_clip(settings.frames);
        let Splits { mut train, mut val, mut test, .. } = loader.open(&settings.data)?;
        if train.is_empty() {
            return Err(ErrorKind::Data.at(&settings.data, "the data is empty: it has no samples"));
        }
        let mut fingerprints = BTreeMap::new();
        let numbers =
            numbered.filter(|_| !train.has_class_names()).map(|count| (0..count).map(|n| n.to_string()));
        let numbers: Option<Vec<_>> = numbers.map(Iterator::collect);
        for (name, split) in
            [("training", Some(&mut train)), ("validation", val.as_mut()), ("test", test.as_mut())]
        {
            let Some(split) = split else { continue };
            fingerprints.insert(name.into(), split.fingerprint());
            if let Some(numbers) = &numbers {
                *split = split.with_classes(numbers).map_err(at)?;
            }
        }
        crate::tasks::of(&train).check(settings, &train)?;

        let tuning = !is_floats(&train) && (settings.architecture().is_none() || train.arrays().is_none());
        let share = settings.validation_share(tuning, train.items().count());
        if val.is_none() && share > 0.0 {
            let (rest, held) = train.hold_out(share, settings.seed).map_err(at)?;
            (train, val) = (rest, Some(held).filter(|held| !held.is_empty()));
        }
        let data = Self {
            train,
            validation: val.filter(|_| share > 0.0 || settings.validation.is_none()),
            test,
            tuning,
            share,
            fingerprints,
        };
        data.check(settings)?;
        Ok(data)
    }

    fn check(&self, settings: &Training) -> Result<(), Error> {
        if settings.patience.is_some() && self.validation.is_none() {
            return Err(ErrorKind::Setting
                .because("stopping early needs samples to validate on; give a validation share"));
        }
        for (name, split) in [("validation", &self.validation), ("test", &self.test)] {
            let Some(split) = split else { continue };
            let (shape, first) = (sample_shape(split), sample_shape(&self.train));
            let fault = match shape.zip(first) {
                Some((shape, first)) if shape != first => {
                    format!("{name} samples have the shape {shape:?}, but training samples have {first:?}")
                }
                _ if is_floats(split) != is_floats(&self.train) => {
                    format!("{name} samples and training samples must both be bytes, or both be floats")
                }
                _ => continue,
            };
            return Err(ErrorKind::Data.at(&settings.data, fault));
        }
        Ok(())
    }
}

/// `loader` with those options that are given. The others stay as the caller set them.
pub(crate) fn loader_with(loader: &Loader, label_column: Option<&str>, skip_bad: bool) -> Loader {
    let mut loader = loader.clone();
    if let Some(column) = label_column {
        loader = loader.label_column(column);
    }
    if skip_bad { loader.skip_bad(true) } else { loader }
}

pub(crate) fn is_floats(samples: &Collection) -> bool {
    matches!(samples.arrays(), Some(Images::F32(_)))
}

/// The shape of one sample, if the samples are arrays.
pub(crate) fn sample_shape(samples: &Collection) -> Option<&[usize]> {
    samples.arrays().map(|arrays| &arrays.shape()[1..])
}
