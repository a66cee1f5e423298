//! One split's samples on their way into a network, for training or for scoring.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use fatwood_datasets::{Batch, Batches, Collection, Dataset, Epoch, Framing};
use fatwood_nn::Network;
use fatwood_nn::ndarray::{ArrayD, ArrayView2, ArrayViewD};
use fatwood_trainer::{BoxError, Inputs, Pixels, Progress, Ranks, Step, Summary, Targets};
use fatwood_video_io::{Frame, Preprocess};

use crate::error::{Error, ErrorKind};
use crate::event::Watcher;
use crate::logits::{Logits, no_scores};
use crate::settings::Loop;
use crate::tasks::LearningTask;
use crate::{Evaluation, Task};

/// The most bytes of a split's features that are kept. Beyond that they are computed anew in each epoch.
const MAX_FEATURE_BYTES: usize = 2 << 30;
/// The most bytes of a held-out split's decoded pictures that are kept.
const HELD_OUT_CACHE: usize = 256 << 20;

/// What the loader does to samples.
#[derive(Clone)]
pub(crate) enum Preparation {
    /// Arrays that have the model's size already need nothing.
    None,
    Preprocess(Preprocess),
    Framing(Framing),
}

impl Preparation {
    pub(crate) fn of(preprocess: Option<&Preprocess>) -> Self {
        preprocess.cloned().map_or(Self::None, Self::Preprocess)
    }

    pub(crate) fn apply(&self, batches: Batches) -> Batches {
        match self.clone() {
            Self::None => batches,
            Self::Preprocess(preprocess) => batches.preprocess(preprocess),
            Self::Framing(framing) => batches.framing(framing),
        }
    }

    /// Of a sample that has been prepared.
    pub(crate) fn shape(&self) -> Option<[usize; 3]> {
        match self {
            Self::None => None,
            Self::Preprocess(preprocess) => Some(preprocess.shape()),
            Self::Framing(framing) => framing.shape(),
        }
    }
}

pub(crate) struct Feed {
    pub samples: Collection,
    pub task: Arc<dyn LearningTask>,
    batches: Batches,
    /// That of held-out samples.
    preparation: Preparation,
    /// Whether `batches` hold what the backbone makes of the samples.
    features: bool,
    ranks: Ranks,
}

impl Feed {
    pub(crate) fn new(
        samples: &Collection,
        task: Arc<dyn LearningTask>,
        batches: Batches,
        ranks: &Ranks,
    ) -> Self {
        let batches = batches.share(ranks.rank(), ranks.count());
        Self {
            samples: samples.clone(),
            task,
            batches,
            preparation: Preparation::None,
            features: false,
            ranks: ranks.clone(),
        }
    }

    /// Samples that are only scored.
    pub(crate) fn held_out(
        samples: &Collection,
        task: Arc<dyn LearningTask>,
        preparation: Preparation,
        threads: usize,
        ranks: &Ranks,
    ) -> Self {
        let size = match preparation {
            Preparation::None => 128,
            Preparation::Preprocess(_) => 32,
            Preparation::Framing(_) => 8,
        };
        let batches = preparation.apply(samples.batches(size * ranks.count()));
        Self {
            preparation,
            ..Self::new(samples, task, batches.threads(threads).cache(HELD_OUT_CACHE), ranks)
        }
    }

    /// The number of batches in an epoch.
    pub(crate) fn batches(&self) -> usize {
        self.batches.len()
    }

    /// The number of pictures and clips.
    pub(crate) fn items(&self) -> usize {
        self.samples.items().count()
    }

    /// The samples of all shares, in the order of `epoch`.
    pub(crate) fn order(&self, epoch: usize) -> Vec<usize> {
        self.batches.order(epoch)
    }

    /// Whether a frozen backbone was run once, for all epochs.
    pub(crate) fn has_features(&self) -> bool {
        self.features
    }

