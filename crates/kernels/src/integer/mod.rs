//! Convolutions and linear layers on bytes, with exact sums in 32 bits.

mod finish;
mod levels;
mod weights;

use self::finish::Output;
pub use self::levels::{Levels, Stored, StoredMut};
use crate::narrow::{self, Input, NarrowConv, Placement, Unit, Windows};
use crate::shared::Shared;
use crate::{Activation, Cpu, Image, Isa, PackedConv, Window};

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
        packed: &PackedConv,
        addend: Option<Stored<'_>>,
        y: StoredMut<'_>,
    ) {
        let (len, y) = match y {
            StoredMut::Floats(y) => (y.len(), Output::Floats(Shared::new(y))),
            StoredMut::Bytes(y) => (y.len(), Output::Bytes(Shared::new(y))),
        };
        let batch = self.input.batch(x.len(), self.output, len);
        assert!(addend.is_none_or(|addend| addend.len() == len), "the addend does not fit {self:?}");
        let quantize =
            |isa: Isa, floats: &[f32], bytes: &mut [u8]| self.levels.quantize_into(isa, floats, bytes);
        let x = match x {
            Stored::Floats(x) => Input::Wide(x, &quantize),
            Stored::Bytes(x, levels) => {
                assert_eq!(levels, self.levels, "the input is on other levels");
                Input::Narrow(x)
            }
        };
        let isa = cpu.isa();
        self.narrow(isa).run(cpu, x, batch, narrow::rows(&packed.values), &|piece| {
            // SAFETY: each piece has its own places.
            unsafe { self.finish(isa, piece, addend, &y) };
        });
    }

    fn narrow(&self, isa: Isa) -> NarrowConv {
        let Self { input, output, window, dilation, levels, .. } = *self;
        let grid = [output.height, output.width];
        NarrowConv {
            unit: Unit::for_bytes(isa),
            windows: Windows { input, grid, window, dilation, number_size: 1, zero: levels.zero },
            outputs: output.channels,
            header: weights::HEADER,
            placement: Placement::whole(output),
        }
    }
}
