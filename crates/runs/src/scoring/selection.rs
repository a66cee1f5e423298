//! Which samples a finished model is scored on.

use fatwood_datasets::{Collection, Loader, Split};

use crate::error::Error;
use crate::loaders::{loader_with, loaders_for, with_first_fit};
use crate::record::Record;
use crate::{Scoring, Training};

/// The samples that `scoring` asks for, and what to call them. `record` is the model's, if that is a run.
pub(crate) fn select(
    scoring: &Scoring,
    record: Option<&Record>,
    multi_label: bool,
    boxes: Option<bool>,
) -> Result<(Collection, &'static str), Error> {
    let frames = scoring.frames.or(record.map(|record| record.settings.frames));
    let mut loader = loader_with(&scoring.loader, scoring.label_column.as_deref(), scoring.skip_bad)
        .multi_label(multi_label)
        .frames_per_clip(frames.unwrap_or(Training::default().frames));
    if let Some(boxes) = boxes {
        loader = loader.boxes(boxes);
    }

    // Other data need not have the run's columns, or any. That of groups only must not be taken for the labels.
    let run = record.map(|record| record.settings.clone()).unwrap_or_default();
    let label_column = run.label_column.clone().filter(|_| scoring.label_column.is_none());
    let loaders = loaders_for(&Training { label_column, group_pattern: None, ..run }, loader);
    Ok(with_first_fit(&loaders, |loader| Selection { scoring, record, loader: loader.clone() }.samples())?)
}

struct Selection<'a> {
    scoring: &'a Scoring,
    record: Option<&'a Record>,
    loader: Loader,
}

impl Selection<'_> {
    fn samples(&self) -> fatwood_datasets::Result<(Collection, &'static str)> {
        let data = &self.scoring.data;
        let has = |split| self.loader.has_split(data, split);
        let split = match self.scoring.split {
            Some(split) => split,
            None if self.scoring.calibrate.is_some() => Split::Val,
            None if has(Split::Test)? => Split::Test,
            None if has(Split::Val)? => Split::Val,
            None => Split::Train,
        };
        let is_own = split != Split::Train && has(split)?;
        if split == Split::Val
            && !is_own
            && let Some(held) = self.held_out()?
        {
            log::info!("scoring the {} samples that the run held out", held.items().count());
            return Ok((held, "the validation set"));
        }
        if self.scoring.split.is_none() && is_own {
            log::info!("scoring the {split} split");
        }

        let samples = self.loader.open_split(data, split)?;
        if is_own {
            return Ok((samples, if split == Split::Val { "the validation set" } else { "the test set" }));
        }
        if split != Split::Train {
            log::warn!(
                "{} has no {split} split, nor did the model hold one out of it as it is now; all its {} samples are scored",
                data.display(),
                samples.items().count()
            );
        }
        if self.scoring.split != Some(Split::Train) && self.is_training_data(&samples) {
            let advice =
                if self.share().is_some() { "; --split val scores those that it held out" } else { "" };
            log::warn!(
                "the run was trained on these samples, so the score says little about new ones{advice}"
            );
        }
        Ok((samples, "the data"))
    }

    fn is_training_data(&self, samples: &Collection) -> bool {
        let saved = self.record.and_then(|record| record.fingerprints.get("training"));
        saved.is_some_and(|saved| *saved == samples.fingerprint())
    }

    /// The share of its training data that the run validated on, if it did.
    fn share(&self) -> Option<f64> {
        let record = self.record.filter(|record| !record.fingerprints.contains_key("validation"))?;
        record.settings.validation.filter(|&share| share > 0.0)
    }

    /// The samples that the run held out, if the data is what it was trained on.
    fn held_out(&self) -> fatwood_datasets::Result<Option<Collection>> {
        let (Some(record), Some(share)) = (self.record, self.share()) else { return Ok(None) };
        let Training { skip_bad, frames, seed, .. } = record.settings;
        let loader = loader_with(&self.loader, None, skip_bad);
        let mut all = loader.clone().frames_per_clip(frames).open_split(&self.scoring.data, Split::Train)?;
        if !self.is_training_data(&all) {
            return Ok(None);
        }
        if self.scoring.frames.is_some_and(|asked| asked != frames) {
            all = loader.open_split(&self.scoring.data, Split::Train)?;
        }
        let (_, held) = match record.held_out.as_ref().and_then(|held| held.of(&all)) {
            Some(held) => all.divide(&held)?,
            None => all.hold_out(share, seed)?,
        };
        Ok(Some(held))
    }
}
