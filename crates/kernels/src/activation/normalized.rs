//! An activation that follows a normalization, done in one pass with it.

use super::{Activation, Dispatch, Job};
use crate::Isa;
use crate::ahead::prefetch;
use crate::block::{Block, each_block, lanes, load, load_each, store};

/// How many floats ahead a pass asks for memory.
const LEAD: usize = 1024;

/// The input of the activation: `(x - mean) · scale + bias`, in rows of channels.
#[derive(Clone, Copy)]
pub(crate) struct Normalized<'a> {
    pub x: &'a [f32],
    pub mean: &'a [f32],
    pub scale: &'a [f32],
    pub bias: &'a [f32],
}

impl Normalized<'_> {
    /// Calls `visit(offset, len, block)` for each block, in the order of memory.
    #[inline(always)]
    fn each_block(self, mut visit: impl FnMut(usize, usize, Block)) {
        let channels = self.mean.len();
        let rows = [self.mean, &self.scale[..channels], &self.bias[..channels]];
        for (row, x) in self.x.chunks_exact(channels).enumerate() {
            each_block(
                channels,
                #[inline(always)]
                |channel, len| {
                    prefetch(x.as_ptr().wrapping_add(channel + LEAD));
                    let [mean, scale, bias] = load_each(rows, channel, len);
                    let x = load(x, channel, len);
                    visit(row * channels + channel, len, lanes(|i| (x[i] - mean[i]) * scale[i] + bias[i]));
                },
            );
        }
    }
}

impl Activation {
    /// Overwrites `y` with the activation of `input` plus any `addend`.
    #[inline(never)]
    pub(crate) fn apply_to_normalized(
        self,
        isa: Isa,
        input: Normalized,
        addend: Option<&[f32]>,
        y: &mut [f32],
    ) {
        isa.run_with_simd(Dispatch(self, Forward { input, addend, y }));
    }

    /// Overwrites `dx` with the gradient of its `input`, from `dy` or else from what `dx` holds.
    #[inline(never)]
    pub(crate) fn undo(self, isa: Isa, input: Normalized, dy: Option<&[f32]>, dx: &mut [f32]) {
        isa.run_with_simd(Dispatch(self, Backward { input, dy, dx }));
    }
}

struct Forward<'a> {
    input: Normalized<'a>,
    addend: Option<&'a [f32]>,
    y: &'a mut [f32],
}

impl Job for Forward<'_> {
    #[inline(always)]
    fn run(self, function: impl Fn(f32) -> f32, _: impl Fn(f32) -> f32) {
        self.input.each_block(
            #[inline(always)]
            |at, len, mut sum| {
                prefetch(self.y.as_ptr().wrapping_add(at + LEAD));
                if let Some(addend) = self.addend {
                    let addend = load(addend, at, len);
                    sum = lanes(|i| sum[i] + addend[i]);
                }
                let result = lanes(
                    #[inline(always)]
                    |i| function(sum[i]),
                );
                store(self.y, at, len, result);
            },
        );
    }
}

struct Backward<'a> {
    input: Normalized<'a>,
    dy: Option<&'a [f32]>,
    dx: &'a mut [f32],
}

impl Job for Backward<'_> {
    #[inline(always)]
    fn run(self, _: impl Fn(f32) -> f32, slope: impl Fn(f32) -> f32) {
        if let Some(dy) = self.dy {
            self.dx.copy_from_slice(dy);
        }
        self.input.each_block(
            #[inline(always)]
            |at, len, input| {
                prefetch(self.dx.as_ptr().wrapping_add(at + LEAD));
                let dy = load(self.dx, at, len);
                let gradient = lanes(
                    #[inline(always)]
                    |i| dy[i] * slope(input[i]),
                );
                store(self.dx, at, len, gradient);
            },
        );
    }
}
