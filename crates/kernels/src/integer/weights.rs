//! Weights as bytes, in the one order that every instruction set reads.

use super::IntegerConv;
use crate::shared::Shared;
use crate::tiles::{SIDE, TILE, TILE_ROW};
use crate::{Buffer, Cpu};

/// The weights, scales and biases of an [`IntegerConv`]. They serve inputs of any size and any [`Levels`](super::Levels).
#[derive(Clone, Debug, Default)]
pub struct PackedIntegers {
    /// For each [`TILE`] outputs, a row for each four steps of depth, which has those four for each output.
    bytes: Buffer,
    /// One for each panel of [`SIDE`] outputs.
    pub(super) columns: Vec<Columns>,
    /// Rounded up to whole tiles.
    pub(super) depth: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Columns {
    /// Of each output's weights. An input's zero adds so many times itself to a sum.
    pub totals: [i32; SIDE],
    pub scales: [f32; SIDE],
    pub biases: [f32; SIDE],
}

impl PackedIntegers {
    /// The two halves of a panel.
    #[inline(always)]
    pub(super) fn panel(&self, index: usize) -> [&[u8]; 2] {
        let half = TILE * self.depth;
        let bytes: &[u8] = bytemuck::cast_slice(&self.bytes);
        [&bytes[2 * index * half..][..half], &bytes[(2 * index + 1) * half..][..half]]
    }
}

impl IntegerConv {
    /// Packs a `weight` of whole numbers from -128 to 127, in PyTorch's layout. Each output's sum is multiplied by its
    /// `scale`, and then gets its `bias`.
    pub fn pack(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
        packed: &mut PackedIntegers,
    ) {
        let depth = self.depth();
        let outputs = self.output.channels;
        let channels = self.input.channels;
        assert_eq!(weight.len(), outputs * depth, "the weight does not fit {self:?}");
        assert!(
            [scale, bias].iter().flatten().all(|row| row.len() == outputs),
            "each output needs one number"
        );
        packed.depth = depth.next_multiple_of(TILE_ROW);
        packed.columns.clear();
        packed.columns.resize(outputs.div_ceil(SIDE), Columns::default());
        let panel_len = SIDE * packed.depth;
        let bytes = packed.bytes.first(packed.columns.len() * panel_len / size_of::<f32>());
        let bytes = Shared::<u8>::new(bytemuck::cast_slice_mut(bytes));
        let padded_depth = packed.depth;
        cpu.for_chunks(&mut packed.columns, 1, |panel, columns| {
            // SAFETY: each task has its own panel.
            let bytes = unsafe { bytes.part(panel * panel_len, panel_len) };
            bytes.fill(0);
            let columns = &mut columns[0];
            for (column, output) in (panel * SIDE..outputs).take(SIDE).enumerate() {
                let first = column / TILE * TILE * padded_depth + column % TILE * 4;
                for (channel, window) in
                    weight[output * depth..][..depth].chunks(depth / channels).enumerate()
                {
                    for (position, &number) in window.iter().enumerate() {
                        let step = position * channels + channel;
                        bytes[first + step / 4 * TILE_ROW + step % 4] = number as i8 as u8;
                        columns.totals[column] += i32::from(number as i8);
                    }
                }
                columns.scales[column] = scale.map_or(1.0, |scale| scale[output]);
                columns.biases[column] = bias.map_or(0.0, |bias| bias[output]);
            }
        });
    }
}
