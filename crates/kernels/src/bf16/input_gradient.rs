//! The input's gradient: for each phase of the stride, a dense convolution of the output's gradient with flipped weights.

use super::finish::Finish;
use super::matrices::{View, pair_rows};
use super::winograd::Winograd;
use super::{Bf16Conv, input, windows};
use crate::block::padded;
use crate::narrow::{self, Input, NarrowConv, Placement};
use crate::parts::{PANEL, panel_columns};
use crate::{Activation, Conv, Cpu, Ending, Floats, FloatsMut, PackedConv, Window};

/// The inputs along one axis that the same taps reach. There may be no such tap.
#[derive(Clone, Copy)]
struct Phase {
    /// The inputs are `first`, `first + stride`, and so on.
    first: usize,
    inputs: usize,
    /// The taps are `remainder`, `remainder + stride`, and so on.
    remainder: usize,
    taps: usize,
    /// Before the output's gradient.
    padding: usize,
}

impl Bf16Conv {
    fn phases(&self, axis: usize) -> impl Iterator<Item = Phase> + Clone + use<> {
        let Conv { input, window, .. } = self.conv;
        let len = [input.height, input.width][axis];
        let stride = window.stride[axis];
        (0..stride.min(len)).map(move |first| {
            let padded = first + window.padding[axis];
            let remainder = padded % stride;
            let taps = window.size[axis].saturating_sub(remainder).div_ceil(stride);
            let inputs = (len - first).div_ceil(stride);
            Phase { first, inputs, remainder, taps, padding: taps.wrapping_sub(1 + padded / stride) }
        })
    }

    fn phase_pairs(&self) -> impl Iterator<Item = [Phase; 2]> + Clone + use<> {
        let across = self.phases(1);
        self.phases(0).flat_map(move |down| across.clone().map(move |across| [down, across]))
    }

    fn phase_conv(&self, [down, across]: [Phase; 2]) -> NarrowConv {
        let Conv { input, window, features, .. } = self.conv;
        let flipped = Window::new([down.taps, across.taps], [1, 1], [down.padding, across.padding]);
        let placement = Placement {
            start: down.first * input.row() + across.first * input.channels,
            sample_step: input.size(),
            row_step: window.stride[0].min(input.height) * input.row(),
            pixel_step: window.stride[1].min(input.width) * input.channels,
        };
        let windows = windows(features, [down.inputs, across.inputs], flipped);
        NarrowConv { unit: self.unit, windows, outputs: input.channels, header: 0, placement }
    }

    /// Rounds `weight` and prepares it for [`Bf16Conv::input_gradient`].
    pub fn pack_flipped(&self, cpu: &Cpu, weight: &[f32], packed: &mut PackedConv) {
        self.conv.check_weight(weight, None);
        if let Some(winograd) = self.winograd() {
            return self.transform_flipped(cpu, winograd.flipped(), weight, packed);
        }
        let Conv { input, window, features, .. } = self.conv;
        let flipped = move |axis: usize, phase: Phase| {
            (0..phase.taps).rev().map(move |i| phase.remainder + i * window.stride[axis])
        };
        let order = self.phase_pairs().flat_map(move |[down, across]| {
            flipped(0, down).flat_map(move |i| flipped(1, across).map(move |j| i * window.size[1] + j))
        });
        let mut workspace = cpu.workspace();
        // A pointwise layer's weight has a row for each output as it is.
        let turned =
            (self.conv.taps() > 1).then(|| self.conv.pack_flipped(cpu, weight, order, false, &mut workspace));
        let height = self.phase_pairs().map(|phase| self.phase_conv(phase).packed_height()).sum();
        let rows = narrow::rows_to_fill(&mut packed.values, height);
        cpu.run(input.channels.div_ceil(PANEL), 0, |panel, _| {
            let channels = panel_columns(panel, input.channels);
            let mut floats = match turned {
                Some((all, len)) => {
                    View { values: Floats::F32(&all[panel * len + PANEL..]), step: padded(channels.len()) }
                }
                None => View { values: Floats::F32(&weight[channels.start..]), step: input.channels },
            };
            let mut start = 0;
            for phase in self.phase_pairs() {
                let conv = self.phase_conv(phase);
                let depth = phase[0].taps * phase[1].taps * features.channels;
                // SAFETY: each task has its own panel of each phase.
                let rows = unsafe { rows.part(start + panel * conv.panel_height(), conv.panel_height()) };
                pair_rows(cpu.isa(), floats, [depth, channels.len()], rows, 0);
                floats = floats.from(depth, 0);
                start += conv.packed_height();
            }
        });
    }

    fn transform_flipped(&self, cpu: &Cpu, flipped: Winograd, weight: &[f32], packed: &mut PackedConv) {
        let inputs = self.conv.input.channels;
        let mut workspace = cpu.workspace();
        let order = (0..self.conv.taps()).rev();
        let (turned, len) = self.conv.pack_flipped(cpu, weight, order, true, &mut workspace);
        let height = flipped.panel_height();
        let rows = narrow::rows_to_fill(&mut packed.values, flipped.packed_height());
        cpu.run(inputs.div_ceil(PANEL), 0, |panel, _| {
            // SAFETY: each task has its own panel.
            let rows = unsafe { rows.part(panel * height, height) };
            rows[0] = [0.0; PANEL];
            let taps = &turned[panel * len + PANEL..];
            flipped.transform_weights(cpu.isa(), taps, panel_columns(panel, inputs).len(), &mut rows[1..]);
        });
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn input_gradient(&self, cpu: &Cpu, dy: Floats, packed: &PackedConv, ending: Ending, dx: FloatsMut) {
        let finish = Finish::new(cpu.isa(), Activation::Identity, ending, dx);
        let batch = self.conv.input.batch(finish.len(), self.conv.features, dy.len());
        let mut packed = narrow::rows(&packed.values);
        let mut workspace;
        let mut dy = input(dy);
        if let Some(winograd) = self.winograd() {
            return winograd.flipped().run(cpu, dy, batch, packed, &finish);
        }
        if self.conv.window.stride != [1, 1] {
            // Rounded once, for all phases.
            workspace = cpu.workspace();
            dy = Input::Narrow(dy.narrow(cpu, size_of::<u16>(), &mut workspace));
        }
        for phase in self.phase_pairs() {
            let conv = self.phase_conv(phase);
            // SAFETY: each piece has its own places.
            conv.run(cpu, dy, batch, packed, &|piece| unsafe { finish.apply(piece) });
            packed = &packed[conv.packed_height()..];
        }
    }
}
