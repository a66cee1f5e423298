//! Labels for many inputs.

use crate::pictures::Pictures;
use crate::{Classifier, Error, Inputs, Origin, Prediction};

/// The iterator of [`Classifier::label_all`].
#[derive(Debug)]
pub struct Labelling<'a> {
    classifier: &'a Classifier,
    pictures: Pictures<Prediction>,
    /// Why the model can label nothing, until that is told.
    refusal: Option<Error>,
}

impl Classifier {
    /// Labels every picture of `inputs`, in order, in batches and in bounded memory.
    ///
    /// An input that cannot be read gives an error in its place, and the rest are still labelled. A backbone gives
    /// one error and nothing else.
    pub fn label_all(&self, inputs: &Inputs) -> Labelling<'_> {
        let refusal = self.check_head().err();
        let files = if refusal.is_none() { inputs.files() } else { Box::new(std::iter::empty()) };
        let pictures = Pictures::new(files, inputs.sampling, self.preprocess(), self.threads());
        Labelling { classifier: self, pictures, refusal }
    }
}

impl Iterator for Labelling<'_> {
    type Item = Result<(Origin, Prediction), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(refusal) = self.refusal.take() {
            return Some(Err(refusal));
        }
        let result = self.pictures.next(|batch| self.classifier.label_batch(batch))?;
        Some(result.map(|(place, prediction)| (place.origin, prediction)).map_err(|failure| failure.error))
    }
}
