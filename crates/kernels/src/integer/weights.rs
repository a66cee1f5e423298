//! Weights as bytes, in the one order that every instruction set reads.

use super::IntegerConv;
use crate::narrow::rows_to_fill;
use crate::parts::{PANEL, panel_columns};
use crate::tiles::GROUP;
use crate::{Cpu, PackedConv};

/// A panel starts with each output's total of weights, its scale and its bias. An input's zero adds so many times the
/// total to a sum.
pub(super) const HEADER: usize = 3;

impl IntegerConv {
    /// Packs a `weight` of whole numbers from -128 to 127, in PyTorch's layout. Each output's sum is multiplied by its
    /// `scale`, and then gets its `bias`. The result serves inputs of any size and any [`Levels`](super::Levels).
    pub fn pack(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
        packed: &mut PackedConv,
    ) {
        let taps = self.window.size[0] * self.window.size[1];
        let channels = self.input.channels;
        let depth = taps * channels;
        let outputs = self.output.channels;
        assert_eq!(weight.len(), outputs * depth, "the weight does not fit {self:?}");
        assert!(
            [scale, bias].iter().flatten().all(|row| row.len() == outputs),
            "each output needs one number"
        );
        let conv = self.narrow(cpu.isa());
        let height = conv.panel_height();
        let rows = rows_to_fill(&mut packed.values, conv.packed_height());
        cpu.run(outputs.div_ceil(PANEL), 0, |panel, _| {
            // SAFETY: each task has its own panel.
            let rows = unsafe { rows.part(panel * height, height) };
            rows.fill([0.0; PANEL]);
            let [totals, scales, biases, groups @ ..] = rows else { unreachable!("a panel has a header") };
            let groups: &mut [[u8; GROUP]] = bytemuck::cast_slice_mut(groups.as_flattened_mut());
            for (column, output) in panel_columns(panel, outputs).enumerate() {
                let mut total = 0;
                for (channel, window) in weight[output * depth..][..depth].chunks(taps).enumerate() {
                    for (tap, &number) in window.iter().enumerate() {
                        let step = tap * channels + channel;
                        groups[step / GROUP * PANEL + column][step % GROUP] = number as i8 as u8;
                        total += i32::from(number as i8);
                    }
                }
                totals[column] = f32::from_bits(total as u32);
                scales[column] = scale.map_or(1.0, |scale| scale[output]);
                biases[column] = bias.map_or(0.0, |bias| bias[output]);
            }
        });
    }
}
