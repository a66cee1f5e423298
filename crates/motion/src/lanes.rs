//! Eight floats with ordinary operators: a row of a patch. They are one AVX2 register where the processor has those.

use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

pub(crate) const LANES: usize = 8;

/// Calls `$work`, whose first argument is an instruction set of eight lanes. What it calls must be inlined into it.
macro_rules! with_lanes {
    ($work:ident($($argument:expr),* $(,)?)) => {{
        #[cfg(target_arch = "x86_64")]
        let done = match pulp::x86::V3::try_new() {
            Some(simd) => $crate::lanes::vectorize(simd, #[inline(always)] || $work(simd, $($argument),*)),
            None => $work(pulp::Scalar256b, $($argument),*),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let done = $work(pulp::Scalar256b, $($argument),*);
        done
    }};
}
pub(crate) use with_lanes;

/// The bound makes the closure `FnOnce` itself. Any other kind is called through a shim that is not inlined.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn vectorize<T>(simd: pulp::x86::V3, work: impl FnOnce() -> T) -> T {
    simd.vectorize(work)
}

#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd>(S, S::f32s);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub(crate) fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    #[inline(always)]
    pub(crate) fn load(simd: S, values: &[f32], at: usize) -> Self {
        Self(simd, bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[at..][..LANES])))
    }

    #[inline(always)]
    pub(crate) fn store(self, values: &mut [f32], at: usize) {
        values[at..][..LANES].copy_from_slice(&self.to_array());
    }

    #[inline(always)]
    pub(crate) fn add_to(self, values: &mut [f32], at: usize) {
        (Self::load(self.0, values, at) + self).store(values, at);
    }

    #[inline(always)]
    pub(crate) fn to_array(self) -> [f32; LANES] {
        bytemuck::cast(self.1)
    }

    #[inline(always)]
    pub(crate) fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    #[inline(always)]
    pub(crate) fn largest(self) -> f32 {
        self.0.reduce_max_f32s(self.1)
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        // `abs_f32s` is not always inlined.
        Self(self.0, self.0.and_f32s(self.1, self.0.splat_f32s(f32::from_bits(u32::MAX >> 1))))
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_f32s(self.1, other.1))
    }

    #[inline(always)]
    pub(crate) fn min(self, other: Self) -> Self {
        Self(self.0, self.0.min_f32s(self.1, other.1))
    }

    /// So far along the way to `other`.
    #[inline(always)]
    pub(crate) fn towards(self, other: Self, share: Self) -> Self {
        self + (other - self) * share
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $name for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }

        impl<S: Simd> $name<f32> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
    };
}

operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);
