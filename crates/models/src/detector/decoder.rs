//! From a detector's outputs to the boxes that it gives.

use std::sync::Arc;

use fatwood_images::{Bounds, Framing, Placement, suppress};
use ndarray::{ArrayView2, Axis};

use super::decoding::{Candidate, Decoding};
use crate::{AnswerOptions, Detection, Error, ErrorKind};

/// The most boxes of a picture, unless more are asked for.
const USUAL_MOST: usize = 300;
/// The most boxes, the likeliest, that suppression looks at.
const MAX_CANDIDATES: usize = 30_000;

/// All of a [`Detector`](crate::Detector) but its network, for code that runs that itself.
#[derive(Clone, Debug)]
pub struct BoxDecoder {
    pub(super) framing: Framing,
    pub(super) decoding: Decoding,
    pub(super) labels: Arc<[String]>,
}

impl BoxDecoder {
    /// What is done to a picture before the network sees it.
    pub fn framing(&self) -> &Framing {
        &self.framing
    }

    /// The probability that a box must pass unless another is asked for.
    pub fn threshold(&self) -> f32 {
        self.decoding.threshold()
    }

    /// The objects in a `picture` of this height and width, likeliest first. `predictions` are all that a
    /// [network](crate::Detector::network) gives for it, with its outputs side by side.
    ///
    /// # Errors
    /// If they do not have that shape.
    pub fn boxes(
        &self,
        predictions: ArrayView2<f32>,
        picture: [usize; 2],
        options: &AnswerOptions,
    ) -> Result<Vec<Detection>, Error> {
        let logits = self.labels.len() + usize::from(self.decoding == Decoding::Detr);
        let (logits, rest) = predictions.split_at(Axis(1), logits.min(predictions.ncols()));
        let (places, rest) = rest.split_at(Axis(1), rest.ncols().min(4));
        let outputs = &[logits, places, rest][..self.decoding.outputs()];
        self.decode(outputs, &self.framing.place(picture), options).ok_or_else(|| {
            Error::new(
                ErrorKind::Network,
                format!("{:?} is not the shape of a picture's boxes", predictions.shape()),
            )
        })
    }

    /// `None` if one picture's `outputs` do not have the form.
    pub(super) fn decode(
        &self,
        outputs: &[ArrayView2<f32>],
        placement: &Placement,
        options: &AnswerOptions,
    ) -> Option<Vec<Detection>> {
        let threshold = options.threshold.unwrap_or(self.threshold());
        let mut found = self.decoding.candidates(outputs, self.labels.len(), placement, threshold)?;
        let whole = Bounds::whole(placement.picture);
        // torchvision cuts its boxes before it compares them, and Ultralytics after.
        if self.decoding == Decoding::Fcos {
            found.iter_mut().for_each(|candidate| candidate.bounds = candidate.bounds.within(whole));
            found.retain(|candidate| candidate.bounds.area() > 0.0);
        }
        found.sort_by(|a, b| b.prob.total_cmp(&a.prob));
        let ranked = found.iter().take(MAX_CANDIDATES).map(|it| (it.bounds, it.class));
        let iou = options.iou.or(self.decoding.iou()).unwrap_or(f32::INFINITY);
        let detection = |place: usize| {
            let Candidate { bounds, class, prob } = found[place];
            let bounds = if self.decoding.clips() { bounds.within(whole) } else { bounds };
            Detection { index: class, label: self.labels[class].clone(), prob, bounds, id: None }
        };
        Some(suppress(ranked, iou).take(options.top.map_or(USUAL_MOST, Into::into)).map(detection).collect())
    }
}
