//! A run's samples, checked before anything is written.

use std::path::Path;

use fatwood_datasets::{Dataset, Images, Loader, Split};
use fatwood_trainer::{Inputs, Samples};

use crate::error::{Error, ErrorKind};

/// The most classes that labels alone may imply. A larger label is far more likely an id or a damaged value.
const MAX_CLASSES: usize = 100_000;

pub(crate) struct Data<'a> {
    name: &'a Path,
    pub train: Dataset,
    pub test: Option<Dataset>,
}

impl<'a> Data<'a> {
    pub(crate) fn load(loader: &Loader, name: &'a Path) -> Result<Self, Error> {
        let read = || {
            let train = loader.load(name, Split::Train)?;
            let test =
                loader.has_split(name, Split::Test)?.then(|| loader.load(name, Split::Test)).transpose()?;
            Ok(Self { name, train, test })
        };
        let data = read().map_err(|error: fatwood_datasets::Error| ErrorKind::Data.because(error))?;
        data.check(|set| {
            let (shape, first) = (&set.images.shape()[1..], data.sample_shape());
            if shape != first {
                return Some(format!(
                    "samples have the shape {shape:?}, but training samples have {first:?}"
                ));
            }
            if set.images.as_u8().is_ok() != data.train.images.as_u8().is_ok() {
                return Some("samples and training samples must both be bytes, or both be floats".into());
            }
            let values = set.images.as_f32().ok()?;
            let (index, value) = values.iter().enumerate().find(|(_, value)| !value.is_finite())?;
            Some(format!(
                "sample {} holds {value}; all values must be finite",
                index / (values.len() / set.len())
            ))
        })?;
        Ok(data)
    }

    pub(crate) fn sample_shape(&self) -> &[usize] {
        &self.train.images.shape()[1..]
    }

    /// The number of classes: `given`, or that of the data's names, or what its labels imply. Every label fits it.
    pub(crate) fn classes(&self, given: Option<usize>) -> Result<usize, Error> {
        let labels =
            [Some(&self.train), self.test.as_ref()].into_iter().flatten().flat_map(|set| &set.labels);
        let implied = labels.max().map_or(1, |&label| (label as usize).saturating_add(1).min(MAX_CLASSES));
        let named = Some(self.train.classes.len()).filter(|&count| count > 0);
        let classes = given.or(named).unwrap_or(implied);
        self.check(|set| {
            let (index, label) =
                set.labels.iter().enumerate().find(|&(_, &label)| label as usize >= classes)?;
            Some(format!(
                "sample {index} has the label {label}, but the model has {classes} classes, counted from 0"
            ))
        })?;
        Ok(classes)
    }

    /// The training samples, and any test samples.
    pub(crate) fn samples(&self) -> Result<(Samples<'_>, Option<Samples<'_>>), Error> {
        let test = self.test.as_ref().filter(|test| !test.is_empty());
        Ok((self.samples_of(&self.train)?, test.map(|test| self.samples_of(test)).transpose()?))
    }

    fn samples_of<'s>(&self, set: &'s Dataset) -> Result<Samples<'s>, Error> {
        let inputs = match &set.images {
            Images::U8(pixels) => Inputs::pixels(pixels),
            other => other.as_f32().map_err(|error| ErrorKind::Data.at(self.name, error))?.into(),
        };
        Samples::new(inputs, &set.labels).map_err(|error| ErrorKind::Data.at(self.name, error))
    }

    /// Fails with the first fault that `find` sees in a split.
    fn check(&self, find: impl Fn(&Dataset) -> Option<String>) -> Result<(), Error> {
        let in_test = || self.test.as_ref().and_then(&find).map(|fault| format!("test {fault}"));
        find(&self.train).or_else(in_test).map_or(Ok(()), |fault| Err(ErrorKind::Data.at(self.name, fault)))
    }
}
