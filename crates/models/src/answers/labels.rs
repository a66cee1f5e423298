//! A classifier's answers for many inputs.

use super::clip::Clip;
use super::sorting::Sorter;
use super::stream::{Answers, Stream};
use super::writing::Layout;
use super::{Answer, AnswerFormat};
use crate::answer_options::AnswerOptions;
use crate::pictures::{Pictures, Place};
use crate::{Classifier, Error, Inputs, Prediction};

#[derive(Debug)]
struct Labels<'a> {
    model: &'a Classifier,
    options: AnswerOptions,
    pictures: Pictures<Prediction>,
    /// The video whose frames are coming, unless one of them has failed.
    clip: Option<Clip>,
    sorter: Option<Sorter>,
}

impl Classifier {
    /// Answers for all of `inputs`, in order, in batches and in bounded memory. This is `fatwood predict`.
    ///
    /// An input that cannot be read gives an answer with an [error](Answer::error), and the rest are still labelled.
    ///
    /// ```no_run
    /// use fatwood_models::{AnswerFormat, AnswerOptions, Classifier, Inputs};
    ///
    /// let model = Classifier::open("run")?;
    /// let mut options = AnswerOptions::default();
    /// options.threshold = Some(0.8);
    /// let answers = model.answer_all(&Inputs::new(["photos"]), &options)?;
    /// answers.write_to(std::io::stdout(), AnswerFormat::Csv, |_, _| ())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`AnswerOptions::check`], and if the folder to sort into cannot be written to.
    pub fn answer_all(&self, inputs: &Inputs, options: &AnswerOptions) -> Result<Answers<'_>, Error> {
        options.check(self)?;
        let sorter = options.sort_into.as_deref().map(Sorter::new).transpose()?;
        let files =
            if options.takes_clips_whole() { inputs.clone().videos(true).files() } else { inputs.files() };
        let pictures = Pictures::new(files, inputs.sampling, self.preprocess(), self.threads());
        Ok(Answers::new(
            Labels { model: self, options: options.clone(), pictures, clip: None, sorter },
            options,
        ))
    }
}

impl Labels<'_> {
    /// The answer for a picture, or for the clip whose last frame it is.
    fn take(&mut self, Place { origin, span }: Place, prediction: Prediction) -> Option<Answer> {
        let Some(span) = span.filter(|_| self.options.takes_clips_whole()) else {
            let answer = self.model.answer(origin.path, &prediction, &self.options);
            return Some(Answer { frame: origin.frame, time: origin.seconds, ..answer });
        };
        if span.is_first {
            self.clip = Some(Clip::new(prediction.clone(), &self.options));
        }
        self.clip.as_mut()?.push(span, prediction.probabilities());
        let (mean, frames, segments) = self.clip.take_if(|_| span.is_last)?.finish();
        let answer = self.model.answer(origin.path, &mean, &self.options);
        Some(Answer { frames: Some(frames), label: Some(answer.best().into()), segments, ..answer })
    }
}

impl Iterator for Labels<'_> {
    type Item = Answer;

    fn next(&mut self) -> Option<Answer> {
        loop {
            let (place, prediction) = match self.pictures.next(|batch| self.model.label_batch(batch))? {
                Ok(picture) => picture,
                Err(failure) => {
                    self.clip = None;
                    return Some(failure.into());
                }
            };
            if let Some(mut answer) = self.take(place, prediction) {
                answer.error = self.sorter.as_mut().and_then(|sorter| sorter.file(&answer).err());
                return Some(answer);
            }
        }
    }
}

impl Stream for Labels<'_> {
    fn files(&self) -> (usize, Option<usize>) {
        (self.pictures.done, self.pictures.total)
    }

    fn layout(&self, format: AnswerFormat) -> Result<Layout, &'static str> {
        match format {
            AnswerFormat::Mot => Err("MOT's format is for boxes, and the model is a classifier"),
            _ => Ok(Layout::of_labels(self.model, &self.options)),
        }
    }
}
