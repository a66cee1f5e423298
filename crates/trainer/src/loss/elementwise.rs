//! Losses that compare each output with one of [`Targets::Values`], and take the mean over all elements. The shapes
//! must be equal: nothing is broadcast.

use ndarray::{ArrayViewD, ArrayViewMutD, Zip};

use super::same_shape;
use crate::device::{Formula, Term};
use crate::error::positive;
use crate::{Error, Loss, Metric, Targets};

/// The mean squared difference from targets of the outputs' shape, as `torch.nn.MSELoss`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mse;

/// The mean absolute difference from targets of the outputs' shape, as `torch.nn.L1Loss`.
#[derive(Clone, Copy, Debug, Default)]
pub struct L1;

/// Half the squared difference up to a distance, and a straight line beyond it, as `torch.nn.HuberLoss`.
#[derive(Clone, Copy, Debug)]
pub struct Huber {
    delta: f64,
}

/// Cross-entropy of each logit against a probability, as `torch.nn.BCEWithLogitsLoss`. The targets have the outputs'
/// shape, and one outside 0 to 1 is an error.
#[derive(Clone, Copy, Debug)]
pub struct BinaryCrossEntropy {
    positive_weight: f64,
}

impl Huber {
    /// Straight beyond a distance of 1.
    pub fn new() -> Self {
        Self { delta: 1.0 }
    }

    /// Straight beyond this distance.
    #[must_use]
    pub fn delta(self, delta: f64) -> Self {
        Self { delta }
    }
}

impl Default for Huber {
    fn default() -> Self {
        Self::new()
    }
}

impl BinaryCrossEntropy {
    /// Positive and negative targets count the same.
    pub fn new() -> Self {
        Self { positive_weight: 1.0 }
    }

    /// Counts positive targets so many times (`pos_weight`).
    #[must_use]
    pub fn positive_weight(self, positive_weight: f64) -> Self {
        Self { positive_weight }
    }
}

impl Default for BinaryCrossEntropy {
    fn default() -> Self {
        Self::new()
    }
}

trait Elementwise {
    const NAME: &str;

    fn check(&self, _targets: &ArrayViewD<f32>) -> Result<(), Error> {
        Ok(())
    }

    fn term(&self) -> Term;

    /// One element's loss and its slope.
    fn at(&self, output: f64, target: f64) -> (f64, f64);

    fn values<'a>(
        &self,
        outputs: &ArrayViewD<f32>,
        targets: &'a Targets<'_>,
    ) -> Result<ArrayViewD<'a, f32>, Error> {
        let Targets::Values(values) = targets else {
            return Err(Error::data(format!("{} needs values (f32) as targets, not classes", Self::NAME)));
        };
        same_shape("targets", values.shape(), outputs)?;
        self.check(&values.view()).map(|()| values.view())
    }
}

impl Elementwise for Mse {
    const NAME: &str = "the mean squared error";

    fn term(&self) -> Term {
        Term::Squared
    }

    fn at(&self, output: f64, target: f64) -> (f64, f64) {
        ((output - target).powi(2), 2.0 * (output - target))
    }
}

impl Elementwise for L1 {
    const NAME: &str = "the mean absolute error";

    fn term(&self) -> Term {
        Term::Absolute
    }

    fn at(&self, output: f64, target: f64) -> (f64, f64) {
        ((output - target).abs(), if output == target { 0.0 } else { (output - target).signum() })
    }
}

impl Elementwise for Huber {
    const NAME: &str = "Huber's loss";

    fn term(&self) -> Term {
        Term::Huber { delta: self.delta }
    }

    fn check(&self, _: &ArrayViewD<f32>) -> Result<(), Error> {
        positive("Huber's delta", self.delta)
    }

    fn at(&self, output: f64, target: f64) -> (f64, f64) {
        let slope = (output - target).clamp(-self.delta, self.delta);
        (slope * (output - target - slope / 2.0), slope)
    }
}

impl Elementwise for BinaryCrossEntropy {
    const NAME: &str = "binary cross-entropy";

    fn term(&self) -> Term {
        Term::Binary { positive_weight: self.positive_weight }
    }

    fn check(&self, targets: &ArrayViewD<f32>) -> Result<(), Error> {
        positive("the weight of positive targets", self.positive_weight)?;
        match targets.iter().find(|target| !(0.0..=1.0).contains(*target)) {
            Some(target) => {
                Err(Error::data(format!("{} needs targets from 0 to 1, not {target}", Self::NAME)))
            }
            None => Ok(()),
        }
    }

    fn at(&self, logit: f64, target: f64) -> (f64, f64) {
        // The odds of the less likely answer, which cannot overflow. Below e⁻⁶⁰ they would lead to denormal gradients.
        let odds = if logit.abs() > 60.0 { 0.0 } else { (-logit.abs()).exp() };
        let yes = self.positive_weight * target;
        let no = 1.0 - target;
        let slope = if logit > 0.0 { no - yes * odds } else { no * odds - yes };
        ((yes + no) * odds.ln_1p() + yes * (-logit).max(0.0) + no * logit.max(0.0), slope / (1.0 + odds))
    }
}

macro_rules! losses {
    ($($loss:ty),+) => {$(
        impl Metric for $loss {
            fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
                let pairs = Zip::from(&outputs).and(self.values(&outputs, targets)?);
                Ok(pairs.fold(0.0, |sum, &x, &y| sum + self.at(x.into(), y.into()).0) / outputs.len() as f64)
            }
        }

        impl Loss for $loss {
            fn differentiate(
                &self,
                outputs: ArrayViewD<'_, f32>,
                targets: &Targets<'_>,
                gradient: ArrayViewMutD<'_, f32>,
            ) -> Result<f64, Error> {
                let values = self.values(&outputs, targets)?;
                let scale = (outputs.len() as f64).recip();
                same_shape("gradient", gradient.shape(), &outputs)?;
                let sum = Zip::from(gradient).and(&outputs).and(values).fold(0.0, |sum, to, &x, &y| {
                    let (loss, slope) = self.at(x.into(), y.into());
                    *to = (slope * scale) as f32;
                    sum + loss
                });
                Ok(sum / outputs.len() as f64)
            }

            fn formula(
                &self,
                targets: &Targets<'_>,
                mut table: ArrayViewMutD<'_, f32>,
            ) -> Result<Option<Formula>, Error> {
                let values = self.values(&table.view(), targets)?;
                table.assign(&values);
                Ok(Some(Formula { term: self.term(), scale: (table.len() as f64).recip() }))
            }
        }
    )+};
}

losses!(Mse, L1, Huber, BinaryCrossEntropy);
