//! The checks that need no data, and the defaults that depend on the model and the data.

use fatwood_datasets::Augment;
use fatwood_models::Architecture;

use super::{Augmentation, Freeze, OptimizerKind, ScheduleKind, Training, Twins};
use crate::error::{Error, ErrorKind};

/// The defaults of version 0.1.0.
pub(crate) const FIRST_EDITION: u32 = 1;
/// Goes up with any new default that would change a stored run, whose own defaults must stay.
const EDITION: u32 = 2;

/// Beyond so many samples, a larger validation set costs time and tells little more.
const ENOUGH_TO_VALIDATE: f64 = 5000.0;

/// What the second edition adds when all layers of a pretrained model learn at the default rate.
const EMA: f64 = 0.99;
const CROP_AREA: f64 = 0.75;
const ERASE: f64 = 0.25;
/// Long filters learn so many times faster, and the head only as many times faster again.
pub(super) const LONG_FILTERS_FACTOR: f64 = 3.0;

/// Where a run's first weights come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// Random numbers, or a small network's `init` on arrays.
    Fresh,
    /// A pretrained network, whose architecture declares this rate for AdamW.
    Pretrained(f64),
}

/// What the defaults depend on.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    pub source: Source,
    pub tuning: bool,
    /// The number of training samples.
    pub samples: usize,
    /// Whether the classes are digits or letters, which a mirror would change.
    pub glyphs: bool,
    /// Whether it gets the [full recipe](Training::gets_full_recipe) and [has those](crate::filters::has_long_filters).
    pub long_filters: bool,
}

impl Training {
    /// The architecture that `model` names, if it names one. A folder of a [reserved
    /// name](Architecture::reserves_its_name) is written `./name`.
    pub(crate) fn architecture(&self) -> Option<Architecture> {
        let name = self.model.to_str()?;
        let is_saved_model = self.model.join("config.json").is_file()
            && self.init.is_none()
            && self.out.as_ref().is_none_or(|out| out.canonicalize().ok() != self.model.canonicalize().ok());
        let built_in =
            name.parse().ok().filter(|known: &Architecture| known.reserves_its_name() || !is_saved_model);
        self.own_architecture.filter(|own| own.name() == name).or(built_in)
    }

