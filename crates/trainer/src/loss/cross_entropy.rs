use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD, Ix2, aview0};

use super::{Wanted, same_shape, scores_and_classes};
use crate::device::{Formula, Term};
use crate::error::{fraction, not_negative, require};
use crate::{Error, Loss, Metric, Targets};

/// Cross-entropy of logits `[batch, classes]` against [`Targets::Classes`], as `torch.nn.CrossEntropyLoss`.
///
/// It also takes [`Targets::Values`] that are each class's probability. As in PyTorch, the loss is then divided by the
/// number of samples, whatever the classes' weights.
#[derive(Clone, Debug, Default)]
pub struct CrossEntropy {
    smoothing: f64,
    weights: Option<Vec<f64>>,
}

impl CrossEntropy {
    /// No smoothing, and every class counts the same.
    pub fn new() -> Self {
        Self::default()
    }

    /// Spreads this share of each target evenly over all classes.
    #[must_use]
    pub fn label_smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// Gives each class a weight, and divides a batch's loss by the sum of its targets' weights. Where that sum is 0
    /// the loss is 0, not NaN as in PyTorch.
    #[must_use]
    pub fn class_weights(self, weights: impl IntoIterator<Item: Into<f64>>) -> Self {
        Self { weights: Some(weights.into_iter().map(Into::into).collect()), ..self }
    }

    fn class_weight(&self, class: usize) -> f64 {
        self.weights.as_ref().and_then(|weights| weights.get(class).copied()).unwrap_or(1.0)
    }

    fn check(&self, classes: usize) -> Result<(), Error> {
        fraction("label smoothing", self.smoothing)?;
        let Some(weights) = &self.weights else { return Ok(()) };
        require(weights.len() == classes, || {
            format!("there are {} class weights for {classes} classes", weights.len())
        })?;
        require(weights.iter().any(|&weight| weight > 0.0), || "some class's weight must be above 0".into())?;
        weights.iter().try_for_each(|&weight| not_negative("a class's weight", weight))
    }

    /// A sample's loss is `-sum(mass[c] * ln(softmax[c]))`, where `mass` is the smoothed target times the classes'
    /// weights. Its gradient is therefore `sum(mass) * softmax - mass`.
    fn compute(
        &self,
        (logits, wanted): (ArrayView2<f32>, Wanted),
        weight: f64,
        mut gradient: Option<ArrayViewMut2<f32>>,
    ) -> Result<f64, Error> {
        self.check(logits.ncols())?;
        let spread = self.smoothing / logits.ncols() as f64;
        let scale = if weight > 0.0 { weight.recip() } else { 0.0 };
        let spread_mass = (0..logits.ncols()).map(|class| spread * self.class_weight(class)).sum::<f64>();
        let mut total = 0.0;
        for (sample, logits) in logits.outer_iter().enumerate() {
            let mut row = gradient.as_mut().map(|gradient| gradient.row_mut(sample));
            let largest = logits.fold(f32::NEG_INFINITY, |largest, &logit| largest.max(logit));
            let mut sum = 0.0;
            for (index, logit) in logits.iter().enumerate() {
                // A share below e⁻⁶⁰ changes no sum, and would make the backward pass compute on slow denormal numbers.
                let exponential = if logit - largest < -60.0 { 0.0 } else { (logit - largest).exp() };
                sum += f64::from(exponential);
                row.iter_mut().for_each(|row| row[index] = exponential);
            }

            let log_sum = sum.ln();
            let surprise = |class: usize| log_sum + f64::from(largest - logits[class]);
            let own =
                |class| (1.0 - self.smoothing) * self.class_weight(class) * wanted.probability(sample, class);
            let mut own_mass = 0.0;
            for class in (0..logits.len()).filter(|&class| wanted.probability(sample, class) > 0.0) {
                own_mass += own(class);
                total += own(class) * surprise(class);
            }
            if spread > 0.0 {
                total += (0..logits.len()).map(|c| spread * self.class_weight(c) * surprise(c)).sum::<f64>();
            }
            let per_exponential = (own_mass + spread_mass) / sum;
            for (index, value) in row.into_iter().flatten().enumerate() {
                let mass = spread * self.class_weight(index) + own(index);
                *value = ((f64::from(*value) * per_exponential - mass) * scale) as f32;
            }
        }
        Ok(total * scale)
    }
}

impl Metric for CrossEntropy {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        self.compute(scores_and_classes(outputs.view(), targets)?, self.weight(targets), None)
    }
}

impl Loss for CrossEntropy {
    fn differentiate(
        &self,
        outputs: ArrayViewD<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMutD<'_, f32>,
    ) -> Result<f64, Error> {
        let batch = scores_and_classes(outputs.view(), targets)?;
        same_shape("gradient", gradient.shape(), &outputs)?;
        let gradient = gradient.into_dimensionality::<Ix2>().expect("it has the logits' shape");
        self.compute(batch, self.weight(targets), Some(gradient))
    }

    fn formula(
        &self,
        targets: &Targets<'_>,
        mut table: ArrayViewMutD<'_, f32>,
    ) -> Result<Option<Formula>, Error> {
        let zero = aview0(&0.0);
        let outputs = zero.broadcast(table.raw_dim()).expect("one number fits any shape");
        let (logits, wanted) = scores_and_classes(outputs, targets)?;
        let classes = logits.ncols();
        self.check(classes)?;
        let spread = self.smoothing / classes as f64;
        for (index, mass) in table.iter_mut().enumerate() {
            let class = index % classes;
            let own = (1.0 - self.smoothing) * wanted.probability(index / classes, class);
            *mass = ((own + spread) * self.class_weight(class)) as f32;
        }
        let weight = self.weight(targets);
        Ok(Some(Formula { term: Term::CrossEntropy, scale: if weight > 0.0 { weight.recip() } else { 0.0 } }))
    }

    fn weight(&self, targets: &Targets<'_>) -> f64 {
        match (targets, &self.weights) {
            (Targets::Classes(classes), Some(_)) => {
                classes.fold(0.0, |sum, &class| sum + self.class_weight(class as usize))
            }
            _ => targets.shape().first().map_or(1.0, |&samples| samples as f64),
        }
    }
}
