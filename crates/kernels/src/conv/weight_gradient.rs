use super::gradient::Region;
use super::sparse::WeightSums;
use super::{Conv, ConvGradient};
use crate::Cpu;
use crate::block::padded;
use crate::product::{PANEL, Product, Start, panel_columns};
use crate::shared::Shared;
use crate::transpose::transpose_into;

/// Tasks to aim for. The samples are split by the shapes alone, never by the number of threads, because the split
/// decides the order of summation.
const TASKS: usize = 32;
/// The most floats that extra partial sums may take.
const PARTIAL_FLOATS: usize = 1 << 21;
/// Input channels in a task of the final sum.
const SUMMED_CHANNELS: usize = 8;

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
        let (batch, panels) = (gradient.batch(self, x.len()), self.features.channels.div_ceil(PANEL));
        let groups = TASKS.div_ceil(panels).min((PARTIAL_FLOATS / dw.len()).max(1)).min(batch);
        if groups == 0 {
            return;
        }
        let mut workspace = cpu.workspace();
        let partials = workspace.first(panels * groups * self.panel_len());
        self.sum_groups(cpu, x, gradient, groups, partials);
        self.add_partials(cpu, partials, groups, dw);
        if let Some(db) = db {
            for (index, partial) in partials.chunks(self.panel_len()).enumerate() {
                let db = &mut db[panel_columns(index / groups, self.features.channels)];
                db.iter_mut().zip(partial).for_each(|(total, part)| *total += part);
            }
        }
    }

    /// For each panel and each group of samples, the gradient in the layout of packed weights.
    fn sum_groups(&self, cpu: &Cpu, x: &[f32], gradient: &ConvGradient, groups: usize, partials: &mut [f32]) {
        let (batch, features, band) = (x.len() / self.input.size(), self.features, self.band_rows(1));
        let ([input_len, features_len], len) = (self.band_scratch(band), self.panel_len());
        let (tasks, partials, depth) = (partials.len() / len, Shared::new(partials), self.depth());
        cpu.run(tasks, input_len + if self.is_sparse() { len } else { features_len }, |task, scratch| {
            let (channels, group) = (panel_columns(task / groups, features.channels), task % groups);
            let width = padded(channels.len());
            let (input, scratch) = scratch.split_at_mut(input_len);
            // SAFETY: each task has its own partial sum.
            let (db, dw) = unsafe { partials.part(task * len, len) }.split_at_mut(PANEL);
            db.fill(0.0);
            if self.is_sparse() {
                scratch.fill(0.0);
            }
            let mut start = Start::ZERO;
            for sample in group * batch / groups..(group + 1) * batch / groups {
                for top in (0..features.height).step_by(band) {
                    let rows = top..features.height.min(top + band);
                    let (x, places) = (
                        self.padded_input(&x[sample * self.input.size()..], &rows, input),
                        self.places(rows.len()),
                    );
                    let region = Region { sample, rows, channels: channels.clone() };
                    if self.is_sparse() {
                        cpu.isa().run_with_simd(WeightSums {
                            conv: self,
                            gradient,
                            region,
                            x,
                            dw: scratch,
                            db,
                        });
                        continue;
                    }
                    let sums =
                        self.expand(cpu.isa(), gradient, region, scratch, [features.width * width, width]);
                    db.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
                    let (rows, columns) = (self.patch(), channels.len());
                    Product { a: x, rows, depth: places, b: scratch, columns, start, relu: false }
                        .write_padded(cpu.isa(), dw);
                    start = Start::Output;
                }
            }
            if self.is_sparse() {
                transpose_into(cpu.isa(), scratch, depth, [channels.len(), depth], dw, |k| k * width);
            }
        });
    }

    /// Sums the groups in order, and adds the result to `dw` in PyTorch's layout.
    fn add_partials(&self, cpu: &Cpu, partials: &[f32], groups: usize, dw: &mut [f32]) {
        let (taps, inputs, len) = (self.taps(), self.input.channels, self.panel_len());
        let (parts, dw) = (inputs.div_ceil(SUMMED_CHANNELS), Shared::new(dw));
        cpu.run(partials.len() / (groups * len) * parts, taps * SUMMED_CHANNELS * PANEL, |task, sums| {
            let (panel, first) = (task / parts, task % parts * SUMMED_CHANNELS);
            let (channels, count) =
                (panel_columns(panel, self.features.channels), SUMMED_CHANNELS.min(inputs - first));
            let width = padded(channels.len());
            sums.fill(0.0);
            cpu.isa().run(
                #[inline(always)]
                || {
                    for partial in partials.chunks(len).skip(panel * groups).take(groups) {
                        for (tap, sums) in sums.chunks_mut(count * width).take(taps).enumerate() {
                            for (sum, part) in
                                sums.iter_mut().zip(&partial[PANEL + (tap * inputs + first) * width..])
                            {
                                *sum += part;
                            }
                        }
                    }
                },
            );
            for (column, channel) in channels.enumerate() {
                // SAFETY: each task has its own input channels of its own output channels.
                let dw = unsafe { dw.part((channel * inputs + first) * taps, count * taps) };
                for (input, dw) in dw.chunks_mut(taps).enumerate() {
                    for (tap, dw) in dw.iter_mut().enumerate() {
                        *dw += sums[(tap * count + input) * width + column];
                    }
                }
            }
        });
    }
}
