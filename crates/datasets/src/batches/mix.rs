//! Mixup and CutMix, as timm's `Mixup` does them to a whole batch.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::Beta;

use super::Augment;

/// What each input of a batch takes from its partner.
pub(super) enum Mix {
    /// The share that it keeps of each of its own values.
    Blend(f64),
    /// These rows and columns of each plane of `size`.
    Paste { size: [usize; 2], rows: Range<usize>, columns: Range<usize> },
}

impl Mix {
    pub(super) fn draw(augment: &Augment, size: [usize; 2], random: &mut impl Rng) -> Option<Self> {
        let pastes = augment.cutmix > 0.0 && (augment.mixup == 0.0 || random.random());
        let alpha = if pastes { augment.cutmix } else { augment.mixup };
        // An alpha of 0 has no distribution.
        let share = random.sample(Beta::new(alpha, alpha).ok()?);
        Some(if pastes {
            Self::paste(size, share, size.map(|side| random.random_range(0..side)))
        } else {
            Self::Blend(share)
        })
    }

    /// A rectangle around `centre` that would leave this `share` of the area, if the edges did not cut it.
    pub(super) fn paste(size: [usize; 2], share: f64, centre: [usize; 2]) -> Self {
        let [rows, columns] = [0, 1].map(|axis| {
            let side = (size[axis] as f64 * (1.0 - share).sqrt()) as usize;
            centre[axis].saturating_sub(side / 2)..size[axis].min(centre[axis] + side.div_ceil(2))
        });
        Self::Paste { size, rows, columns }
    }

    /// How much of an input stays its own.
    pub(super) fn share(&self) -> f32 {
        match self {
            Self::Blend(share) => *share as f32,
            Self::Paste { size: [height, width], rows, columns } => {
                (1.0 - (rows.len() * columns.len()) as f64 / (height * width) as f64) as f32
            }
        }
    }

    pub(super) fn apply(&self, values: &mut [f32], partners: &[f32]) {
        match self {
            Self::Blend(share) => {
                let [own, other] = [*share, 1.0 - share].map(|share| share as f32);
                values
                    .iter_mut()
                    .zip(partners)
                    .for_each(|(value, partner)| *value = *value * own + partner * other);
            }
            Self::Paste { size: [height, width], rows, columns } => {
                let lines = values.chunks_exact_mut(*width).zip(partners.chunks_exact(*width)).enumerate();
                for (_, (row, partner)) in lines.filter(|(line, _)| rows.contains(&(line % height))) {
                    row[columns.clone()].copy_from_slice(&partner[columns.clone()]);
                }
            }
        }
    }
}
