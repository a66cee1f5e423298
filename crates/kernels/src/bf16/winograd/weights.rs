//! Transformed weights. A panel has its bias, and then for each point a row for each pair of input channels.

use super::transforms::{self, Channels, ZERO};
use super::{ALL_POINTS, POINTS, Winograd};
use crate::Isa;
use crate::block::{BLOCK, load, store};
use crate::parts::PANEL;
use crate::separable::{both_axes, inlined};
use crate::tiles::Row;

impl Winograd {
    /// The rows of one point in a panel.
    pub(super) fn groups(&self) -> usize {
        self.input.channels / 2
    }

    pub(in crate::bf16) fn panel_height(&self) -> usize {
        1 + ALL_POINTS * self.groups()
    }

    /// The rows in all panels.
    pub(in crate::bf16) fn packed_height(&self) -> usize {
        self.output.channels.div_ceil(PANEL).strict_mul(self.panel_height())
    }

    /// Fills a panel's `points` from `taps`, which has a row of `width` outputs for each tap of each input channel.
    pub(in crate::bf16) fn transform_weights(
        &self,
        isa: Isa,
        taps: &[f32],
        width: usize,
        points: &mut [Row],
    ) {
        let groups = self.groups();
        isa.run_with_avx512_bf16(
            #[inline(always)]
            |converter| {
                for (group, pair) in taps.chunks_exact(2 * 9 * width).take(groups).enumerate() {
                    for column in (0..width).step_by(BLOCK) {
                        let even = transform(&pair[column..], width);
                        let odd = transform(&pair[9 * width + column..], width);
                        for point in 0..ALL_POINTS {
                            let pairs = converter.round_pairs(even[point].0, odd[point].0);
                            store(&mut points[point * groups + group], column, BLOCK, bytemuck::cast(pairs));
                        }
                    }
                }
            },
        );
    }
}

/// The points of one input channel for a block of outputs, whose taps lie `step` apart.
#[inline(always)]
fn transform(taps: &[f32], step: usize) -> [Channels; ALL_POINTS] {
    let mut points = [ZERO; ALL_POINTS];
    both_axes(
        ZERO,
        inlined!(transforms::weight),
        #[inline(always)]
        |i, j| Channels(load(taps, (3 * i + j) * step, BLOCK)),
        #[inline(always)]
        |i, j, value| points[i * POINTS + j] = value,
    );
    points
}
