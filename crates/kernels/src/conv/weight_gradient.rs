use std::ops::Range;

use super::pack::TURNED;
use super::sparse::WeightSums;
use super::{Conv, ConvGradient};
use crate::block::padded;
use crate::elementwise::add_into;
use crate::parts::{PANEL, panel_columns};
use crate::product::{Addend, Product, Walk};
use crate::shared::Shared;
use crate::transpose::transpose_into;
use crate::{Cpu, Floats, Linear};

/// Tasks to aim for. The work is split by the shapes alone, never by the number of threads, because the split decides
/// the order of summation.
const TASKS: usize = 16;
/// The fewest features in a group of samples, which pay for storing its sums and adding them to the others.
const GROUP_PIXELS: usize = 1024;

/// One task's part of a weight's gradient.
pub(super) struct Part {
    /// The number of its group, and of all groups.
    group: [usize; 2],
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
}

impl Part {
    /// Its group's share of `count` things.
    pub(super) fn share(&self, count: usize) -> Range<usize> {
        let [group, groups] = self.group;
        group * count / groups..(group + 1) * count / groups
    }
}

impl Conv {
    /// Adds to the gradients of the weight and the bias.
    pub fn add_weight_gradient(
        &self,
        cpu: &Cpu,
        x: &[f32],
        gradient: &ConvGradient,
        dw: &mut [f32],
        db: Option<&mut [f32]>,
    ) {
        self.check_weight(dw, db.as_deref());
        let batch = gradient.batch(self, x.len());
        if let Some(db) = db {
            crate::columns::add_sums(cpu, Floats::F32(gradient.dy), db);
        }
        if self.is_pointwise() {
            let layer = Linear::new(self.input.channels, self.features.channels);
            return layer.add_weight_gradient(cpu, x, gradient.dy, dw, None);
        }
        if self.is_winograd() && self.pool.is_none() {
            return self.winograd_weight_gradient(cpu, x, gradient.dy, dw);
        }
        let bands = self.bands(
            batch,
            TASKS.min(batch * self.features.height * self.features.width / GROUP_PIXELS).max(1),
        );
        let taps = self.taps();
        let inputs = self.input.channels;
        let [input_len, features_len] = self.band_scratch(&bands);
        let depth = self.depth();
        let groups =
            bands.len().min((batch * self.features.height * self.features.width).div_ceil(GROUP_PIXELS));
        let scratch_len = input_len + if self.is_sparse() { depth * PANEL } else { features_len };
        self.add_parts(cpu, [inputs, groups, scratch_len], dw, |part, scratch, sums| {
            let (input, scratch) = scratch.split_at_mut(input_len);
            let width = padded(part.outputs.len());
            if self.is_sparse() {
                scratch.fill(0.0);
            }
            for (done, band) in part.share(bands.len()).map(|index| bands.get(index)).enumerate() {
                let (x, places) = self.windows(x, &band, input);
                let channels = part.outputs.clone();
                if self.is_sparse() {
                    let x = (x, self.sample_step(&band));
                    cpu.isa().run_with_simd(WeightSums {
                        conv: self,
                        gradient,
                        band,
                        channels,
                        x,
                        dw: scratch,
                    });
                    continue;
                }
                let mut dy = &gradient.dy[self.first_output(&band)..];
                if self.pool.is_some() || self.features.channels != width {
                    self.expand(
                        cpu.isa(),
                        gradient,
                        &band,
                        channels,
                        scratch,
                        [self.features.width * width, width],
                    );
                    dy = scratch;
                }
                let product = Product::new(x, [self.patch(), places], dy, width);
                let addend = Addend::output_if(done > 0);
                let rows = Walk::grid((taps, width), (inputs, taps * width));
                // SAFETY: `sums` is borrowed exclusively.
                unsafe { Product { addend, ..product }.write(cpu.isa(), &Shared::new(sums), 0, rows) };
            }
            if self.is_sparse() {
                let places =
                    (0..taps).flat_map(|tap| (0..inputs).map(move |input| (input * taps + tap) * width));
                transpose_into(cpu.isa(), scratch, depth, [part.outputs.len(), depth], sums, places);
            }
        });
    }

    /// Cuts the gradient into panels of output channels and spans of `span` input channels, and the batch into at most
    /// `groups` groups. For each, `sum(part, scratch, sums)` overwrites `sums`: `[inputs, taps, padded outputs]`.
    pub(super) fn add_parts(
        &self,
        cpu: &Cpu,
        [span, groups, scratch_len]: [usize; 3],
        dw: &mut [f32],
        sum: impl Fn(Part, &mut [f32], &mut [f32]) + Sync,
    ) {
        let taps = self.taps();
        let inputs = self.input.channels;
        let outputs = self.features.channels;
        let spans = inputs.div_ceil(span);
        let len = span * taps * padded(outputs.min(PANEL));
        let pairs = spans * outputs.div_ceil(PANEL);
        let groups = groups.min(TASKS.div_ceil(pairs));
        let part = |pair: usize, group| {
            let first = pair % spans * span;
            Part {
                group: [group, groups],
                inputs: first..inputs.min(first + span),
                outputs: panel_columns(pair / spans, outputs),
            }
        };
        let weights = |part: &Part| part.inputs.start * taps..part.inputs.end * taps;
        let dw = Shared::new(dw);
        if groups <= 1 {
            return cpu.run(pairs * groups, len + scratch_len.max(TURNED * PANEL), |pair, scratch| {
                let (sums, scratch) = scratch.split_at_mut(len);
                let whole = part(pair, 0);
                sum(part(pair, 0), scratch, sums);
                // SAFETY: each task has its own channels.
                unsafe {
                    self.add_transposed(cpu.isa(), sums, [weights(&whole), whole.outputs], scratch, &dw)
                };
            });
        }
        let mut workspace = cpu.workspace();
        let all = workspace.first(groups * pairs * len);
        let shared = Shared::new(all);
        cpu.run(groups * pairs, scratch_len, |task, scratch| {
            // SAFETY: each task has its own sums.
            let sums = unsafe { shared.part(task * len, len) };
            sum(part(task % pairs, task / pairs), scratch, sums)
        });
        let pieces = (span * taps).div_ceil(TURNED);
        cpu.run(pairs * pieces, 2 * TURNED * PANEL, |task, scratch| {
            let whole = part(task / pieces, 0);
            let first = task % pieces * TURNED;
            let weights = weights(&whole);
            let width = padded(whole.outputs.len());
            let weights =
                weights.end.min(weights.start + first)..weights.end.min(weights.start + first + TURNED);
            let (total, scratch) = scratch.split_at_mut(weights.len() * width);
            total.fill(0.0);
            cpu.isa().run(
                #[inline(always)]
                || {
                    for sums in all.chunks(len).skip(task / pieces).step_by(pairs) {
                        add_into(&sums[first * width..], total);
                    }
                },
            );
            // SAFETY: each task has its own weights of its own channels.
            unsafe { self.add_transposed(cpu.isa(), total, [weights, whole.outputs], scratch, &dw) };
        });
    }
}
