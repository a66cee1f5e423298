//! One training batch.

use crate::feed::sealed::Order;
use crate::report::finite;
use crate::{Error, Feed, Model, Progress, Ritual, Step, Trainer};

/// Batches that have been learnt from, and wait for the rest of their group.
///
/// The gradient holds the sum over them of `batch's weight * batch's gradient / unit`. The unit is a guess at the
/// whole group's weight, so that only a group of unequal batches needs a pass to correct it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    pub weight: f64,
    pub unit: f64,
}

impl<M: Model, R: Ritual<M>> Trainer<M, R> {
    pub(crate) fn step(&mut self, data: &mut impl Feed) -> Result<Step, Error> {
        let Self { learner, ritual, stage, relay, exchange, .. } = self;
        let progress = learner.progress;
        let rate = learner.pace().rate;
        let cpu = learner.cpu();
        let ranks = stage.ranks.clone();
        let obstacle = match (self.plain, self.clear_gradient, ranks.count()) {
            (false, ..) => Some("a ritual"),
            (_, false, _) => Some("a gradient that is kept"),
            (.., 2..) => Some("summing over ranks"),
            _ => None,
        };
        let offloads = learner.offloads(obstacle);
        let mut leg = None;
        let batch = if offloads && data.reads_ahead() {
            let held = leg.insert(relay.advance(data, stage, progress.batch, progress.batches)?).current;
            Ok(held.without_inputs())
        } else {
            data.batch(progress.batch, Order::Arranged, stage, &cpu)
        };
        let batch = match batch {
            // The others wait for this rank's part in the step, and learn of its error there.
            batch if ranks.count() > 1 => batch,
            Ok(batch) if batch.inputs.shape()[0] == 0 => return Err(Error::no_samples()),
            batch => Ok(batch?),
        };
        let (mut samples, weight) =
            batch.as_ref().map_or((0, 0.0), |batch| (batch.inputs.shape()[0], learner.weight(batch)));
        let penalty = finite("penalty", learner.penalty())?;

        // An error from here on may leave half a batch in the gradient, so the group then starts afresh.
        let left =
            (learner.accumulate - progress.batch % learner.accumulate).min(progress.batches - progress.batch);
        let earlier = self.pending.take();
        let updated = left == 1;
        let total = earlier.map_or(0.0, |earlier| earlier.weight) + weight;
        let guess =
            if updated { total } else { earlier.map_or(weight * left as f64, |earlier| earlier.unit) };
        let unit = if guess > 0.0 { guess } else { 1.0 };
        let kept = match earlier {
            Some(earlier) => earlier.unit / unit,
            None => f64::from(!self.clear_gradient),
        };
        learner.begin_batch(weight / unit, ranks.rank());

        let uses_up = self.plain && self.clear_gradient;
        let fused = updated
            && uses_up
            && self.clip.is_none()
            && learner.regularizers.is_empty()
            && ranks.count() == 1;
        if !offloads {
            learner.keep_gradient(kept);
        }
        let score;
        let mut gradient_norm = None;
        if offloads {
            (score, gradient_norm) = learner.step_on_device(&batch?, leg, kept, updated, self.clip)?;
        } else if fused {
            score = learner.learn_and_update(&batch?)?;
        } else if ranks.count() == 1 {
            score = ritual.learn(learner, &batch?)?.check()?;
        } else {
            let ritual = (!self.plain).then_some(&mut *ritual);
            let tally = exchange.learn(&ranks, learner, ritual, batch, updated.then_some(total))?;
            (samples, score) = (tally.samples as usize, tally.score(learner.has_metric())?);
        }
        if updated && !fused && !offloads {
            learner.begin_update();
            gradient_norm = self.clip.map(|clip| clip.apply(learner.model.memory_mut(), &cpu)).transpose()?;
            if uses_up { learner.step(true)? } else { ritual.update(learner)? }
        }

        self.pending = (!updated).then_some(Pending { weight: total, unit });
        self.sums.add(samples, score, penalty);
        learner.progress = Progress { batch: progress.batch + 1, step: progress.step + 1, ..progress };
        learner.updates += u64::from(updated);
        let loss = score.loss;
        let metric = score.metric;
        Ok(Step { progress, samples, rate, loss, metric, penalty, updated, gradient_norm })
    }
}
