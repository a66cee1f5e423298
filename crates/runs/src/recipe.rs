//! What a run is about to do, in words.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use fatwood_files::printable;

use crate::record::Record;
use crate::{Freeze, ScheduleKind, Training};

/// The most classes that are named.
const NAMED: usize = 12;

/// What a run is about to do. It displays as a few lines for people.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recipe {
    /// With every default filled in.
    pub settings: Training,
    /// Whether the first weights come from a model or a file, and are not random.
    pub pretrained: bool,
    /// Of one sample, as the network takes it.
    pub input_shape: Vec<usize>,
    /// Their names.
    pub classes: Vec<String>,
    finishes: bool,
    /// The parts of the usual recipe that a rate of one's own has turned off, each with its flag.
    turned_off: Vec<&'static str>,
}

// An `Event` may hold one, and was released with these. The settings' callbacks and ranks are only carried along.
impl UnwindSafe for Recipe {}
impl RefUnwindSafe for Recipe {}

impl Recipe {
    pub(crate) fn new(record: &Record, asked: &Training, tuning: bool, finishes: bool) -> Self {
        let settings = &record.settings;
        let pretrained = record.first_weights.is_some();
        let tunes_all = tuning && settings.freeze == Freeze::None;
        let is_classifier = settings.boxes != Some(true);
        let was_full = tunes_all && pretrained && is_classifier && !settings.is_first_edition();
        let parts = [
            (asked.schedule.is_none(), "the schedule (--schedule one-cycle)"),
            (
                asked.label_smoothing.is_none() && tunes_all && is_classifier && !settings.multi_label,
                "label smoothing (--label-smoothing 0.1)",
            ),
            (
                asked.head_lr_factor.is_none() && tunes_all && pretrained,
                "the head's faster rate (--head-lr-factor 10)",
            ),
            (asked.ema.is_none() && was_full, "averaged weights (--ema 0.99)"),
            (asked.erase.is_none() && asked.augment.is_none() && was_full, "erasing (--erase 0.25)"),
        ];
        Self {
            settings: settings.clone(),
            pretrained,
            input_shape: record.input_shape.clone(),
            classes: record.classes.clone(),
            finishes,
            turned_off: parts
                .into_iter()
                .filter(|&(is_off, _)| is_off && asked.lr.is_some())
                .map(|it| it.1)
                .collect(),
        }
    }

    fn model(&self) -> String {
        let Training { model, init, freeze, .. } = &self.settings;
        let start = match init {
            Some(init) => format!("pretrained, from {}", init.display()),
            None if self.pretrained => "pretrained".into(),
            None => "from scratch, with random weights".into(),
        };
        let task = if self.has_boxes() { ", as a detector" } else { "" };
        let learners = match *freeze {
            Freeze::None if self.has_boxes() && self.pretrained => "all but the first layers learn",
            Freeze::None => "all layers learn",
            _ if self.has_boxes() => "only the layers behind the backbone learn",
            _ => "only the last layer learns",
        };
        format!("{}, {start}{task}; {learners}", model.display())
    }

    fn has_boxes(&self) -> bool {
        self.settings.boxes == Some(true)
    }

    fn size(&self) -> String {
        let size = match self.input_shape[..] {
            [3, height, width] => format!("{height}x{width} pixels, in colour"),
            [1, height, width] | [height, width] => format!("{height}x{width} pixels, grey"),
            _ => format!("arrays of {:?}", self.input_shape),
        };
        let changes = self.settings.augmentation_names();
        if changes.is_empty() { size } else { format!("{size}; augmented by {}", changes.join(", ")) }
    }

    fn classes(&self) -> String {
        let rest = self.classes.len().checked_sub(NAMED).filter(|&rest| rest > 0);
        let named = self.classes[..self.classes.len().min(NAMED)].join(", ");
        let several = if self.settings.multi_label { "; a sample may have several" } else { "" };
        named + &rest.map(|rest| format!(" and {rest} more")).unwrap_or_default() + several
    }

    fn rate(&self) -> String {
        let Training { lr, head_lr_factor, optimizer, schedule, .. } = self.settings;
        // As it would be typed, without the digits that a product adds.
        let short = |rate: f64| rate as f32;
        let rate = lr.unwrap_or_default();
        let place = if self.has_boxes() { "behind the backbone" } else { "for the last layer" };
        let head = head_lr_factor.filter(|&factor| factor != 1.0);
        let head = head.map(|factor| format!(", and {} {place}", short(factor * rate)));
        let schedule = schedule.unwrap_or(ScheduleKind::Constant);
        format!("{}{}; {optimizer}, {schedule}", short(rate), head.unwrap_or_default())
    }

    fn epochs(&self) -> String {
        let Training { epochs, batch_size, label_smoothing, patience, ema, .. } = self.settings;
        let mut text =
            format!("{}, in batches of {}", epochs.unwrap_or_default(), batch_size.unwrap_or_default());
        text.extend(self.finishes.then_some("; to be finished early"));
        text.extend(patience.map(|epochs| format!("; patience {epochs}")));
        text.extend(
            label_smoothing.filter(|&share| share > 0.0).map(|share| format!("; label smoothing {share}")),
        );
        text.extend(
            ema.filter(|&decay| decay > 0.0).map(|decay| format!("; weights averaged with decay {decay}")),
        );
        text
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![
            ("model", self.model()),
            ("size", self.size()),
            ("classes", self.classes()),
            ("rate", self.rate()),
        ];
        if !self.turned_off.is_empty() {
            lines.push(("", format!("--lr turns off {}", self.turned_off.join(", "))));
        }
        lines.push(("epochs", self.epochs()));
        let lines: Vec<_> =
            lines.iter().map(|(name, text)| format!("{name:8} {}", printable(text))).collect();
        out.write_str(&lines.join("\n"))
    }
}