    /// Reads every sample, so that no bad file is met later.
    ///
    /// The error names the bad files of all `feeds`, so that they can be put right in one go.
    pub(crate) fn check(feeds: &[&Self], data: &Path, watcher: &mut Watcher) -> Result<(), Error> {
        let total = feeds.iter().map(|feed| feed.items()).sum();
        let mut done = 0;
        let mut faults = Vec::new();
        let mut has_bad_samples = false;
        for feed in feeds {
            watcher.pass(Task::Check, done, total)?;
            let own = feed.batches.check().err();
            let is_setting = |error: &fatwood_datasets::Error| {
                error.kind() == fatwood_datasets::ErrorKind::InvalidArgument
            };
            has_bad_samples |= feed.ranks.any(own.as_ref().is_some_and(|error| !is_setting(error)));
            let own = own.map(|error| error.to_string()).unwrap_or_default();
            let all = feed.ranks.gather(own.as_bytes()).into_iter().filter(|fault| !fault.is_empty());
            faults.extend(all.map(|fault| String::from_utf8_lossy(&fault).into_owned()));
            done += feed.items();
        }
        faults.dedup();
        if faults.is_empty() {
            watcher.pass(Task::Check, done, total)
        } else {
            let advice = if has_bad_samples { "; --skip-bad (skip_bad) leaves such samples out" } else { "" };
            Err(ErrorKind::Data.at(data, faults.join("; ") + advice))
        }
    }

    /// Runs `backbone` on all samples now, unless its results are too many to keep. `cut` makes batches of them.
    pub(crate) fn keep_features(
        &mut self,
        backbone: &mut Network,
        cut: impl FnOnce(&Collection) -> Batches,
        watcher: &mut Watcher,
    ) -> Result<(), Error> {
        let total = self.samples.len();
        let mut done = 0;
        let shape = [&[total], backbone.output_shape()].concat();
        if shape.iter().fold(size_of::<f32>(), |bytes, &side| bytes.saturating_mul(side)) > MAX_FEATURE_BYTES
        {
            return Ok(());
        }
        let mut features = Vec::with_capacity(shape.iter().product());
        for batch in self.batches.clone().shuffle(false).epoch(0)? {
            let batch = batch?;
            features.extend(self.outputs(&batch, None, backbone)?);
            done += batch.whole_len();
            watcher.pass(Task::Features, done, total)?;
        }
        let features = ArrayD::from_shape_vec(shape, features).expect("each sample has given its features");
        let mut dataset = Dataset::new(features, self.samples.labels().to_vec())?;
        dataset.classes = self.samples.classes().into();
        let batches = cut(&Collection::from_dataset(dataset)?);
        self.batches = batches.share(self.ranks.rank(), self.ranks.count());
        self.features = true;
        Ok(())
    }

    /// Runs this rank's share of a batch, and returns the outputs of all shares, in order.
    fn outputs(
        &self,
        batch: &Batch,
        backbone: Option<&mut Network>,
        head: &mut Network,
    ) -> Result<Vec<f32>, Error> {
        let own = match batch.is_empty() {
            true => Vec::new(),
            false => self.task.predictions(head, inputs(batch, backbone)?)?,
        };
        Ok(bytemuck::pod_collect_to_vec(&self.ranks.gather(bytemuck::cast_slice(&own)).concat()))
    }

    /// Trains on what is left of the trainer's epoch.
    pub(crate) fn train<'n>(
        &self,
        backbone: Option<&mut Network>,
        trainer: &mut Loop<'n>,
        on_step: impl FnMut(&Step, &mut Loop<'n>) -> ControlFlow<()>,
    ) -> Result<Summary, Error> {
        let Progress { epoch, batch, .. } = trainer.progress();
        let backbone = backbone.filter(|_| !self.features);
        // A detector's loss runs on the host, which then needs the floats.
        let takes_bytes =
            trainer.model().device().is_gpu() && backbone.is_none() && self.task.labelling().is_some();
        let of_bytes = if takes_bytes { self.batches.epoch_of_bytes(epoch, batch)? } else { None };
        let reads_ahead = of_bytes.is_some();
        let epoch = of_bytes.map_or_else(|| self.batches.epoch_from(epoch, batch), Ok)?;
        let lender = Lender { feed: self, epoch, backbone, batch: None };
        let batches = fatwood_trainer::Batches::lending(lender, self.batches.len(), Lender::next);
        Ok(trainer.train_with(if reads_ahead { batches.read_ahead() } else { batches }, on_step)?)
    }

