//! The activations that a kernel applies to its result while that is in cache.

use crate::block::{each_block, lanes, load, store};
use crate::cpu::CHUNK;
use crate::shared::Shared;
use crate::{Cpu, Isa};

/// A function of each element that ends a layer. [`scalar`](crate::scalar) has the definitions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// `x`, held between two bounds. ReLU6 is one.
    Clip(f32, f32),
    /// GELU, with `erf`.
    Gelu,
    /// `clip(x / 6 + 1/2, 0, 1)`.
    HardSigmoid,
    /// `x` times that.
    HardSwish,
    /// `x`, times this slope where it is negative.
    LeakyRelu(f32),
    /// `max(x, 0)`.
    Relu,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
    /// `x` times that.
    Silu,
}

/// Evaluates `$body` with `$function` and `$slope` as closures of the input. Each activation gets a copy of it, so that
/// no loop in it has to branch.
macro_rules! with_activation {
    ($activation:expr, |$function:pat_param, $slope:pat_param| $body:expr) => {{
        use $crate::Activation::*;
        use $crate::scalar::*;
        macro_rules! with {
            (|$x:ident| $value:expr, $derivative:expr) => {{
                let $function = $crate::isa::inlined(
                    #[inline(always)]
                    move |$x: f32| -> f32 { $value },
                );
                let $slope = $crate::isa::inlined(
                    #[inline(always)]
                    move |$x: f32| -> f32 { $derivative },
                );
                $body
            }};
        }
        match $activation {
            Identity => with!(|_x| _x, 1.0),
            Clip(min, max) => with!(|x| clip(x, min, max), inside(x, min, max)),
            Gelu => with!(|x| gelu(x), gelu_slope(x)),
            HardSigmoid => with!(|x| hard_sigmoid(x), inside(x, -3.0, 3.0) * (1.0 / 6.0)),
            HardSwish => with!(|x| hard_swish(x), hard_swish_slope(x)),
            LeakyRelu(slope) => with!(|x| leaky_relu(x, slope), if x > 0.0 { 1.0 } else { slope }),
            Relu => with!(|x| relu(x), if x <= 0.0 { 0.0 } else { 1.0 }),
            Sigmoid => with!(|x| sigmoid(x), sigmoid(x) * (1.0 - sigmoid(x))),
            Silu => with!(|x| silu(x), silu_slope(x)),
        }
    }};
}

pub(crate) use with_activation;

/// Some rows of an output, each `len` long and `step` after the one before.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub start: usize,
    pub count: usize,
    pub step: usize,
    pub len: usize,
}

impl Activation {
    /// ReLU if asked, and else none.
    pub(crate) fn relu_if(relu: bool) -> Self {
        if relu { Self::Relu } else { Self::Identity }
    }

    /// What is left to apply after a product, which does a ReLU in its registers.
    pub(crate) fn after_product(self) -> Self {
        if self == Self::Relu { Self::Identity } else { self }
    }

    /// Applies it in place, on all threads.
    pub(crate) fn apply_all(self, cpu: &Cpu, y: &mut [f32]) {
        if self != Self::Identity {
            cpu.for_chunks(y, CHUNK, |_, chunk| self.apply(cpu.isa(), chunk));
        }
    }

    /// Applies it in place, on this thread.
    pub(crate) fn apply(self, isa: Isa, y: &mut [f32]) {
        let rows = Rows { start: 0, count: 1, step: 0, len: y.len() };
        // SAFETY: `y` is borrowed exclusively.
        unsafe { self.apply_to_rows(isa, &Shared::new(y), rows) };
    }

    /// # Safety
    /// Nothing else may touch those rows meanwhile.
    #[inline(never)]
    pub(crate) unsafe fn apply_to_rows(self, isa: Isa, y: &Shared, rows: Rows) {
        if self == Self::Identity {
            return;
        }
        let rows = match rows.step == rows.len {
            true => Rows { count: 1, len: rows.len.strict_mul(rows.count), ..rows },
            false => rows,
        };
        with_activation!(self, |function, _| isa.run(
            #[inline(always)]
            || {
                for row in 0..rows.count {
                    // SAFETY: the caller's promise.
                    in_place(unsafe { y.part(rows.start + row * rows.step, rows.len) }, function);
                }
            },
        ));
    }
}

#[inline(always)]
fn in_place(values: &mut [f32], function: impl Fn(f32) -> f32) {
    each_block(
        values.len(),
        #[inline(always)]
        |start, len| {
            let block = load(values, start, len);
            let block = lanes(
                #[inline(always)]
                |i| function(block[i]),
            );
            store(values, start, len, block);
        },
    );
}
