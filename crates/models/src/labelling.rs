//! Labels for many inputs.

use crate::pictures::Pictures;
use crate::{Classifier, Error, Inputs, Origin, Prediction};

/// The iterator of [`Classifier::label_all`].
#[derive(Debug)]
pub struct Labelling<'a> {
    classifier: &'a Classifier,
    pictures: Pictures<Prediction>,
}

impl Classifier {
    /// Labels every picture of `inputs`, in order, in batches and in bounded memory.
    ///
    /// An input that cannot be read gives an error in its place, and the rest are still labelled.
    pub fn label_all(&self, inputs: &Inputs) -> Labelling<'_> {
        Labelling { pictures: Pictures::new(inputs, self.preprocess(), self.threads()), classifier: self }
    }
}

impl Iterator for Labelling<'_> {
    type Item = Result<(Origin, Prediction), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pictures.next(|batch| self.classifier.label_batch(batch))
    }
}
