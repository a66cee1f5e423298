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

/// Checks that there is a row of scores for each class in `targets`, long enough to hold that class.
fn scores_and_classes<'a>(
    outputs: ArrayViewD<'a, f32>,
    targets: &'a Targets<'_>,
) -> Result<(ArrayView2<'a, f32>, ArrayView1<'a, u32>), Error> {
    let Targets::Classes(classes) = targets else {
        return Err(Error::data("cross-entropy and accuracy need classes (u32) as targets, not values"));
    };
    let scores =
        outputs.clone().into_dimensionality::<Ix2>().ok().filter(|scores| scores.nrows() == classes.len());
    let scores = scores.ok_or_else(|| {
        Error::data(format!("the outputs have shape {:?}, not [{}, classes]", outputs.shape(), classes.len()))
    })?;
    match classes.iter().find(|&&class| class as usize >= scores.ncols()) {
        Some(class) => {
            Err(Error::data(format!("label {class} is out of range for {} classes", scores.ncols())))
        }
        None => Ok((scores, classes.view())),
    }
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
