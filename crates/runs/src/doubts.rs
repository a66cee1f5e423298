//! Likely wrong labels among the training samples.
//!
//! A trained model has learnt those by heart, so its answers say little. But it learns them last: on average over the
//! epochs it has preferred another answer (Pleiss et al., 2020). The outputs are those of the training steps themselves.

use fatwood_datasets::Collection;
use fatwood_nn::Weights;
use fatwood_nn::ndarray::ArrayViewD;
use fatwood_weights::Tensor;

use crate::error::Error;
use crate::feed::Feed;
use crate::tasks::Dissent;
use crate::{Mistake, Training};

/// Its tensor in a checkpoint.
const KEY: &str = "doubts";
/// A model that changes its mind is only unsure. One answer must lead the others by so much in each pass.
const LEAST_LEAD: f32 = 0.25;

/// Whether the outputs in `epoch` say anything about single samples. In the first the head is still random, a mixed
/// picture shows two, and a rank sees only its own share.
pub(crate) fn can_watch(settings: &Training, epoch: usize) -> bool {
    let mixes = [settings.mixup, settings.cutmix].into_iter().flatten().any(|alpha| alpha > 0.0);
    epoch > 0 && !mixes && settings.ranks.count() == 1
}

/// For each sample: its passes; the sums of its dissents' margins and probabilities; the class that most of them were
/// about, and that one's lead.
#[derive(Default)]
pub(crate) struct Doubts(Vec<[f32; 5]>);

impl Doubts {
    /// Those of a checkpoint, which may have none.
    pub(crate) fn read(checkpoint: &Weights) -> Result<Self, Error> {
        let values = checkpoint.get(KEY).map(|tensor| tensor.to_array::<f32>()).transpose()?;
        let values: Vec<_> = values.into_iter().flatten().collect();
        Ok(Self(values.as_chunks().0.into()))
    }

    pub(crate) fn tensor(&self) -> Result<Option<(String, Tensor<'_>)>, Error> {
        let tensor = Tensor::from_slice(&[self.0.len(), 5], self.0.as_flattened())?;
        Ok((!self.0.is_empty()).then(|| (KEY.into(), tensor)))
    }

    /// Notes the `outputs` of a step on the first of these samples of `feed`.
    pub(crate) fn add(&mut self, feed: &Feed, indices: &[usize], outputs: ArrayViewD<f32>) {
        let Some(task) = feed.task.labelling() else { return };
        self.0.resize(feed.samples.len(), [0.0; 5]);
        for (&index, logits) in indices.iter().zip(outputs.rows()) {
            let Dissent { class, prob, margin } = task.dissent(logits, feed.samples.labels_of(index));
            let [passes, margins, probs, rival, lead] = &mut self.0[index];
            *passes += 1.0;
            *margins += margin;
            *probs += prob;
            // Boyer and Moore's vote, with weights.
            *lead += if *rival == class as f32 { prob } else { -prob };
            if *lead < 0.0 {
                *rival = class as f32;
                *lead = -*lead;
            }
        }
    }

    /// The suspects among the samples of `feed`, the likeliest first, unless no step was noted.
    pub(crate) fn suspects(&self, feed: &Feed) -> Option<Vec<Mistake>> {
        let samples = &feed.samples;
        if self.0.len() != samples.len() {
            return None;
        }
        let mut suspects = Vec::new();
        for item in samples.items() {
            let sample = item.start.midpoint(item.end);
            let sum = |part: usize| self.0[item.clone()].iter().map(|sums| sums[part]).sum::<f32>();
            let [margin, prob, lead] = [1, 2, 4].map(|part| sum(part) / sum(0));
            let class = self.0[sample][3] as usize;
            if margin > 0.0 && lead > LEAST_LEAD && class < samples.classes().len() {
                suspects.push((margin, mistake(samples, sample, class, prob)));
            }
        }
        suspects.sort_by(|a, b| b.0.total_cmp(&a.0));
        Some(suspects.into_iter().map(|(_, suspect)| suspect).collect())
    }
}

/// The model disagrees about `class`, with this probability.
fn mistake(samples: &Collection, sample: usize, class: usize, prob: f32) -> Mistake {
    let labels: Vec<_> = samples.labels_of(sample).iter().map(|&label| label as usize).collect();
    let is_own = labels.contains(&class);
    let kept = labels.iter().copied().filter(|&label| label != class && samples.is_multi_label());
    Mistake {
        name: samples.name(sample),
        label: if samples.is_multi_label() { class } else { labels[0] },
        guess: class,
        prob: f64::from(if is_own { 1.0 - prob } else { prob }),
        loss: 0.0,
        guesses: kept.chain((!is_own).then_some(class)).collect(),
        labels,
        sample,
    }
}
