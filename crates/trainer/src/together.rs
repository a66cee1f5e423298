//! Keeping several ranks' trainers alike.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::report::Tally;
use crate::{Error, Model, Progress, Ranks, Ritual, Trainer};

impl Ranks {
    /// Together, gives every rank the first one's weights and running statistics. The models must be built alike.
    pub fn share_model(&self, model: &mut impl Model) {
        if let Some(link) = &self.link {
            link.broadcast(model.memory_mut().weights_mut());
            model.visit_buffers(&mut |buffer| link.broadcast(buffer));
        }
    }

    /// Together, fails on all ranks with the error of the first that has one.
    pub(crate) fn settle<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        if self.any(result.is_err()) { Err(self.first_error(result.err())) } else { result }
    }

    /// Together, adds up the ranks' tallies and `extra`, or fails as [`Ranks::settle`] does, all in one message.
    pub(crate) fn join(&self, tally: Result<Tally, Error>, extra: &mut f64) -> Result<Tally, Error> {
        let Tally { samples, weight, loss, metric } = tally.as_ref().copied().unwrap_or_default();
        let mut sums = [samples, weight, loss, metric, *extra, f64::from(tally.is_err())];
        self.sum(&mut sums);
        let [samples, weight, loss, metric, sum, failures] = sums;
        *extra = sum;
        if failures > 0.0 {
            Err(self.first_error(tally.err()))
        } else {
            Ok(Tally { samples, weight, loss, metric })
        }
    }

    /// Some rank must have an error.
    fn first_error(&self, own: Option<Error>) -> Error {
        let all = self.gather(&own.as_ref().map(Error::to_bytes).unwrap_or_default());
        let first = all.iter().enumerate().find_map(|(rank, bytes)| Some((rank, Error::from_bytes(bytes)?)));
        let (rank, copy) = first.expect("a rank has failed");
        let named = all.iter().any(|bytes| *bytes != all[rank]).then_some(rank);
        own.filter(|_| rank == self.rank()).unwrap_or(copy).on_rank(named)
    }
}

impl<M: Model, R: Ritual<M>> Trainer<M, R> {
    /// Refuses ranks that are about to do different things, and gives all the first one's model.
    pub(crate) fn synchronize(&mut self, batches: usize, samples: Option<usize>) -> Result<(), Error> {
        let ranks = &self.stage.ranks;
        let order = self.order();
        if ranks.link.is_none() {
            return Ok(());
        }
        order.into_iter().try_for_each(|(name, value)| ranks.agree(name, value))?;
        ranks.agree(
            "the number of samples",
            samples.map_or("an unknown one".into(), |count| count.to_string()),
        )?;
        ranks.agree("the number of batches", batches)?;
        let Progress { epoch, batch, .. } = self.learner.progress;
        ranks.agree("the place in the run", format_args!("epoch {}, batch {}", epoch + 1, batch + 1))?;
        ranks.agree("the learning rate", self.learner.pace().rate as f32)?;
        ranks.agree("clipping", format_args!("{:?}", self.clip))?;

        let mut layout = DefaultHasher::new();
        self.learner.model.visit_buffers(&mut |buffer| buffer.len().hash(&mut layout));
        let memory = self.learner.model.memory();
        memory
            .params()
            .for_each(|(name, param)| (name, param.shape(), memory.is_frozen(name)).hash(&mut layout));
        ranks.agree(
            "the model",
            format_args!("{} weights in layout {:016x}", memory.len(), layout.finish()),
        )?;

        ranks.share_model(&mut self.learner.model);
        Ok(())
    }

    /// Gives all ranks the first one's running statistics.
    pub(crate) fn share_buffers(&mut self) {
        if let Some(link) = &self.stage.ranks.link {
            self.learner.model.visit_buffers(&mut |buffer| link.broadcast(buffer));
        }
    }
}