    /// Checks what the trainer does not.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let counts = [
            ("the number of epochs", self.epochs),
            ("the batch size", self.batch_size),
            ("the image size", self.image_size),
            ("the image width", self.image_width),
            ("the number of frames", Some(self.frames)),
            ("the number of epochs between validations", Some(self.validate_every)),
            ("the patience", self.patience),
        ];
        if let Some((name, _)) = counts.into_iter().find(|&(_, count)| count == Some(0)) {
            return Err(ErrorKind::Setting.because(format!("{name} must be at least 1")));
        }
        self.augmentation().check().map_err(|error| ErrorKind::Setting.because(error))?;
        let positive = |value: Option<f64>| value.is_none_or(|value| value > 0.0 && value.is_finite());
        let has_momentum = matches!(self.optimizer, OptimizerKind::Sgd | OptimizerKind::RmsProp);
        let rules = [
            (!self.resume || self.out.is_some(), "to resume, name the run's folder with --out"),
            (self.model != *"", "no model was given"),
            (self.data != *"", "no data was given"),
            (
                self.init.is_none() || self.architecture().is_some(),
                "a pretrained model brings its own first weights",
            ),
            (
                self.weights_prefix.is_none() || self.init.is_some(),
                "a prefix is for a checkpoint: give --init",
            ),
            (
                self.validation.is_none_or(|share| (0.0..1.0).contains(&share)),
                "the validation share must be at least 0 and less than 1",
            ),
            (
                self.momentum.is_none() || has_momentum,
                "momentum is a setting of the optimizers `sgd` and `rmsprop` alone",
            ),
            (
                !self.nesterov || self.optimizer == OptimizerKind::Sgd,
                "Nesterov's momentum is a setting of the optimizer `sgd` alone",
            ),
            (
                self.period.is_none() || self.schedule.is_some_and(has_period),
                "the period is a setting of the schedules `annealing`, `step`, `warm-restarts` and `cyclic` alone",
            ),
            (self.lr == Some(0.0) || positive(self.lr), "the learning rate must be finite and 0 or more"),
            (positive(self.period), "the period must be a number above 0"),
            (positive(self.head_lr_factor), "the factor of the head's rate must be a number above 0"),
            (self.warmup == 0.0 || positive(Some(self.warmup)), "the warm-up must be 0 or more epochs"),
            (
                self.image_width.is_none() || self.image_size.is_some(),
                "an image width needs an image size, its height",
            ),
            (
                self.group_column.is_none() || self.group_pattern.is_none(),
                "groups come from a column or from a pattern, not both",
            ),
            (
                self.val_data.is_none() || self.validation != Some(0.0),
                "a validation share of 0 would leave the validation data unused",
            ),
            (
                self.ema.is_none_or(|decay| (0.0..1.0).contains(&decay)),
                "the average's decay must be at least 0 and less than 1",
            ),
            (
                self.edition.is_none_or(|edition| (FIRST_EDITION..=EDITION).contains(&edition)),
                "this version of fatwood does not know that edition of the defaults",
            ),
            (!(self.multi_label && self.boxes == Some(true)), "a run learns either boxes or several labels"),
            (!(self.resume && self.overwrite), "a run cannot be both resumed and overwritten"),
        ];
        rules
            .into_iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, fault)| Err(ErrorKind::Setting.because(fault)))
    }

    pub(crate) fn is_first_edition(&self) -> bool {
        self.edition == Some(FIRST_EDITION)
    }

    /// `None` for version 0.1.0, which knew nothing of copies.
    pub(crate) fn twins(&self) -> Option<Twins> {
        self.copies.or((!self.is_first_edition()).then_some(Twins::Together))
    }

    /// The share of so many samples to hold out, if the data has no validation split.
    pub(crate) fn validation_share(&self, tuning: bool, samples: usize) -> f64 {
        let thousandths = (1000.0 * ENOUGH_TO_VALIDATE / samples as f64).ceil().min(200.0);
        self.validation.unwrap_or(if tuning { thousandths / 1000.0 } else { 0.0 })
    }

    /// Whether the second edition's additions hold.
    pub(crate) fn gets_full_recipe(&self, source: Source, tuning: bool) -> bool {
        let tunes_all = tuning && source != Source::Fresh && self.freeze == Freeze::None;
        tunes_all && self.lr.is_none() && !self.is_first_edition()
    }

    /// These settings with every other default filled in. Doing so again changes nothing.
    pub(crate) fn resolved(&self, conditions: Conditions) -> Self {
        let Conditions { source, tuning, samples, glyphs, long_filters } = conditions;
        let is_full = self.gets_full_recipe(source, tuning);
        let augments_fully = is_full && self.augment.is_none();
        let is_faster = long_filters && self.optimizer.is_adam();
        let frozen = self.freeze != Freeze::None;
        let augment = self.augment.unwrap_or(match (tuning && !frozen, glyphs) {
            (false, _) => Augmentation::None,
            (true, true) => Augmentation::Crop,
            (true, false) => Augmentation::CropFlip,
        });
        let epochs = self.epochs.unwrap_or(match tuning {
            true if frozen && augment == Augmentation::None && self.augmentation() == Augment::none() => 30,
            true => (50_000 / samples.max(1)).clamp(3, 15),
            false => 3,
        });
        let adam_rate = match source {
            _ if frozen => 1e-2,
            Source::Fresh if tuning => 2e-3,
            Source::Fresh => 5e-3,
            Source::Pretrained(rate) if is_faster => LONG_FILTERS_FACTOR * rate,
            Source::Pretrained(rate) => rate,
        };
        let new_head = self.lr.is_none() && source != Source::Fresh && !frozen;
        let head_factor = if is_faster { LONG_FILTERS_FACTOR } else { 10.0 };
        let own_recipe = self.lr.is_none() && tuning && !frozen;
        let schedule = self.schedule.unwrap_or(if self.lr.is_some() {
            ScheduleKind::Constant
        } else {
            ScheduleKind::OneCycle
        });
        let batch_size = if tuning { (samples / 8).clamp(8, 32) } else { 128 };
        Self {
            edition: self.edition.or(Some(EDITION)),
            copies: self.twins(),
            augment: Some(augment),
            crop_area: self.crop_area.or(augments_fully.then_some(CROP_AREA)),
            erase: self.erase.or(augments_fully.then_some(ERASE)),
            ema: self.ema.or(is_full.then_some(EMA)),
            epochs: Some(epochs),
            batch_size: self.batch_size.or(Some(without_stragglers(batch_size, samples))),
            lr: self.lr.or(Some(self.optimizer.rate_like(adam_rate))),
            head_lr_factor: self.head_lr_factor.or(Some(if new_head { head_factor } else { 1.0 })),
            label_smoothing: self.label_smoothing.or(Some(if own_recipe && !self.multi_label {
                0.1
            } else {
                0.0
            })),
            schedule: Some(schedule),
            period: self.period.or(has_period(schedule).then_some(epochs as f64 / 4.0)),
            weight_decay: self.weight_decay.or(Some(if self.optimizer == OptimizerKind::AdamW {
                0.01
            } else {
                0.0
            })),
            ..self.clone()
        }
    }
}

