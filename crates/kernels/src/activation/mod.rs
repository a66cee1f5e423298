//! The activations that a kernel applies to its result while that is in cache.

mod gates;
mod normalized;

use pulp::{Simd, WithSimd};

use self::gates::{gelu, sigmoid, silu, silu_slope};
pub(crate) use self::normalized::Normalized;
use crate::block::{each_block, lanes, load, store};
use crate::cpu::CHUNK;
use crate::scalar::{clip, gelu_slope, hard_sigmoid, hard_swish, hard_swish_slope, inside, leaky_relu, relu};
use crate::shared::Shared;
use crate::{Cpu, Isa};

/// A function of each element that ends a layer. Each is within `1e-6 · max(1, |x|)` of its definition.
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

    /// Multiplies each element of `gradient` by the derivative at that of `x`, on this thread.
    #[inline(never)]
    pub(crate) fn multiply_by_slope(self, isa: Isa, x: &[f32], gradient: &mut [f32]) {
        isa.run_with_simd(Dispatch(self, Backward { x, gradient }));
    }

    /// # Safety
    /// Nothing else may touch those rows meanwhile.
    #[inline(never)]
    pub(crate) unsafe fn apply_to_rows(self, isa: Isa, y: &Shared, rows: Rows) {
        let rows = match rows.step == rows.len {
            true => Rows { count: 1, len: rows.len.strict_mul(rows.count), ..rows },
            false => rows,
        };
        if self != Self::Identity {
            isa.run_with_simd(Dispatch(self, Forward { y, rows }));
        }
    }
}

/// A loop that gets a copy for each activation and instruction set, so that it has no branch for either.
trait Job {
    fn run(self, function: impl Fn(f32) -> f32, slope: impl Fn(f32) -> f32);
}

struct Dispatch<J>(Activation, J);

impl<J: Job> WithSimd for Dispatch<J> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self(activation, job) = self;
        macro_rules! with {
            (|$x:ident| $value:expr, $slope:expr) => {
                job.run(
                    #[inline(always)]
                    |$x| $value,
                    #[inline(always)]
                    |$x| $slope,
                )
            };
        }
        match activation {
            Activation::Identity => with!(|_x| _x, 1.0),
            Activation::Clip(min, max) => with!(|x| clip(x, min, max), inside(x, min, max)),
            Activation::Gelu => with!(|x| gelu::<S>(x), gelu_slope(x)),
            Activation::HardSigmoid => with!(|x| hard_sigmoid(x), inside(x, -3.0, 3.0) * (1.0 / 6.0)),
            Activation::HardSwish => with!(|x| hard_swish(x), hard_swish_slope(x)),
            Activation::LeakyRelu(slope) => {
                with!(|x| leaky_relu(x, slope), if x > 0.0 { 1.0 } else { slope })
            }
            Activation::Relu => with!(|x| relu(x), if x <= 0.0 { 0.0 } else { 1.0 }),
            Activation::Sigmoid => with!(|x| sigmoid::<S>(x), sigmoid::<S>(x) * (1.0 - sigmoid::<S>(x))),
            Activation::Silu => with!(|x| silu::<S>(x), silu_slope::<S>(x)),
        }
    }
}

/// Only [`Activation::apply_to_rows`] makes one.
struct Forward<'a> {
    y: &'a Shared<'a>,
    rows: Rows,
}

impl Job for Forward<'_> {
    #[inline(always)]
    fn run(self, function: impl Fn(f32) -> f32, _: impl Fn(f32) -> f32) {
        let Rows { start, count, step, len } = self.rows;
        for row in 0..count {
            // SAFETY: the promise of that function's caller.
            let values = unsafe { self.y.part(start + row * step, len) };
            each_block(
                len,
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
    }
}

struct Backward<'a> {
    x: &'a [f32],
    gradient: &'a mut [f32],
}

impl Job for Backward<'_> {
    #[inline(always)]
    fn run(self, _: impl Fn(f32) -> f32, slope: impl Fn(f32) -> f32) {
        for (gradient, &x) in self.gradient.iter_mut().zip(self.x) {
            // Even a gradient that is not finite stops where the function is flat.
            let slope = slope(x);
            *gradient = if slope == 0.0 { 0.0 } else { *gradient * slope };
        }
    }
}
