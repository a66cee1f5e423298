//! A step on the model's own device, which keeps the rows and the optimizer's arrays there.

use crate::device::{Accelerator, Delivery, Lesson, Stepping, Work};
use crate::learner::model_failed;
use crate::relay::Leg;
use crate::report::finite;
use crate::{Batch, Clip, Error, Learner, Model, NamedArrays, Score};

impl<M: Model> Learner<M> {
    /// Whether a step can stay on the model's device, if it has one. `obstacle` is what the trainer knows against that.
    pub(crate) fn offloads(&mut self, obstacle: Option<&str>) -> bool {
        if self.model.accelerator().is_none() {
            return false;
        }
        let has_rule = self.stepper.optimizer.rule(self.pace(), None, 1).is_some();
        let obstacle = obstacle
            .or((!self.regularizers.is_empty()).then_some("a regularizer"))
            .or((!has_rule).then_some("an optimizer of your own"));
        if let Some(obstacle) = obstacle
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!(
                "{obstacle} needs the weights and their gradient on the host, so each step copies them"
            );
        }
        obstacle.is_none()
    }

    /// Learns from a batch and, if it `updates`, steps the weights. Returns the score, and the norm of a clipped gradient.
    /// The gradient so far is first multiplied by `kept`. With a `leg`, that has the batch's inputs.
    ///
    /// With a built-in loss and no further heads that is one piece of work. Any other loss runs on the host in between.
    pub(crate) fn step_on_device(
        &mut self,
        batch: &Batch<'_>,
        mut leg: Option<Leg<'_>>,
        kept: f64,
        updates: bool,
        clip: Option<Clip>,
    ) -> Result<(Score, Option<f64>), Error> {
        let inputs = batch.all_inputs();
        let shape = match &leg {
            Some(leg) => {
                accelerator(&mut self.model).training_shape_for_bytes(leg.current.parcel().pixels.shape())
            }
            None => accelerator(&mut self.model).training_shape(&inputs),
        };
        let formula = self.objective.formula(batch, shape.map_err(model_failed)?)?;
        let mut learnt = None;
        if formula.is_none() {
            self.keep_gradient(kept);
            learnt = Some(match leg.take() {
                Some(mut leg) => self.learn(&leg.as_floats(&self.cpu())?)?,
                None => self.learn(batch)?,
            });
        }
        if let Some(score) = learnt.filter(|_| !updates) {
            return Ok((score, None));
        }
        let seed = formula.map_or(0, |_| self.next_seed());
        if updates {
            self.stepper.begin(self.model.memory(), self.pace())?;
            self.stepper.write_rules();
        }

        let Self { model, objective, stepper, share, clean, .. } = self;
        let kept = if std::mem::take(clean) { 1.0 } else { kept as f32 };
        let lesson =
            formula.map(|formula| Lesson { seed, formula, targets: objective.table(), share: *share, kept });
        let clipping = clip.map(Clip::describe);
        let stepping = updates.then(|| Stepping {
            clip: clipping,
            rules: &stepper.rules,
            histories: &mut stepper.histories,
        });
        let bytes = leg.as_mut().map(|leg| Delivery { parcel: leg.current.parcel(), next: &mut leg.ahead });
        let inputs = if lesson.is_some() && bytes.is_none() { inputs } else { NamedArrays::new() };
        let (outcome, outputs) =
            accelerator(model).work(&inputs, Work { lesson, stepping, bytes }).map_err(model_failed)?;
        if outcome.has_stepped {
            stepper.count_rules();
            *clean = true;
        }
        let score = learnt.map_or_else(|| objective.score(outcome.loss, &outputs, batch), Ok)?;
        let norm = clip.filter(|_| updates).map(|_| finite("gradient's norm", outcome.norm)).transpose()?;
        Ok((score, norm))
    }
}

fn accelerator(model: &mut impl Model) -> &mut dyn Accelerator {
    model.accelerator().expect("a model that offered an accelerator still does")
}
