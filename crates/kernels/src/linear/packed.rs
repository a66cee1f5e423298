//! A linear layer whose weights stay as they are, so that they are packed once.

use super::finish::Finish;
use super::{Linear, band};
use crate::activation::Rows;
use crate::ahead::shifted;
use crate::block::padded;
use crate::panels::Matrix;
use crate::parts::{PANEL, panel_columns};
use crate::product::{Product, Walk, bias_row};
use crate::shared::Shared;
use crate::{Activation, Buffer, Cpu, Ending, Floats};

/// The floats of input in a band, which stay in L2 beside those of the next band.
const BAND_FLOATS: usize = 40_000;
/// The fewest rows in such a band, over which the weights' way from memory is spread, and the most.
const BAND_ROWS: (usize, usize) = (200, 480);

/// A weight and bias in the order that [`Linear::forward_packed`] reads them. Fill it with [`Linear::pack`], again
/// whenever they change.
#[derive(Clone, Debug, Default)]
pub struct PackedLinear {
    /// For each panel of outputs: the bias, then `[inputs, padded panel]`.
    values: Buffer,
}

impl Linear {
    /// Floats from one panel to the next.
    fn panel_len(&self) -> usize {
        self.inputs.strict_mul(padded(self.outputs.min(PANEL))).strict_add(PANEL)
    }

    /// Prepares `weight` and `bias` for [`Linear::forward_packed`]. `scale` multiplies each output.
    pub fn pack(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        bias: Option<&[f32]>,
        scale: Option<&[f32]>,
        packed: &mut PackedLinear,
    ) {
        let fits = [bias, scale].iter().flatten().all(|row| row.len() == self.outputs);
        assert!(
            fits && weight.len() == self.outputs.strict_mul(self.inputs),
            "the weights do not fit {self:?}"
        );
        self.pack_into(cpu, Matrix::Columns(weight, self.inputs), bias, scale, &mut packed.values);
    }

    /// `weight` has a row for each input.
    fn pack_into<'a>(
        &self,
        cpu: &Cpu,
        weight: Matrix,
        bias: Option<&[f32]>,
        scale: Option<&[f32]>,
        to: &'a mut Buffer,
    ) -> &'a [f32] {
        let Self { inputs, outputs, .. } = *self;
        let len = self.panel_len();
        let packed = to.first(outputs.div_ceil(PANEL) * len);
        cpu.for_chunks(
            packed,
            len,
            #[inline(always)]
            |start, values| {
                let columns = panel_columns(start / len, outputs);
                let (first, panel) = values.split_at_mut(PANEL);
                first.copy_from_slice(&bias_row(bias.map(|bias| &bias[columns.clone()])));
                weight.from(0, columns.start).pack(cpu.isa(), [inputs, columns.len()], panel);
                let Some(scale) = scale else { return };
                for row in panel.chunks_exact_mut(padded(columns.len())).chain([first]) {
                    row.iter_mut().zip(&scale[columns.clone()]).for_each(|(value, scale)| *value *= scale);
                }
            },
        );
        packed
    }

    /// The forward pass for so many rows that each panel of `weight`, which has a row for each input, serves several bands.
    pub(super) fn pack_and_multiply(
        &self,
        cpu: &Cpu,
        x: &[f32],
        weight: Matrix,
        bias: Option<&[f32]>,
        finish: &Finish,
        y: &mut [f32],
    ) {
        let mut workspace = cpu.workspace();
        let packed = self.pack_into(cpu, weight, bias, None, &mut workspace);
        self.multiply(cpu, x, packed, finish, false, y);
    }

    /// Replaces the bias that [`Linear::pack`] left in `packed`. No scale multiplies this one.
    pub fn pack_bias(&self, bias: &[f32], packed: &mut PackedLinear) {
        assert_eq!(bias.len(), self.outputs, "the bias does not fit {self:?}");
        for (panel, bias) in bias.chunks(PANEL).enumerate() {
            packed.values[panel * self.panel_len()..][..bias.len()].copy_from_slice(bias);
        }
    }

    /// Overwrites `y` as [`Linear::forward`] does, but adds any `addend` before the ReLU, and ends with
    /// [`gelu`](crate::gelu) if asked. Both happen while the result is in cache.
    pub fn forward_packed(
        &self,
        cpu: &Cpu,
        x: &[f32],
        packed: &PackedLinear,
        addend: Option<&[f32]>,
        gelu: bool,
        y: &mut [f32],
    ) {
        let ending = Ending { addend: addend.map(Floats::F32), ..Ending::default() };
        self.multiply(
            cpu,
            x,
            &packed.values,
            &Finish::new(self.relu, self.activation, ending, y.len()),
            gelu,
            y,
        );
    }

    fn multiply(&self, cpu: &Cpu, x: &[f32], packed: &[f32], finish: &Finish, gelu: bool, y: &mut [f32]) {
        let Self { inputs, outputs, .. } = *self;
        let batch = x.len() / inputs;
        let panels = outputs.div_ceil(PANEL);
        let lens = [inputs, outputs].map(|len| batch.strict_mul(len));
        assert_eq!([x.len(), y.len()], lens, "slices do not fit {self:?}");
        let band = band(cpu, batch, panels, (BAND_FLOATS / inputs).clamp(BAND_ROWS.0, BAND_ROWS.1));
        let y = Shared::new(y);
        cpu.run(batch.div_ceil(band) * panels, 0, |task, _| {
            let top = task / panels * band;
            let columns = panel_columns(task % panels, outputs);
            let count = band.min(batch - top);
            let rows =
                Rows { start: top * outputs + columns.start, count, step: outputs, len: columns.len() };
            // The panels that follow stay in the slice, for the product to prefetch.
            let (bias, panel) =
                packed[task % panels * self.panel_len()..].split_first_chunk().expect("packed weights");
            let product = Matrix::Rows(x, inputs).from(top, 0).times([count, inputs], panel, columns.len());
            let ahead = (task % panels == 0 && x.len() > packed.len())
                .then(|| shifted(x, top * inputs..(top + count) * inputs, inputs));
            let product = Product { bias, addend: finish.addend, relu: finish.relu, ahead, ..product };
            // SAFETY: each task has its own band of rows in its own panel of columns.
            unsafe {
                product.write(cpu.isa(), &y, rows.start, Walk::line(count, outputs));
                finish.apply(cpu.isa(), &y, rows);
                if gelu {
                    Activation::Gelu.apply_to_rows(cpu.isa(), &y, rows);
                }
            }
        });
    }
}