    /// Scores the network that `backbone` and `head` make up.
    pub(crate) fn score(
        &self,
        backbone: Option<&mut Network>,
        head: &mut Network,
        task: Task,
        watcher: &mut Watcher,
    ) -> Result<Evaluation, Error> {
        self.score_with(&mut Logits::Parts(backbone, head), task, watcher)
    }

    pub(crate) fn score_with(
        &self,
        logits: &mut Logits,
        task: Task,
        watcher: &mut Watcher,
    ) -> Result<Evaluation, Error> {
        let mut tally = self.task.tally(&self.samples);
        self.for_each_item(logits, task, watcher, |rows, sample| tally.add(rows, sample))?;
        Ok(tally.finish())
    }

    /// Hands `visit` the finite predictions for each picture or clip of all shares, and the sample that shows it.
    pub(crate) fn for_each_item(
        &self,
        logits: &mut Logits,
        task: Task,
        watcher: &mut Watcher,
        mut visit: impl FnMut(ArrayView2<f32>, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let logits_each = self.task.labelling().map(|_| self.samples.classes().len());
        let mut items = self.samples.items().peekable();
        // The rows of a clip may come in several batches.
        let mut rows = Vec::new();
        let mut done = 0;
        for batch in self.batches.epoch(0)? {
            let batch = batch?;
            let values = match logits {
                Logits::Parts(backbone, head) => {
                    self.outputs(&batch, backbone.as_deref_mut().filter(|_| !self.features), head)?
                }
                Logits::Whole(_) => logits.of(batch.images())?.into_iter().collect(),
            };
            let each = logits_each.unwrap_or(values.len() / batch.whole_len());
            if values.len() != batch.whole_len() * each {
                return Err(no_scores());
            }
            for row in values.chunks_exact(each) {
                if !row.iter().all(|logit| logit.is_finite()) {
                    let fault = format!("the model's output for {} is not finite", self.samples.name(done));
                    return Err(ErrorKind::Diverged.because(fault));
                }
                rows.extend_from_slice(row);
                done += 1;
                if let Some(item) = items.next_if(|item| item.end == done) {
                    let all =
                        ArrayView2::from_shape((item.len(), each), &rows).expect("each sample has a row");
                    visit(all, item.start.midpoint(item.end))?;
                    rows.clear();
                }
            }
            watcher.pass(task, done, self.samples.len())?;
        }
        Ok(())
    }

    /// What the model is shown of a held-out sample, if that is a picture: to look at, and as a batch.
    pub(crate) fn as_seen(&self, sample: usize) -> Option<(Frame, Batch)> {
        let frame = self.samples.frame(sample).ok()?;
        let batches = self.preparation.apply(self.samples.select([sample]).batches(1).threads(1));
        let frame = match &self.preparation {
            Preparation::Preprocess(preprocess) => preprocess.fit(&frame).ok()?,
            _ => frame,
        };
        Some((frame, batches.epoch(0).ok()?.next()?.ok()?))
    }
}

fn inputs<'a>(
    batch: &'a Batch,
    backbone: Option<&'a mut Network>,
) -> Result<ArrayViewD<'a, f32>, fatwood_nn::Error> {
    backbone
        .filter(|_| !batch.is_empty())
        .map_or(Ok(batch.images()), |backbone| backbone.predict(batch.images()))
}

/// Holds the batch that the trainer is looking at.
struct Lender<'a> {
    feed: &'a Feed,
    epoch: Epoch,
    backbone: Option<&'a mut Network>,
    batch: Option<Batch>,
}

impl Lender<'_> {
    fn next(&mut self) -> Result<Option<(Inputs<'_>, Targets<'_>)>, BoxError> {
        // Dropped first, the last batch lends its memory to a later one.
        self.batch = None;
        self.batch = self.epoch.next().transpose()?;
        let Some(batch) = &self.batch else { return Ok(None) };
        let targets = self.feed.task.targets(&self.feed.samples, batch);
        let inputs = match batch.bytes() {
            Some(pixels) => Pixels::new(pixels.bytes, pixels.levels, pixels.erased)?.into(),
            None => inputs(batch, self.backbone.as_deref_mut())?.into(),
        };
        Ok(Some((inputs, targets)))
    }
}
