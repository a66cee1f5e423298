//! From PyTorch's layout of weights to panels of output channels, and back.

use std::ops::Range;

use super::Conv;
use crate::block::{BLOCK, padded};
use crate::parts::{PANEL, panel_columns};
use crate::product::bias_row;
use crate::shared::Shared;
use crate::transpose::transpose_into;
use crate::{Buffer, Cpu, Isa};

/// Weights of each output channel that [`Conv::add_transposed`] turns at once, so that they stay in L1.
pub(super) const TURNED: usize = 96;

/// A convolution's weight and bias in the order that [`Conv::forward`] reads them. Fill it with [`Conv::pack`],
/// again whenever they change.
#[derive(Clone, Debug, Default)]
pub struct PackedConv {
    /// For each panel of output channels: the bias, then a padded row for each tap of each input channel.
    pub(crate) values: Buffer,
}

impl Conv {
    /// Floats from one panel to the next.
    pub(super) fn panel_len(&self) -> usize {
        PANEL + self.depth() * padded(self.features.channels.min(PANEL))
    }

    /// Rows from one tap to the next in a panel, and from one input channel to the next, if there are so many of those.
    /// Each way has them in the order that it reads them.
    fn row_steps(&self, winograd: bool, inputs: usize) -> [usize; 2] {
        if winograd { [1, self.taps()] } else { [inputs, 1] }
    }

    /// Prepares `weight` and `bias` for [`Conv::forward`]. `scale` multiplies the weights of each output channel,
    /// which is how a batch normalization is folded in.
    pub fn pack(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
        packed: &mut PackedConv,
    ) {
        self.check_weight(weight, bias);
        self.check_weight(weight, scale);
        let len = self.panel_len();
        let values = packed.values.first(self.features.channels.div_ceil(PANEL) * len);
        cpu.for_chunks(values, len, |start, values| {
            let channels = panel_columns(start / len, self.features.channels);
            let (first, rest) = values.split_at_mut(PANEL);
            first.copy_from_slice(&bias_row(bias.map(|bias| &bias[channels.clone()])));
            self.pack_panel(cpu.isa(), weight, scale, channels, self.is_winograd(), rest);
        });
    }

    /// Writes a padded row of these output `channels` for each tap of each input channel.
    pub(crate) fn pack_panel(
        &self,
        isa: Isa,
        weight: &[f32],
        scale: Option<&[f32]>,
        channels: Range<usize>,
        winograd: bool,
        to: &mut [f32],
    ) {
        let taps = self.taps();
        let depth = self.depth();
        let width = padded(channels.len());
        let [tap_step, input_step] = self.row_steps(winograd, self.input.channels);
        let places = (0..self.input.channels)
            .flat_map(|input| (0..taps).map(move |tap| (tap * tap_step + input * input_step) * width));
        transpose_into(isa, &weight[channels.start * depth..], depth, [channels.len(), depth], to, places);
        let Some(scale) = scale else { return };
        for row in to.chunks_exact_mut(width).take(depth) {
            row.iter_mut().zip(&scale[channels.clone()]).for_each(|(weight, scale)| *weight *= scale);
        }
    }

    /// Packs the weights for the input's gradient: for each panel of *input* channels, a bias of zeros and then a
    /// row for each tap of each output channel, with the taps in the order that `order` lists them.
    pub(crate) fn pack_flipped<'a>(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        order: impl Iterator<Item = usize> + Clone + Sync,
        winograd: bool,
        to: &'a mut Buffer,
    ) -> (&'a [f32], usize) {
        let taps = self.taps();
        let inputs = self.input.channels;
        let outputs = self.features.channels;
        let len = PANEL + taps * outputs * padded(inputs.min(PANEL));
        let packed = to.first(inputs.div_ceil(PANEL) * len);
        let groups = outputs.div_ceil(BLOCK);
        packed.chunks_mut(len).for_each(|panel| panel[..PANEL].fill(0.0));
        let shared = Shared::new(packed);
        let [tap_step, output_step] = self.row_steps(winograd, outputs);
        cpu.run(groups, taps * PANEL, |group, turned| {
            for output in group * BLOCK..outputs.min((group + 1) * BLOCK) {
                for panel in 0..inputs.div_ceil(PANEL) {
                    let channels = panel_columns(panel, inputs);
                    let mut from = &weight[(output * inputs + channels.start) * taps..];
                    let width = padded(channels.len());
                    if taps > 1 {
                        transpose_into(
                            cpu.isa(),
                            from,
                            taps,
                            [channels.len(), taps],
                            turned,
                            (0..).step_by(PANEL),
                        );
                        from = turned;
                    }
                    for (row, tap) in order.clone().enumerate() {
                        // SAFETY: each task has its own output channels.
                        let to = unsafe {
                            shared.part(
                                panel * len + PANEL + (row * tap_step + output * output_step) * width,
                                channels.len(),
                            )
                        };
                        to.copy_from_slice(&from[tap * PANEL..][..channels.len()]);
                    }
                }
            }
        });
        (packed, len)
    }

    /// Adds `part`, which is `[weights, padded outputs]`, to those weights of each of those output channels. It needs
    /// [`TURNED`] panels of scratch.
    ///
    /// # Safety
    /// Nothing else may touch that part of `dw` meanwhile.
    pub(super) unsafe fn add_transposed(
        &self,
        isa: Isa,
        part: &[f32],
        [weights, outputs]: [Range<usize>; 2],
        scratch: &mut [f32],
        dw: &Shared,
    ) {
        let width = padded(outputs.len());
        for first in weights.clone().step_by(TURNED) {
            let part = &part[(first - weights.start) * width..];
            let count = TURNED.min(weights.end - first);
            transpose_into(isa, part, width, [count, outputs.len()], scratch, (0..).step_by(TURNED));
            isa.run(
                #[inline(always)]
                || {
                    for (output, from) in outputs.clone().zip(scratch.chunks(TURNED)) {
                        // SAFETY: the caller's promise.
                        let to = unsafe { dw.part(output * self.depth() + first, count) };
                        crate::elementwise::add_into(from, to);
                    }
                },
            );
        }
    }
}
