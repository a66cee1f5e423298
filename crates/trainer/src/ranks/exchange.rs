//! Averaging the gradient over the ranks while the backward pass runs.

use std::ops::Range;

use fatwood_kernels::Buffer;

use crate::report::Tally;
use crate::{Batch, Cpu, Error, Learner, Memory, Model, Ranks, Ritual};

/// A bucket holds about this share of the gradient, or one larger parameter.
pub(super) const PARTS: usize = 6;
/// Below this many floats, a message costs its latency more than its bytes.
const SMALLEST: usize = 1 << 16;

/// The gradient travels in buckets, with the frozen parameters left out. MPI gets a copy of each, since the model
/// holds the whole row until the backward pass ends. The copies in and out also do the weighting.
#[derive(Debug, Default)]
pub(crate) struct Exchange {
    /// Each bucket's place in the rows, and how many of those weights are not frozen. They depend on the memory
    /// alone, so a rank that has no samples and runs no backward pass cuts the same.
    buckets: Vec<(Range<usize>, usize)>,
    own: Buffer,
    sums: Buffer,
}

impl Exchange {
    /// Learns from this rank's share, and returns the whole batch's tally. If an update is due, `weight` is that of
    /// the samples in this rank's gradient, which then becomes the mean over all ranks' samples.
    ///
    /// A rank that fails still sends its buckets, so that none waits for it.
    pub(crate) fn learn<M: Model>(
        &mut self,
        ranks: &Ranks,
        learner: &mut Learner<M>,
        ritual: Option<&mut impl Ritual<M>>,
        batch: Result<Batch<'_>, Error>,
        weight: Option<f64>,
    ) -> Result<Tally, Error> {
        let learn = |learner: &mut Learner<M>, done: &mut dyn FnMut(&Memory, usize)| {
            let batch = batch?;
            let mut tally = Tally::default();
            if let samples @ 1.. = batch.inputs.shape()[0] {
                let score = match ritual {
                    // A ritual may change the gradient after the backward pass, so nothing can leave early.
                    Some(ritual) => ritual.learn(learner, &batch)?.check()?,
                    None => learner.learn_in_parts(&batch, |_, memory, part| done(memory, part.start))?,
                };
                tally.add(samples, learner.weight(&batch), score);
            }
            Ok(tally)
        };
        let (Some(link), Some(mut weight)) = (&ranks.link, weight) else {
            return ranks.join(learn(learner, &mut |_, _| ()), &mut 0.0);
        };

        let len = self.cut(learner.model.memory());
        let cpu = learner.cpu();
        let mut own = self.own.first(len);
        let mut sums = self.sums.first(len);
        let mut waiting = self.buckets.iter().rev().peekable();
        let tally = link.sum_during(|start_sum| {
            let mut send = |memory: &Memory, done: usize| {
                while let Some((bucket, len)) = waiting.next_if(|(bucket, _)| bucket.start >= done) {
                    let [own, sums] = [&mut own, &mut sums]
                        .map(|row| row.split_off_mut(row.len() - len..).expect("the buckets fill the row"));
                    let parts =
                        memory.trainable().map(|part| part.start.max(bucket.start)..part.end.min(bucket.end));
                    parts.filter(|part| !part.is_empty()).fold(0, |at, part| {
                        copy_scaled(
                            &cpu,
                            &memory.gradient()[part.clone()],
                            &mut own[at..][..part.len()],
                            weight,
                        );
                        at + part.len()
                    });
                    start_sum(Some((own, sums)));
                }
                start_sum(None);
            };
            let tally = learn(learner, &mut send);
            send(learner.model.memory(), 0);
            tally
        });
        let tally = ranks.join(tally, &mut weight)?;

        let factor = if weight > 0.0 { weight.recip() } else { 0.0 };
        learner.model_mut().memory_mut().trainable_mut().fold(0, |at, (part, _, gradient)| {
            copy_scaled(&cpu, &self.sums[at..][..part.len()], gradient, factor);
            at + part.len()
        });
        Ok(tally)
    }

    /// Settles the buckets, and returns their total size.
    fn cut(&mut self, memory: &Memory) -> usize {
        let total: usize = memory.trainable().map(|part| part.len()).sum();
        let size = total.div_ceil(PARTS).max(SMALLEST);
        self.buckets.clear();
        for range in
            memory.params().filter(|(name, _)| !memory.is_frozen(name)).map(|(_, param)| param.range())
        {
            match self.buckets.last_mut() {
                Some((bucket, len)) if *len + range.len() <= size => {
                    (bucket.end, *len) = (range.end, *len + range.len())
                }
                _ => self.buckets.push((range.clone(), range.len())),
            }
        }
        total
    }
}

fn copy_scaled(cpu: &Cpu, from: &[f32], to: &mut [f32], factor: f64) {
    let factor = factor as f32;
    cpu.for_chunks(
        to,
        1 << 15,
        #[inline(always)]
        |start, to| to.iter_mut().zip(&from[start..]).for_each(|(to, from)| *to = from * factor),
    );
}
