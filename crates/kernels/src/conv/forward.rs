use super::Conv;
use crate::block::padded;
use crate::max_pool::Pooled;
use crate::product::{PANEL, Product, Start, Walk, panel_columns, start_row};
use crate::shared::Shared;
use crate::transpose::transpose_into;
use crate::window::Pooling;
use crate::{Buffer, Cpu, Image, MaxPool, Window};

/// A convolution's weight and bias in the order that [`Conv::forward`] reads them. Fill it with [`Conv::pack`],
/// again whenever they change.
#[derive(Clone, Debug, Default)]
pub struct PackedConv {
    /// For each panel of output channels: the bias, then `[height, width, in_channels, padded panel]`.
    values: Buffer,
}

impl Conv {
    /// Floats from one panel to the next.
    pub(super) fn panel_len(&self) -> usize {
        PANEL + self.depth() * padded(self.features.channels.min(PANEL))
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
        let (taps, depth, len) = (self.taps(), self.depth(), self.panel_len());
        let values = packed.values.first(self.features.channels.div_ceil(PANEL) * len);
        cpu.for_chunks(values, len, |start, values| {
            let channels = panel_columns(start / len, self.features.channels);
            let (first, rest) = values.split_at_mut(PANEL);
            first.copy_from_slice(&start_row(bias.map(|bias| &bias[channels.clone()])));
            let place = |k| (k % taps * self.input.channels + k / taps) * padded(channels.len());
            transpose_into(
                cpu.isa(),
                &weight[channels.start * depth..],
                depth,
                [channels.len(), depth],
                rest,
                place,
            );
            if let Some(scale) = scale {
                for row in rest.chunks_exact_mut(padded(channels.len())).take(depth) {
                    row.iter_mut().zip(&scale[channels.clone()]).for_each(|(weight, scale)| *weight *= scale);
                }
            }
        });
    }

    /// Overwrites `y`. If the output is pooled, `winners` is as long as `y` and receives each maximum's position
    /// in its window; otherwise it is not used.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], packed: &PackedConv, y: &mut [f32], winners: &mut [u16]) {
        let (output, features) = (self.output(), self.features);
        let batch = self.input.batch(x.len(), output, y.len());
        assert!(self.pool.is_none() || winners.len() == y.len(), "each output needs a winner");
        let panels = features.channels.div_ceil(PANEL);
        let band = self.band_rows(cpu.threads().div_ceil((batch * panels).max(1)));
        let (bands, [input_len, features_len]) = (features.height.div_ceil(band), self.band_scratch(band));
        let (y, winners) = (Shared::new(y), Shared::new(winners));

        // Panels come first, so that a thread reuses one panel of weights for as long as it can.
        cpu.run(panels * batch * bands, input_len + features_len, |task, scratch| {
            let (panel, sample, top) = (task / (batch * bands), task / bands % batch, task % bands * band);
            let (rows, channels) =
                (top..features.height.min(top + band), panel_columns(panel, features.channels));
            let (input, unpooled) = scratch.split_at_mut(input_len);
            let (bias, b) =
                packed.values[panel * self.panel_len()..].split_first_chunk().expect("packed weights");
            let product = Product {
                a: self.padded_input(&x[sample * self.input.size()..], &rows, input),
                rows: self.places(rows.len()),
                depth: self.patch(),
                b,
                columns: channels.len(),
                start: Start::Row(bias),
                relu: self.relu,
            };
            let start = sample * output.size() + top / self.pool_size()[0] * output.row() + channels.start;
            let Some(size) = self.pool else {
                let pixels = Walk::line(rows.len() * output.width, output.channels);
                // SAFETY: each task has its own channels of its own rows of one sample.
                return unsafe { product.write(cpu.isa(), &y, start, pixels) };
            };
            product.write_padded(cpu.isa(), unpooled);
            let input = Image { height: rows.len(), width: features.width, channels: padded(channels.len()) };
            let pool = MaxPool(Pooling { input, output, window: Window::new(size, size, [0, 0]) });
            cpu.isa().run(
                #[inline(always)]
                || {
                    for row in 0..rows.len() / size[0] {
                        let start = start + row * output.row();
                        let to = Pooled { y: &y, winners: &winners, start, channels: channels.len() };
                        // SAFETY: as above.
                        unsafe { pool.pool_row(unpooled, row, &to) };
                    }
                },
            );
        });
    }
}