impl OptimizerKind {
    pub(super) fn is_adam(self) -> bool {
        matches!(self, Self::Adam | Self::AmsGrad | Self::AdamW)
    }

    /// Its usual rate where this is Adam's.
    pub(super) fn rate_like(self, adam_rate: f64) -> f64 {
        match self {
            Self::Sgd | Self::Adagrad => 10.0 * adam_rate,
            Self::RmsProp => adam_rate / 10.0,
            _ => adam_rate,
        }
    }
}

fn has_period(schedule: ScheduleKind) -> bool {
    use ScheduleKind::{Annealing, Cyclic, Step, WarmRestarts};
    matches!(schedule, Annealing | Step | WarmRestarts | Cyclic)
}

/// The first batch size from `least` up that leaves no tiny last batch, whose statistics would upset batch
/// normalization.
pub(super) fn without_stragglers(least: usize, samples: usize) -> usize {
    let sound = |&size: &usize| samples <= size || samples.is_multiple_of(size) || samples % size >= size / 4;
    (least..).find(sound).unwrap_or(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_stable_and_leave_no_sample_alone() {
        for (samples, tuning) in (1..1200).flat_map(|samples| [(samples, true), (samples, false)]) {
            let conditions = Conditions {
                source: Source::Pretrained(1e-3),
                tuning,
                samples,
                glyphs: false,
                long_filters: false,
            };
            let once = Training::new("a", "b").resolved(conditions);
            let size = once.batch_size.unwrap();
            assert!(samples == 1 || samples % size != 1 && size < 200, "{samples} by {size}");
            assert_eq!(serde_json::json!(once.resolved(conditions)), serde_json::json!(once));
        }
    }

    #[test]
    fn digits_are_not_mirrored_and_a_frozen_backbone_sees_plain_pictures() {
        let augment = |freeze, glyphs| {
            let conditions = Conditions {
                source: Source::Pretrained(1e-3),
                tuning: true,
                samples: 100,
                glyphs,
                long_filters: false,
            };
            Training { freeze, ..Training::default() }.resolved(conditions).augment.unwrap()
        };
        assert_eq!(augment(Freeze::None, false), Augmentation::CropFlip);
        assert_eq!(augment(Freeze::None, true), Augmentation::Crop);
        assert_eq!(augment(Freeze::Backbone, false), Augmentation::None);
    }
}
