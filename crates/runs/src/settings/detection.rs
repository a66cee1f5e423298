//! The defaults of a run on boxes.

use fatwood_datasets::Collection;

use super::defaults::{LONG_FILTERS_FACTOR, without_stragglers};
use super::{Augmentation, Conditions, Freeze, ScheduleKind, Source, Training};

/// The longer side of the input is chosen between these, in steps of 32.
const LEAST_SIDE: usize = 320;
const MOST_SIDE: usize = 640;
const STEP: usize = 32;
/// The input is large enough if the usual box of every class has this side in it: a few of the finest cells.
const USUAL_BOX: f32 = 25.0;
/// A DETR has one cell for 32 pixels.
const USUAL_BOX_OF_DETR: f32 = 40.0;
/// The input's shape fits this share of the pictures, and the others are shown smaller.
const FITTING: f32 = 0.9;

/// AdamW's rate for a new pyramid and head, and for a DETR's transformer.
const HEAD_RATE: f64 = 2e-3;
const DETR_HEAD_RATE: f64 = 1e-4;
const DETR_CLIP_NORM: f64 = 0.1;
const CROP_AREA: f64 = 0.4;
const EMA: f64 = 0.98;
/// About so many pictures are shown in a run.
const SHOWN: usize = 2200;

impl Training {
    /// The height and width of a detector's input: as asked, or else by the shapes of the pictures and the sizes of
    /// their boxes.
    pub(crate) fn frame_for(&self, train: &Collection, is_detr: bool) -> [usize; 2] {
        if let Some(size) = self.image_sides().filter(|_| self.image_width.is_some()) {
            return size;
        }
        let mut box_sides = vec![Vec::new(); train.classes().len()];
        let mut shapes = [Vec::new(), Vec::new()];
        let mut longest = Vec::new();
        for (sample, size) in
            (0..train.len()).filter_map(|sample| Some((sample, train.picture_size(sample)?)))
        {
            let long = size[0].max(size[1]) as f32;
            longest.push(long);
            shapes.iter_mut().zip(size).for_each(|(shares, side)| shares.push(side as f32 / long));
            for object in train.objects(sample) {
                box_sides[object.class as usize].push(object.bounds.area().sqrt() / long);
            }
        }
        let smallest = box_sides.into_iter().filter_map(|sides| quantile(sides, 0.5)).fold(1.0, f32::min);
        let needed = if is_detr { USUAL_BOX_OF_DETR } else { USUAL_BOX } / smallest;
        // Enlarging a picture shows no more of it.
        let own = quantile(longest, FITTING).map_or(MOST_SIDE, |side| side as usize);
        let chosen = (needed as usize).clamp(LEAST_SIDE, MOST_SIDE).min(own.max(4 * STEP));
        let long = self.image_size.unwrap_or((chosen + STEP / 2) / STEP * STEP);
        shapes
            .map(|shares| ((quantile(shares, FITTING).unwrap_or(1.0) * long as f32).round() as usize).max(1))
    }

    /// These settings with the defaults that differ from a classifier's.
    pub(crate) fn with_defaults_for_boxes(&self, conditions: Conditions, is_detr: bool) -> Self {
        let head_rate = if is_detr { DETR_HEAD_RATE } else { HEAD_RATE };
        let factor = if conditions.long_filters && !is_detr { LONG_FILTERS_FACTOR } else { 1.0 };
        let backbone_rate = match conditions.source {
            Source::Pretrained(rate) if self.freeze == Freeze::None => head_rate.min(factor * rate),
            _ => head_rate,
        };
        // On little data, many steps teach more than large ones.
        let batch_size = if is_detr { 2 } else { (conditions.samples / 64).clamp(4, 16) };
        let usual_augmentation = if conditions.glyphs { Augmentation::Crop } else { Augmentation::CropFlip };
        let has_own_rate = self.lr.is_some();
        Self {
            boxes: Some(true),
            augment: self.augment.or(Some(usual_augmentation)),
            crop_area: self.crop_area.or(self.augment.is_none().then_some(CROP_AREA)),
            epochs: self.epochs.or(Some((SHOWN / conditions.samples.max(1)).clamp(10, 40))),
            batch_size: self.batch_size.or(Some(without_stragglers(batch_size, conditions.samples))),
            ema: self.ema.or((!has_own_rate && !is_detr).then_some(EMA)),
            lr: self.lr.or(Some(self.optimizer.rate_like(backbone_rate))),
            head_lr_factor: self.head_lr_factor.or((!has_own_rate).then_some(head_rate / backbone_rate)),
            schedule: self.schedule.or((!has_own_rate).then_some(ScheduleKind::OneCycle)),
            clip_norm: self.clip_norm.or((is_detr && self.optimizer.is_adam()).then_some(DETR_CLIP_NORM)),
            ..self.clone()
        }
    }
}

/// The value that this `share` of them does not pass.
fn quantile(mut values: Vec<f32>, share: f32) -> Option<f32> {
    let last = values.len().checked_sub(1)?;
    let place = ((last as f32 * share).ceil() as usize).min(last);
    Some(*values.select_nth_unstable_by(place, f32::total_cmp).1)
}
