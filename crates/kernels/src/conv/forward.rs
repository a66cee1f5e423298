use std::ops::Range;

use super::destination::Destination;
use super::shallow::Shallow;
use super::{Conv, PackedConv};
use crate::activation::Rows;
use crate::block::padded;
use crate::max_pool::Pooled;
use crate::parts::{PANEL, panel_columns};
use crate::product::{Addend, Product, Walk};
use crate::shared::Shared;
use crate::window::Pooling;
use crate::{Cpu, Image, Isa, MaxPool, Window};

/// The fewest rows that are worth a thread's own pass over all weights.
const MIN_ROWS: usize = 12;

impl Conv {
    /// Overwrites `y`. If the output is pooled, `argmax` is as long as `y` and receives each maximum's position
    /// in its window; otherwise it is not used.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], packed: &PackedConv, y: &mut [f32], argmax: &mut [u16]) {
        assert!(self.pool.is_none() || argmax.len() == y.len(), "each output needs a winner");
        self.input.batch(x.len(), self.output(), y.len());
        let to = Destination { y: Shared::new(y), argmax: Shared::new(argmax), addend: Addend::None };
        self.convolve(cpu, x, &packed.values, &to);
        self.activate_late(cpu, y);
    }

    /// Overwrites `y` with the convolution plus `addend`, before any ReLU. The output must not be pooled.
    pub fn forward_adding(&self, cpu: &Cpu, x: &[f32], packed: &PackedConv, addend: &[f32], y: &mut [f32]) {
        assert!(self.pool.is_none() && addend.len() == y.len(), "the addend does not fit {self:?}");
        self.input.batch(x.len(), self.output(), y.len());
        let to =
            Destination { y: Shared::new(y), argmax: Shared::new(&mut []), addend: Addend::Other(addend) };
        self.convolve(cpu, x, &packed.values, &to);
        self.activate_late(cpu, y);
    }

    /// Only the direct way with no pooling applies an activation in its own tasks.
    fn activate_late(&self, cpu: &Cpu, y: &mut [f32]) {
        if self.is_winograd() || self.pool.is_some() {
            self.activation.apply_all(cpu, y);
        }
    }

    /// The same on images that are one pixel wide, if it treats each pixel by itself. Bands can then end at any pixel.
    fn as_column(&self) -> Option<Self> {
        let column = |image: Image| Image { height: image.height * image.width, width: 1, ..image };
        (self.is_pointwise() && self.input.width > 1).then(|| Self {
            input: column(self.input),
            features: column(self.features),
            ..*self
        })
    }

    pub(super) fn convolve(&self, cpu: &Cpu, x: &[f32], packed: &[f32], to: &Destination) {
        if self.is_winograd() {
            return self.winograd(cpu, x, packed, to);
        }
        if let Some(column) = self.as_column() {
            return column.convolve(cpu, x, packed, to);
        }
        let output = self.output();
        let features = self.features;
        let batch = x.len() / self.input.size();
        let panels = features.channels.div_ceil(PANEL);
        // A few panels of unequal width cannot be shared evenly, but their rows can.
        let is_uneven = !features.channels.is_multiple_of(PANEL)
            && panels < 4 * cpu.threads()
            && batch * features.height >= MIN_ROWS * cpu.threads();
        let bands = self.bands(batch, if is_uneven { cpu.threads() } else { cpu.share_among(panels) });
        let [input_len, features_len] = self.band_scratch(&bands);
        // A thread keeps whichever is larger, weights or input, in its cache for as long as it can.
        let by_panel = x.len() < packed.len() && !is_uneven || self.panel_len() > super::BAND_FLOATS;
        let is_streamed = !by_panel && x.len() > 8 * super::BAND_FLOATS;
        cpu.run(panels * bands.len(), input_len + features_len, |task, scratch| {
            let (panel, band) = if by_panel {
                (task / bands.len(), task % bands.len())
            } else {
                (task % panels, task / panels)
            };
            let band = bands.get(band);
            let channels = panel_columns(panel, features.channels);
            let (input, unpooled) = scratch.split_at_mut(input_len);
            let (bias, b) =
                packed[panel * self.panel_len()..].split_first_chunk::<PANEL>().expect("packed weights");
            let (a, places) = self.windows(x, &band, input);
            if self.is_shallow() {
                return cpu.isa().run_with_simd(Shallow {
                    conv: self,
                    x: a,
                    band,
                    channels,
                    bias,
                    weights: b,
                    to,
                });
            }
            let ahead = (panel == 0 && is_streamed).then(|| self.input_ahead(x, &band));
            let product = Product {
                bias,
                ahead,
                relu: self.relu,
                ..Product::new(a, [places, self.patch()], b, channels.len())
            };
            let start = self.first_output(&band) + channels.start;
            // SAFETY: each task has its own channels of its own band.
            unsafe {
                if self.pool.is_none() {
                    let rows =
                        Rows { start, count: places.len(), step: output.channels, len: channels.len() };
                    let pixels = Walk::line(rows.count, rows.step);
                    Product { addend: to.addend, ..product }.write(cpu.isa(), &to.y, start, pixels);
                    return self.activation.apply_to_rows(cpu.isa(), &to.y, rows);
                }
                product.write_padded(cpu.isa(), unpooled);
                self.pool_band(
                    cpu.isa(),
                    unpooled,
                    places.len() / features.width,
                    start..start + channels.len(),
                    to,
                );
            }
        });
    }

    /// Pools `rows` rows of a panel of features into the output, whose first pixel is at `first`.
    ///
    /// # Safety
    /// Nothing else may touch those outputs meanwhile.
    unsafe fn pool_band(
        &self,
        isa: Isa,
        features: &[f32],
        rows: usize,
        first: Range<usize>,
        to: &Destination,
    ) {
        let size = self.pool_size();
        let output = self.output();
        let input = Image { height: rows, width: self.features.width, channels: padded(first.len()) };
        let pool = MaxPool(Pooling { input, output, window: Window::new(size, size, [0, 0]) });
        isa.run(
            #[inline(always)]
            || {
                for row in 0..rows / size[0] {
                    let start = first.start + row * output.row();
                    let to = Pooled { y: &to.y, argmax: &to.argmax, start, channels: first.len() };
                    // SAFETY: the caller's promise.
                    unsafe { pool.pool_row(features, row, &to) };
                }
            },
        );
    }
}
