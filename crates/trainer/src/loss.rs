use ndarray::{ArrayView1, ArrayView2, ArrayViewD, ArrayViewMutD, Ix2, Zip};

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
}

/// Cross-entropy of logits `[batch, classes]` against [`Targets::Classes`], as `torch.nn.CrossEntropyLoss`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CrossEntropy {}

/// The mean squared difference from [`Targets::Values`] over all elements, as `torch.nn.MSELoss`. The shapes must
/// be equal: nothing is broadcast.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mse;

/// The share of samples whose first largest output is their class. It is NaN if an output is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accuracy;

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

impl CrossEntropy {
    /// The loss with PyTorch's defaults.
    pub fn new() -> Self {
        Self {}
    }

    /// One sample's loss and the sum of its exponentials, each of which is also shown to `keep`.
    fn sample(logits: ArrayView1<f32>, class: u32, mut keep: impl FnMut(usize, f32)) -> (f64, f64) {
        let largest = logits.fold(f32::NEG_INFINITY, |largest, &logit| largest.max(logit));
        let mut sum = 0.0;
        for (index, logit) in logits.iter().enumerate() {
            // A share below e⁻⁶⁰ changes no sum, and would make the backward pass compute on slow denormal numbers.
            let exponential = if logit - largest < -60.0 { 0.0 } else { (logit - largest).exp() };
            sum += f64::from(exponential);
            keep(index, exponential);
        }
        (sum.ln() + f64::from(largest - logits[class as usize]), sum)
    }
}

impl Metric for CrossEntropy {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        let (logits, classes) = scores_and_classes(outputs.view(), targets)?;
        let losses =
            logits.outer_iter().zip(classes).map(|(logits, &class)| Self::sample(logits, class, |_, _| ()).0);
        Ok(losses.sum::<f64>() / classes.len() as f64)
    }
}

impl Loss for CrossEntropy {
    fn differentiate(
        &self,
        outputs: ArrayViewD<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMutD<'_, f32>,
    ) -> Result<f64, Error> {
        let (logits, classes) = scores_and_classes(outputs.view(), targets)?;
        same_shape("gradient", gradient.shape(), &outputs)?;
        let mut gradient = gradient.into_dimensionality::<Ix2>().expect("it has the logits' shape");
        let (count, mut total) = (classes.len() as f64, 0.0);
        for ((logits, &class), mut gradient) in
            logits.outer_iter().zip(classes).zip(gradient.outer_iter_mut())
        {
            let (loss, sum) = Self::sample(logits, class, |index, exponential| gradient[index] = exponential);
            let own = f64::from(gradient[class as usize]);
            gradient *= (sum * count).recip() as f32;
            gradient[class as usize] = ((own / sum - 1.0) / count) as f32;
            total += loss;
        }
        Ok(total / count)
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

impl Mse {
    fn values<'a>(outputs: &ArrayViewD<f32>, targets: &'a Targets<'_>) -> Result<ArrayViewD<'a, f32>, Error> {
        let Targets::Values(values) = targets else {
            return Err(Error::data("the mean squared error needs values (f32) as targets, not classes"));
        };
        same_shape("targets", values.shape(), outputs)?;
        Ok(values.view())
    }
}

impl Metric for Mse {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        let values = Self::values(&outputs, targets)?;
        let sum = Zip::from(&outputs)
            .and(values)
            .fold(0.0, |sum, output, value| sum + f64::from(output - value).powi(2));
        Ok(sum / outputs.len() as f64)
    }
}

impl Loss for Mse {
    fn differentiate(
        &self,
        outputs: ArrayViewD<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMutD<'_, f32>,
    ) -> Result<f64, Error> {
        let (values, scale) = (Self::values(&outputs, targets)?, 2.0 / outputs.len() as f32);
        same_shape("gradient", gradient.shape(), &outputs)?;
        Zip::from(gradient)
            .and(&outputs)
            .and(values)
            .for_each(|to, output, value| *to = scale * (output - value));
        self.measure(outputs, targets)
    }
}

impl Metric for Accuracy {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        let (scores, classes) = scores_and_classes(outputs.view(), targets)?;
        if scores.iter().any(|score| score.is_nan()) {
            return Ok(f64::NAN);
        }
        let guess = |row: ArrayView1<f32>| {
            (1..row.len()).fold(0, |best, i| if row[i] > row[best] { i } else { best })
        };
        let right =
            scores.outer_iter().zip(classes).filter(|&(row, &class)| guess(row) == class as usize).count();
        Ok(right as f64 / classes.len() as f64)
    }
}
