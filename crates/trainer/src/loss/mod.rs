mod accuracy;
mod cross_entropy;
mod elementwise;

pub use accuracy::{Accuracy, TopK};
pub use cross_entropy::CrossEntropy;
pub use elementwise::{BinaryCrossEntropy, Huber, L1, Mse};
use ndarray::{ArrayView1, ArrayView2, ArrayViewD, ArrayViewMutD, Ix2};

use crate::device::Formula;
use crate::{Error, Targets};

/// A number that says how well a batch's outputs match its targets.
pub trait Metric: Send {
    /// The mean over the batch's samples.
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error>;
}

/// A metric that can be minimised.
pub trait Loss: Metric {
    /// Returns what [`Metric::measure`] does, and overwrites `gradient` with its gradient for each output.
    fn differentiate(
        &self,
        outputs: ArrayViewD<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMutD<'_, f32>,
    ) -> Result<f64, Error>;

    /// What the batch's mean is divided by, and so how much it counts when batches are joined: by default its number
    /// of samples.
    fn weight(&self, targets: &Targets<'_>) -> f64 {
        targets.shape().first().map_or(1.0, |&samples| samples as f64)
    }

    /// The same loss as data, so that a [device](crate::device) can compute it, if it has such a form. This checks the
    /// targets, and fills `table`, which has the outputs' shape, with those of the formula.
    fn formula(
        &self,
        _targets: &Targets<'_>,
        _table: ArrayViewMutD<'_, f32>,
    ) -> Result<Option<Formula>, Error> {
        Ok(None)
    }
}

/// What a classifier should answer.
#[derive(Clone, Copy)]
enum Wanted<'a> {
    Classes(ArrayView1<'a, u32>),
    /// For each sample and class, as after mixup.
    Probabilities(ArrayView2<'a, f32>),
}

impl Wanted<'_> {
    fn probability(&self, sample: usize, class: usize) -> f64 {
        match self {
            Self::Classes(classes) => f64::from(classes[sample] as usize == class),
            Self::Probabilities(rows) => rows[[sample, class]].into(),
        }
    }

    /// The first of the likeliest.
    fn class(&self, sample: usize) -> usize {
        match self {
            Self::Classes(classes) => classes[sample] as usize,
            Self::Probabilities(rows) => {
                let row = rows.row(sample);
                (0..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best })
            }
        }
    }
}

/// Checks that there is a row of scores for each sample in `targets`, long enough to hold its class.
fn scores_and_classes<'a>(
    outputs: ArrayViewD<'a, f32>,
    targets: &'a Targets<'_>,
) -> Result<(ArrayView2<'a, f32>, Wanted<'a>), Error> {
    let wanted = match targets {
        Targets::Classes(classes) => Wanted::Classes(classes.view()),
        Targets::Values(values) => Wanted::Probabilities(probabilities(values.view())?),
    };
    let samples = targets.shape()[0];
    let scores = outputs.clone().into_dimensionality::<Ix2>().ok().filter(|scores| scores.nrows() == samples);
    let scores = scores.ok_or_else(|| {
        Error::data(format!("the outputs have shape {:?}, not [{samples}, classes]", outputs.shape()))
    })?;
    match wanted {
        Wanted::Probabilities(rows) => same_shape("targets", rows.shape(), &outputs)?,
        Wanted::Classes(classes) => {
            if let Some(class) = classes.iter().find(|&&class| class as usize >= scores.ncols()) {
                return Err(Error::data(format!(
                    "label {class} is out of range for {} classes",
                    scores.ncols()
                )));
            }
        }
    }
    Ok((scores, wanted))
}

fn probabilities(values: ArrayViewD<'_, f32>) -> Result<ArrayView2<'_, f32>, Error> {
    let is_sound =
        |row: ArrayView1<f32>| row.iter().all(|&share| share >= 0.0) && (row.sum() - 1.0).abs() < 1e-3;
    let rows = values.into_dimensionality::<Ix2>().ok().filter(|rows| rows.outer_iter().all(is_sound));
    rows.ok_or_else(|| {
        Error::data("cross-entropy and accuracy need classes (u32) as targets, or rows of probabilities that add up to 1")
    })
}

fn same_shape(what: &str, shape: &[usize], outputs: &ArrayViewD<f32>) -> Result<(), Error> {
    if shape == outputs.shape() {
        return Ok(());
    }
    Err(Error::data(format!(
        "the shape of the {what} is {shape:?}, but that of the outputs is {:?}",
        outputs.shape()
    )))
}
