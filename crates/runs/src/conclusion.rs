//! What follows the last epoch: the kept weights are calibrated and tested, and the report is written.

use fatwood_nn::Network;
use fatwood_run_folder::REPORT;

use crate::error::Error;
use crate::event::Watcher;
use crate::feed::Feed;
use crate::journal::Journal;
use crate::logits::Logits;
use crate::metrics::Line;
use crate::report::{Report, Scored, Smoothing, maps_within};
use crate::setup::Feeds;
use crate::{Evaluation, Freeze, Task, calibration, files};

/// `validated` is the validation of the weights in `head`, if it is at hand.
pub(crate) fn conclude(
    feeds: &Feeds,
    (mut backbone, head): (Option<&mut Network>, &mut Network),
    mut validated: Option<Evaluation>,
    journal: &mut Journal,
    watcher: &mut Watcher,
) -> Result<(), Error> {
    if let Some(feed) = &feeds.validation {
        if validated.is_none() {
            validated = Some(feed.score(backbone.as_deref_mut(), head, Task::Validation, watcher)?);
        }
        if let Some(before) = validated.take_if(|_| journal.record.settings.calibrate) {
            let logits = &mut Logits::Parts(backbone.as_deref_mut(), head);
            let temperature = calibration::fit(feed, logits, before.score.accuracy == 1.0, watcher)?;
            calibration::apply(head, temperature)?;
            let after = feed.score(backbone.as_deref_mut(), head, Task::Validation, watcher)?;
            log::info!(
                "calibrated with a temperature of {temperature:.3}: the validation loss goes from {:.4} to {:.4}",
                before.score.loss,
                after.score.loss
            );
            journal.log(Line::Calibration { temperature })?;
            validated = Some(after);
        }
    }
    let tested =
        feeds.test.as_ref().map(|test| test.score(backbone.as_deref_mut(), head, Task::Test, watcher));
    let tested = tested.transpose()?;
    tested.iter().try_for_each(|tested| journal.log(Line::test(tested.score)))?;
    if !journal.writes() {
        return Ok(());
    }

    let splits =
        [(&feeds.test, &tested, "the test set"), (&feeds.validation, &validated, "the validation set")];
    let mut splits =
        splits.into_iter().filter_map(|(feed, done, name)| Some((feed.as_ref()?, done.as_ref()?, name)));
    let maps = maps_within(passes(&feeds.train, journal));
    let logits = &mut Logits::Parts(backbone, head);
    let mut scored = splits.next().map(|(feed, done, name)| {
        Scored::new(&feed.samples, done, name).with_maps(|sample| feed.as_seen(sample), logits, maps)
    });
    if let Some((scored, (feed, done, name))) = scored.as_mut().zip(splits.next()) {
        scored.add_suspects(&feed.samples, &done.suspects, name);
    }

    let doubted = journal.doubts.suspects(&feeds.train);
    if let Some((scored, doubted)) = scored.as_mut().zip(doubted.as_ref()) {
        scored.add_suspects(&feeds.train.samples, doubted, "the training set");
    }

    let path = journal.folder()?.file(REPORT);
    let settings = &journal.record.settings;
    let Feed { samples, task, .. } = &feeds.train;
    let smoothing = settings.label_smoothing.filter(|&share| share > 0.0);
    let report = Report {
        title: &format!("{} on {}", settings.model.display(), settings.data.display()),
        settings: journal.record.settings(),
        history: &journal.history,
        has_boxes: samples.has_boxes(),
        usual_measure: task.usual_measure(),
        smoothing: smoothing.zip(task.labelling()).map(|(share, task)| Smoothing {
            share,
            least_loss: task.least_loss(share, samples.classes().len()),
        }),
        scored: scored.map(|scored| (scored.evaluation.score, task.sections(&scored))),
    };
    files::write(&path, &report.html())
}

/// About how many forward passes of one picture the training has cost.
fn passes(train: &Feed, journal: &Journal) -> usize {
    let epochs = if train.has_features() { 1 } else { journal.history.epochs.len() };
    let each = if journal.record.settings.freeze == Freeze::None { 3 } else { 1 };
    train.samples.len().saturating_mul(epochs * each)
}
