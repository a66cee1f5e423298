//! Convolutions and linear layers on bytes, with exact sums in 32 bits.
//!
//! A task gathers the windows of some pixels as rows, which stay in L2 while panels of weights pass over them. Each block
//! of sums is scaled, added to, activated and rounded while it is in L1.

mod finish;
mod gather;
mod levels;
mod unit;
#[cfg(target_arch = "x86_64")]
mod vectors;
mod weights;

use self::finish::{Output, Place};
pub use self::levels::{Levels, Stored, StoredMut};
use self::unit::Block;
pub(crate) use self::unit::Unit;
pub use self::weights::PackedIntegers;
use crate::shared::Shared;
use crate::tiles::{SIDE, Sums, TILE_ROW};
use crate::{Activation, Cpu, Image, Window};

/// The most pixels in a task: whole strips for every unit.
const PIXELS: usize = 96;
/// The most bytes of windows in a task, unless one strip has more.
const GATHERED: usize = 320 << 10;

/// A convolution with one group, whose input is rounded to 256 [`Levels`] and whose weights are bytes.
///
/// A linear layer is one with a window of one pixel. The result does not depend on the instructions that multiply.
#[derive(Clone, Copy, Debug)]
pub struct IntegerConv {
    input: Image,
    output: Image,
    window: Window,
    dilation: [usize; 2],
    levels: Levels,
    product: Option<Levels>,
    activation: Activation,
    result: Option<Levels>,
}

impl IntegerConv {
    /// The most values in a window, so that a sum fits 32 bits.
    pub const MAX_DEPTH: usize = 1 << 16;

    /// From `input` images on these `levels` to `output` images. The window's padding is that at the top and the left, and
    /// the rest follows from the output's size. `None` if a size is zero or too large.
    pub fn new(
        input: Image,
        output: Image,
        window: Window,
        dilation: [usize; 2],
        levels: Levels,
    ) -> Option<Self> {
        let fits = |sizes: [usize; 3], limit: usize| {
            let product = sizes.into_iter().try_fold(1_usize, usize::checked_mul);
            product.is_some_and(|product| (1..=limit).contains(&product))
        };
        let limit = u32::MAX as usize;
        let is_valid =
            [input, output].iter().all(|image| fits([image.height, image.width, image.channels], limit))
                && fits([window.size[0], window.size[1], input.channels], Self::MAX_DEPTH)
                && dilation.iter().chain(&window.padding).all(|&len| len <= limit);
        let activation = Activation::Identity;
        is_valid.then_some(Self {
            input,
            output,
            window,
            dilation,
            levels,
            product: None,
            activation,
            result: None,
        })
    }

    /// Ends with this activation, after any addend.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Rounds the `product` with its bias, before any addend, and the `result` after the activation.
    #[must_use]
    pub fn rounding(self, product: Option<Levels>, result: Option<Levels>) -> Self {
        Self { product, result, ..self }
    }

    /// Overwrites `y`, which may be bytes if the result is rounded. An `x` in bytes must be on the input's levels.
    pub fn forward(
        &self,
        cpu: &Cpu,
        x: Stored<'_>,
        packed: &PackedIntegers,
        addend: Option<Stored<'_>>,
        y: StoredMut<'_>,
    ) {
        let (len, y) = match y {
            StoredMut::Floats(y) => (y.len(), Output::Floats(Shared::new(y))),
            StoredMut::Bytes(y) => (y.len(), Output::Bytes(Shared::new(y))),
        };
        let pixels = self.input.batch(x.len(), self.output, len) * self.output.height * self.output.width;
        assert!(addend.is_none_or(|addend| addend.len() == len), "the addend does not fit {self:?}");
        let panels = self.output.channels.div_ceil(SIDE);
        let is_packed =
            packed.columns.len() == panels && packed.depth == self.depth().next_multiple_of(TILE_ROW);
        assert!(is_packed, "the weights were not packed for {self:?}");
        match x {
            Stored::Bytes(x, levels) => {
                assert_eq!(levels, self.levels, "the input is on other levels");
                self.multiply(cpu, x, pixels, packed, addend, &y);
            }
            Stored::Floats(x) => {
                let mut workspace = cpu.workspace();
                let bytes: &mut [u8] =
                    bytemuck::cast_slice_mut(workspace.first(x.len().div_ceil(size_of::<f32>())));
                self.levels.quantize(cpu, x, StoredMut::Bytes(&mut bytes[..x.len()]));
                self.multiply(cpu, bytes, pixels, packed, addend, &y);
            }
        }
    }

    fn depth(&self) -> usize {
        self.window.size[0] * self.window.size[1] * self.input.channels
    }

    fn multiply(
        &self,
        cpu: &Cpu,
        x: &[u8],
        pixels: usize,
        packed: &PackedIntegers,
        addend: Option<Stored<'_>>,
        y: &Output<'_>,
    ) {
        let isa = cpu.isa();
        let unit = Unit::of(isa);
        // An odd number of cache lines keeps the rows in different sets of the cache.
        let a_step = packed.depth | TILE_ROW;
        let row_bytes = a_step * if unit.is_wide() { 2 } else { 1 };
        let strips = pixels.div_ceil(unit.strip());
        let bands = strips.div_ceil(((GATHERED / row_bytes).min(PIXELS) / unit.strip()).max(1));
        let panels = packed.columns.len();
        let shares = cpu.share_among(bands.max(1)).min(panels);
        let most_rows = strips.div_ceil(bands.max(1)) * unit.strip();
        let scratch = most_rows * (SIDE + row_bytes / size_of::<f32>());
        cpu.run(bands * shares, scratch, |task, scratch| {
            let (band, share) = (task / shares, task % shares);
            let first = band * strips / bands * unit.strip();
            let end = (band + 1) * strips / bands * unit.strip();
            let count = end.min(pixels) - first;
            let (sums, a) = scratch.split_at_mut(most_rows * SIDE);
            let sums: &mut [Sums] = bytemuck::cast_slice_mut(sums);
            isa.run(
                #[inline(always)]
                || match unit.is_wide() {
                    true => self.gather::<i16>(x, first..first + count, bytemuck::cast_slice_mut(a), a_step),
                    false => self.gather::<u8>(x, first..first + count, bytemuck::cast_slice_mut(a), a_step),
                },
            );
            let ready = unit.set_up();
            for panel in share * panels / shares..(share + 1) * panels / shares {
                let columns = SIDE.min(self.output.channels - panel * SIDE);
                let b = packed.panel(panel);
                let block = Block { a: bytemuck::cast_slice(a), a_step, b, depth: self.depth(), columns };
                unit.multiply(&ready, block, &mut sums[..end - first]);
                let place = Place { start: first * self.output.channels + panel * SIDE, columns };
                // SAFETY: each task has its own panels in its own band.
                unsafe { self.finish(isa, &mut sums[..count], &packed.columns[panel], addend, y, place) };
            }
        });
    }
}
