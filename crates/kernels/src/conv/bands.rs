//! How the direct convolution cuts a batch into parts that fit the cache.

use std::ops::Range;

use super::{BAND_FLOATS, Conv};
use crate::Window;
use crate::ahead::{shifted, up_to};
use crate::block::padded;
use crate::parts::PANEL;
use crate::product::Walk;

/// Some rows of one sample's features, or all rows of several samples.
#[derive(Clone)]
pub(super) struct Band {
    pub samples: Range<usize>,
    pub rows: Range<usize>,
}

/// Nearly equal bands that cover a batch.
pub(super) struct Bands {
    batch: usize,
    /// The batch has so many groups of samples, and each sample so many parts. One of them is 1 for each sample.
    groups: usize,
    parts: usize,
    /// A sample has so many units of so many rows, which pooling joins.
    units: usize,
    unit: usize,
}

impl Bands {
    pub(super) fn len(&self) -> usize {
        self.groups * self.parts
    }

    pub(super) fn get(&self, index: usize) -> Band {
        let group = index / self.parts;
        let part = index % self.parts;
        let row = |part| part * self.units / self.parts * self.unit;
        Band {
            samples: group * self.batch / self.groups..(group + 1) * self.batch / self.groups,
            rows: row(part)..row(part + 1),
        }
    }
}

impl Conv {
    /// Bands that fit the cache; a multiple of `multiple` of them, if the batch can be cut so finely.
    pub(super) fn bands(&self, batch: usize, multiple: usize) -> Bands {
        let unit = self.pool_size()[0];
        let features = self.features;
        let per_row =
            self.window.stride[0] * self.padded_row() + features.width * features.channels.min(PANEL);
        let units = features.height / unit;
        let fit = (BAND_FLOATS / per_row.saturating_mul(unit)).max(1);
        let (groups, parts) = match fit >= units && batch >= multiple {
            true => (batch.div_ceil(fit / units).next_multiple_of(multiple).min(batch), 1),
            false => {
                (batch, units.div_ceil(fit).next_multiple_of(multiple.div_ceil(batch.max(1))).min(units))
            }
        };
        Bands { batch, groups, parts, units, unit }
    }

    /// Scratch floats for any of `bands`: for its padded input, and for a panel of its features.
    pub(super) fn band_scratch(&self, bands: &Bands) -> [usize; 2] {
        let samples = bands.batch.div_ceil(bands.groups.max(1));
        let rows = bands.units.div_ceil(bands.parts) * bands.unit;
        let input = if self.window.padding == [0, 0] { 0 } else { padded(samples * self.padded_len(rows)) };
        [input, samples * rows * self.features.width * padded(self.features.channels.min(PANEL))]
    }

    /// Values in the padded input that so many rows of features read.
    fn padded_len(&self, rows: usize) -> usize {
        ((rows - 1) * self.window.stride[0] + self.window.size[0]) * self.padded_row()
    }

    /// From one sample to the next in the input that [`Conv::windows`] gives.
    pub(super) fn sample_step(&self, band: &Band) -> usize {
        if self.window.padding == [0, 0] { self.input.size() } else { self.padded_len(band.rows.len()) }
    }

    /// Where a band's first value lies in the output.
    pub(super) fn first_output(&self, band: &Band) -> usize {
        band.samples.start * self.output().size()
            + band.rows.start / self.pool_size()[0] * self.output().row()
    }

    /// The input to ask for while a band is first multiplied. If that is a padded copy, it is the next band's.
    pub(super) fn input_ahead<'a>(&self, x: &'a [f32], band: &Band) -> &'a [f32] {
        let row = self.window.stride[0] * self.input.row();
        let start = band.samples.start * self.input.size() + band.rows.start * row;
        let len = band.samples.len() * band.rows.len() * row;
        match self.window.padding {
            [0, 0] => shifted(x, start..start + len, row),
            _ => up_to(x, start + len, len),
        }
    }

    /// The padded input that a band reads, and the offset in it of each feature's window.
    pub(super) fn windows<'a>(&self, x: &'a [f32], band: &Band, scratch: &'a mut [f32]) -> (&'a [f32], Walk) {
        let Window { stride, padding, .. } = self.window;
        let [down, across] = self.place_steps();
        let places = Walk::grid((band.rows.len(), down), (self.features.width, across))
            .repeat(band.samples.len(), self.sample_step(band));
        let top = band.rows.start * stride[0];
        let row = self.input.row();
        let x = &x[band.samples.start * self.input.size()..];
        if padding == [0, 0] {
            return (&x[top * row..], places);
        }
        let margin = padding[1] * self.input.channels;
        let len = self.padded_len(band.rows.len());
        for (x, to) in x.chunks(self.input.size()).zip(scratch.chunks_exact_mut(len)).take(band.samples.len())
        {
            for (y, to) in (top..).zip(to.chunks_exact_mut(self.padded_row())) {
                match y.checked_sub(padding[0]).filter(|&y| y < self.input.height) {
                    Some(y) => {
                        to[..margin].fill(0.0);
                        to[margin..][..row].copy_from_slice(&x[y * row..][..row]);
                        to[margin + row..].fill(0.0);
                    }
                    None => to.fill(0.0),
                }
            }
        }
        (scratch, places)
    }
}
