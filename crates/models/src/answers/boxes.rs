//! A detector's answers for many inputs.

use std::path::{Path, PathBuf};

use fatwood_images::{Fitted, Frame};
use fatwood_motion::BoxTracker;

use super::drawing::Drawer;
use super::stream::{Answers, Stream};
use super::writing::{Layout, SEVERAL_CLIPS};
use super::{Answer, AnswerFormat};
use crate::answer_options::AnswerOptions;
use crate::inputs::{Failure, Listed};
use crate::pictures::{Pictures, Place};
use crate::{Detection, Detector, Error, Inputs};

/// A picture for the network, and in its own size if it is to be drawn on.
type Prepared = (Fitted, Option<Frame>);
type Searched = (Prepared, Vec<Detection>);

#[derive(Debug)]
struct Boxes<'a> {
    model: &'a Detector,
    options: AnswerOptions,
    pictures: Pictures<Searched, Prepared>,
    /// Whether the inputs are known to be more than one [`Sequence`].
    has_several_sequences: bool,
    sequence: Option<Sequence>,
    drawer: Option<Drawer>,
    /// Of drawing, which comes after its picture's boxes.
    failure: Option<Failure>,
}

/// The frames over which ids hold: a video's, or pictures of one folder that follow each other.
#[derive(Debug)]
struct Sequence {
    /// That folder.
    folder: Option<PathBuf>,
    frames: usize,
    tracker: BoxTracker,
}

impl Detector {
    /// The boxes in all of `inputs`, in order. This is `fatwood predict`.
    ///
    /// An input that cannot be read or drawn gives an answer with an [error](Answer::error), and the rest go on.
    ///
    /// # Errors
    /// Those of [`Predictor::check`](crate::Predictor::check), and if the place to draw to does not suit the inputs.
    pub fn answer_all(&self, inputs: &Inputs, options: &AnswerOptions) -> Result<Answers<'_>, Error> {
        options.check_for_boxes()?;
        let mut files = inputs.files();
        let listed: Option<Vec<Listed>> = files.size_hint().1.map(|_| files.by_ref().collect());
        let known = listed.as_ref().filter(|_| options.track || options.draw.is_some()).map(|listed| {
            listed
                .iter()
                .flatten()
                .map(|source| (&*source.origin.path, source.is_video()))
                .collect::<Vec<_>>()
        });
        let drawer =
            options.draw.as_deref().map(|target| Drawer::new(target, known.as_deref())).transpose()?;
        let are_apart =
            |pair: &[(&Path, bool)]| pair[0].1 || pair[1].1 || pair[0].0.parent() != pair[1].0.parent();
        let has_several_sequences = known.is_some_and(|known| known.windows(2).any(are_apart));
        if let Some(listed) = listed {
            files = Box::new(listed.into_iter());
        }

        let framing = self.framing().clone();
        let draws = drawer.is_some();
        let prepare = move |place: &Place, frame: Frame| {
            Ok((framing.fit(&frame)?, Some(frame).filter(|_| draws && place.span.is_none())))
        };
        let pictures =
            Pictures::preparing(files, inputs.sampling, self.batch(), self.engine.threads(), prepare);
        let boxes = Boxes {
            model: self,
            options: options.clone(),
            pictures,
            has_several_sequences,
            sequence: None,
            drawer,
            failure: None,
        };
        Ok(Answers::new(boxes, options))
    }
}

impl Boxes<'_> {
    fn threshold(&self) -> f32 {
        self.options.threshold.unwrap_or(self.model.threshold())
    }

    fn next_picture(&mut self) -> Option<Result<(Place, Searched), Failure>> {
        let weakest = if self.options.track { BoxTracker::WEAKEST } else { 1.0 };
        let options =
            AnswerOptions { threshold: Some(self.threshold().min(weakest)), ..self.options.clone() };
        self.pictures.next_of(|batch| {
            let pictures: Vec<_> = batch.iter().map(|(fitted, _)| (fitted, &options)).collect();
            let found = self.model.detect_batch(&pictures)?;
            Ok(batch.into_iter().zip(found).collect())
        })
    }

    /// Gives the boxes their ids, and the picture a place in its sequence. Weak boxes only keep their tracks alive.
    fn track(&mut self, place: &mut Place, boxes: &mut Vec<Detection>) {
        let threshold = self.threshold();
        let folder = place.origin.path.parent().filter(|_| place.span.is_none());
        let starts = place.span.map_or(place.origin.frame == Some(0), |span| span.is_first);
        self.sequence.take_if(|sequence| starts || sequence.folder.as_deref() != folder);
        let sequence = self.sequence.get_or_insert_with(|| Sequence {
            folder: folder.map(Into::into),
            frames: 0,
            tracker: BoxTracker::new().threshold(threshold),
        });
        place.origin.frame.get_or_insert(sequence.frames);
        sequence.frames += 1;
        let ids = sequence.tracker.update(&boxes.iter().map(Detection::for_tracker).collect::<Vec<_>>());
        boxes.iter_mut().zip(ids).for_each(|(found, id)| found.id = id);
        boxes.retain(|found| found.prob > threshold && found.id.is_some());
    }
}

impl Detection {
    pub(super) fn for_tracker(&self) -> fatwood_motion::Detection {
        fatwood_motion::Detection::new(self.bounds.into(), self.prob).with_class(self.index)
    }
}

impl Iterator for Boxes<'_> {
    type Item = Answer;

    fn next(&mut self) -> Option<Answer> {
        if let Some(failure) = self.failure.take() {
            return Some(failure.into());
        }
        let (mut place, ((fitted, frame), mut boxes)) = match self.next_picture() {
            Some(Ok(picture)) => picture,
            Some(Err(failure)) => {
                // The frames after a bad picture keep their numbers.
                self.sequence.iter_mut().for_each(|sequence| sequence.frames += 1);
                return Some(failure.into());
            }
            None => return self.drawer.take()?.finish().err().map(Answer::from),
        };
        if self.options.track {
            self.track(&mut place, &mut boxes);
        }
        if let Some(Err(error)) = self.drawer.as_mut().map(|drawer| drawer.take(&place, frame, &boxes)) {
            self.failure = Some(Failure { path: place.origin.path.clone(), error });
        }
        let answer = Answer::of_boxes(place.origin.path, fitted.placement().picture, boxes);
        Some(Answer { frame: place.origin.frame, time: place.origin.seconds, ..answer })
    }
}

impl Stream for Boxes<'_> {
    fn files(&self) -> (usize, Option<usize>) {
        (self.pictures.done, self.pictures.total)
    }

    fn layout(&self, format: AnswerFormat) -> Result<Layout, &'static str> {
        match format {
            AnswerFormat::Mot if !self.options.track => Err("MOT's format is for boxes that are tracked"),
            AnswerFormat::Mot if self.has_several_sequences => Err(SEVERAL_CLIPS),
            _ => Ok(Layout::of_boxes(&self.options)),
        }
    }
}
