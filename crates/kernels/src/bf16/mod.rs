//! Kernels whose factors are bf16 in memory too. Sums are `f32`.

mod attention;
mod finish;
mod input_gradient;
mod matrices;
mod part;
mod weight_gradient;
mod winograd;

pub use self::attention::Bf16Attention;
use self::finish::Finish;
use self::matrices::{View, pair_rows};
use self::winograd::Winograd;
use crate::block::padded;
use crate::narrow::{self, Input, NarrowConv, Placement, Unit, Windows};
use crate::parts::{PANEL, panel_columns};
use crate::product::{MIN_BF16_DEPTH, bias_row};
use crate::{Activation, Conv, Cpu, Ending, Floats, FloatsMut, Image, Isa, PackedConv, Window};

/// A [`Conv`] or a linear layer in bf16. Its inputs may be `f32`, and are then rounded first.
///
/// Its results have the same bytes on any number of threads.
#[derive(Clone, Copy, Debug)]
pub struct Bf16Conv {
    conv: Conv,
    unit: Unit,
    activation: Activation,
}

impl Bf16Conv {
    /// From `input` images to so many `outputs` channels. `None` if [`Conv::new`] is, if `isa` was not
    /// [asked](Cpu::with_precision) for bf16, or if `f32` is faster here.
    pub fn new(isa: Isa, input: Image, outputs: usize, window: Window) -> Option<Self> {
        let unit = Unit::for_bf16(isa)?;
        let conv = Conv::new(input, outputs, window)?;
        let gains = conv.depth() >= MIN_BF16_DEPTH;
        gains.then_some(Self { conv, unit, activation: Activation::Identity })
    }

    /// The same for a linear layer, whose rows are images of one pixel.
    pub fn linear(isa: Isa, inputs: usize, outputs: usize) -> Option<Self> {
        let pixel = Image { height: 1, width: 1, channels: inputs };
        Self::new(isa, pixel, outputs, Window::new([1, 1], [1, 1], [0, 0]))
    }

    /// Ends [`Bf16Conv::forward`] with this. The other methods take the gradient from before it.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Whether it uses Winograd's method. Convolutions with weights of one shape can share a [`PackedConv`] if they agree in
    /// this.
    pub fn is_winograd(&self) -> bool {
        self.winograd().is_some()
    }

    fn winograd(&self) -> Option<Winograd> {
        Winograd::new(self.unit, &self.conv)
    }

    fn windows(&self) -> Windows {
        let Conv { input, window, features, .. } = self.conv;
        windows(input, [features.height, features.width], window)
    }

    /// A panel starts with the bias.
    fn narrow(&self) -> NarrowConv {
        let features = self.conv.features;
        let placement = Placement::whole(features);
        NarrowConv {
            unit: self.unit,
            windows: self.windows(),
            outputs: features.channels,
            header: 1,
            placement,
        }
    }

    /// Rounds `weight` and prepares it and `bias` for [`Bf16Conv::forward`]. `scale` multiplies the weights of each output
    /// channel first.
    pub fn pack(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
        packed: &mut PackedConv,
    ) {
        self.conv.check_weight(weight, bias);
        self.conv.check_weight(weight, scale);
        let depth = self.conv.depth();
        let narrow = self.narrow();
        let winograd = self.winograd();
        let height = winograd.map_or(narrow.panel_height(), |winograd| winograd.panel_height());
        let panels = narrow.outputs.div_ceil(PANEL);
        let rows = narrow::rows_to_fill(&mut packed.values, panels.strict_mul(height));
        cpu.run(panels, depth * PANEL, |panel, floats| {
            let channels = panel_columns(panel, narrow.outputs);
            // SAFETY: each task has its own panel.
            let rows = unsafe { rows.part(panel * height, height) };
            rows[0] = bias_row(bias.map(|bias| &bias[channels.clone()]));
            self.conv.pack_panel(cpu.isa(), weight, scale, channels.clone(), winograd.is_some(), floats);
            if let Some(winograd) = winograd {
                return winograd.transform_weights(cpu.isa(), floats, channels.len(), &mut rows[1..]);
            }
            let floats = View { values: Floats::F32(floats), step: padded(channels.len()) };
            pair_rows(cpu.isa(), floats, [depth, channels.len()], &mut rows[1..], 0);
        });
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: Floats, packed: &PackedConv, ending: Ending, y: FloatsMut) {
        let finish = Finish::new(cpu.isa(), self.activation, ending, y);
        let batch = self.conv.input.batch(x.len(), self.conv.features, finish.len());
        let packed = narrow::rows(&packed.values);
        match self.winograd() {
            Some(winograd) => winograd.run(cpu, input(x), batch, packed, &finish),
            // SAFETY: each piece has its own places.
            None => self.narrow().run(cpu, input(x), batch, packed, &|piece| unsafe { finish.apply(piece) }),
        }
    }
}

fn windows(input: Image, grid: [usize; 2], window: Window) -> Windows {
    Windows { input, grid, window, dilation: [1, 1], number_size: size_of::<u16>(), zero: 0 }
}

fn input(x: Floats) -> Input {
    match x {
        Floats::Bf16(_) => Input::Narrow(x.bytes()),
        Floats::F32(x) => Input::Wide(x, &|isa, floats, bytes| {
            isa.run_converting(
                #[inline(always)]
                |converter| converter.round_into(floats, bytemuck::cast_slice_mut(bytes)),
            );
        }),
    }
}
