//! A run's samples: its splits, their classes, and how a resume knows them again.

use std::collections::BTreeMap;

use fatwood_datasets::{Collection, Copies, Images, Splits};
use fatwood_files::printable;

use crate::error::{Error, ErrorKind};
use crate::event::Watcher;
use crate::held_out::HeldOut;
use crate::holdout::{find_copies, open_validation};
use crate::loaders::{loader_with, loaders_for};
use crate::record::Record;
use crate::{Training, Twins};

pub(crate) struct Data {
    pub train: Collection,
    pub validation: Option<Collection>,
    pub test: Option<Collection>,
    /// Whether the run gets the defaults for fine-tuning.
    pub tuning: bool,
    /// The share that was to be held out, had the data no validation split.
    pub share: f64,
    /// What was held out, if a share was.
    pub held_out: Option<HeldOut>,
    pub fingerprints: BTreeMap<String, String>,
}

impl Data {
    /// Data without class names gets `numbered` classes, if that is given. A run that is resumed is divided as its
    /// `saved` record says.
    pub(crate) fn open(
        settings: &Training,
        numbered: Option<usize>,
        saved: Option<&Record>,
        watcher: &mut Watcher,
    ) -> Result<Self, Error> {
        let at = |error| ErrorKind::Data.at(&settings.data, error);
        let mut splits = open_splits(settings)?;
        let Splits { train, val, test, .. } = &mut splits;
        let mut fingerprints = BTreeMap::new();
        let numbers =
            numbered.filter(|_| !train.has_class_names()).map(|count| (0..count).map(|n| n.to_string()));
        let numbers: Option<Vec<_>> = numbers.map(Iterator::collect);
        for (name, split) in
            [("training", Some(&mut *train)), ("validation", val.as_mut()), ("test", test.as_mut())]
        {
            let Some(split) = split else { continue };
            fingerprints.insert(name.into(), split.fingerprint());
            if let Some(numbers) = &numbers {
                *split = split.with_classes(numbers).map_err(at)?;
            }
        }
        crate::tasks::check(settings, train)?;

        let tuning = !is_floats(train) && (settings.architecture().is_none() || train.arrays().is_none());
        let share = settings.validation_share(tuning, train.items().count());
        let holds_out = val.is_none() && share > 0.0;
        let stored = saved.and_then(|saved| saved.held_out.as_ref()?.of(train));
        splits.shared_groups().iter().for_each(|line| log::warn!("{}", printable(line)));
        let copies = match saved {
            Some(_) => Copies::default(),
            None => find_copies(&splits, settings, holds_out, watcher)?,
        };

        let Splits { mut train, mut val, test, .. } = splits;
        let mut held_out = None;
        if holds_out {
            let held = stored
                .map_or_else(|| train.choose_held_out(share, settings.seed, &copies), Ok)
                .map_err(at)?;
            let (rest, own) = train.divide(&held)?;
            train = rest;
            val = Some(own).filter(|own| !own.is_empty());
            held_out = Some(HeldOut::new(&held));
        } else if val.is_none() && (settings.group_column.is_some() || settings.group_pattern.is_some()) {
            log::warn!("the groups change nothing, as no share is held out; give one with --validation");
        }
        let data = Self {
            train,
            validation: val.filter(|_| share > 0.0 || settings.validation.is_none()),
            test,
            tuning,
            share,
            held_out,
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
            let shape = sample_shape(split);
            let first = sample_shape(&self.train);
            let fault = match shape.zip(first) {
                Some((shape, first)) if shape != first => {
                    format!("{name} samples have the shape {shape:?}, but training samples have {first:?}")
                }
                _ if split.has_boxes() != self.train.has_boxes() => {
                    format!("{name} samples and training samples must both have boxes, or neither")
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

/// The splits of the data, with those of `val_data` to validate on.
fn open_splits(settings: &Training) -> Result<Splits, Error> {
    let mut plain = loader_with(&settings.loader, None, settings.skip_bad)
        .multi_label(settings.multi_label)
        .frames_per_clip(settings.frames)
        .compare_samples(settings.twins() != Some(Twins::Together));
    // Version 0.1.0 read no boxes.
    let boxes = settings.boxes.or(settings.is_first_edition().then_some(false));
    if let Some(boxes) = boxes {
        plain = plain.boxes(boxes);
    }
    let loaders = loaders_for(settings, plain);
    let mut splits = loaders[0].open(&settings.data)?;
    if splits.train.is_empty() {
        return Err(ErrorKind::Data.at(&settings.data, "the data is empty: it has no samples"));
    }
    if let Some(path) = &settings.val_data
        && splits.val.replace(open_validation(path, &loaders, &splits.train)?).is_some()
    {
        log::warn!("the val split of {} is left out, for {}", settings.data.display(), path.display());
    }
    Ok(splits)
}

pub(crate) fn is_floats(samples: &Collection) -> bool {
    matches!(samples.arrays(), Some(Images::F32(_)))
}

/// The shape of one sample, if the samples are arrays.
pub(crate) fn sample_shape(samples: &Collection) -> Option<&[usize]> {
    samples.arrays().map(|arrays| &arrays.shape()[1..])
}
