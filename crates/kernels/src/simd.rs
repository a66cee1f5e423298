//! A register of floats with ordinary operators, for kernels that the compiler cannot vectorize by itself.

use std::any::TypeId;
use std::ops::{Add, Mul, Sub};

use pulp::{Scalar128b, Simd};

/// `a * b + c`, rounded once where the instruction set can do that.
#[inline(always)]
pub(crate) fn multiply_add<S: Simd>(simd: S, a: S::f32s, b: S::f32s, c: S::f32s) -> S::f32s {
    if is_fused::<S>() { simd.mul_add_e_f32s(a, b, c) } else { simd.add_f32s(simd.mul_f32s(a, b), c) }
}

/// Whether a fused multiply-add is one instruction. Portable code would call the C library's `fmaf` for every lane.
#[inline(always)]
pub(crate) fn is_fused<S: Simd>() -> bool {
    TypeId::of::<S>() != TypeId::of::<Scalar128b>()
}

#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd> {
    simd: S,
    pub values: S::f32s,
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub(crate) fn new(simd: S, values: S::f32s) -> Self {
        Self { simd, values }
    }

    #[inline(always)]
    pub(crate) fn zero(simd: S) -> Self {
        Self::new(simd, simd.splat_f32s(0.0))
    }

    /// At most a register of values, followed by zeros.
    ///
    /// # Safety
    /// `len` floats must be readable at `from`.
    #[inline(always)]
    pub(crate) unsafe fn read(simd: S, from: *const f32, len: usize) -> Self {
        // SAFETY: the caller's promise.
        let values = unsafe {
            match len >= S::F32_LANES {
                true => from.cast::<S::f32s>().read_unaligned(),
                false => simd.partial_load_f32s(std::slice::from_raw_parts(from, len)),
            }
        };
        Self::new(simd, values)
    }

    /// Writes the first `len` values, or all.
    ///
    /// # Safety
    /// `len` floats must be writable at `to`.
    #[inline(always)]
    pub(crate) unsafe fn write(self, to: *mut f32, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match len >= S::F32_LANES {
                true => to.cast::<S::f32s>().write_unaligned(self.values),
                false => self.simd.partial_store_f32s(std::slice::from_raw_parts_mut(to, len), self.values),
            }
        }
    }

    /// Adds `addend[at..]` unless that is null, applies ReLU if asked, and writes to `to[at..]`.
    ///
    /// # Safety
    /// As for [`Lanes::read`] and [`Lanes::write`].
    #[inline(always)]
    pub(crate) unsafe fn finish(self, addend: *const f32, relu: bool, to: *mut f32, at: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let sum = if addend.is_null() { self } else { self + Self::read(self.simd, addend.add(at), len) };
            if relu { sum.relu() } else { sum }.write(to.add(at), len);
        }
    }

    /// `self + factor * other`.
    #[inline(always)]
    pub(crate) fn plus(self, factor: f32, other: Self) -> Self {
        Self::new(self.simd, multiply_add(self.simd, self.simd.splat_f32s(factor), other.values, self.values))
    }

    /// `self + a * b`.
    #[inline(always)]
    pub(crate) fn plus_product(self, a: Self, b: Self) -> Self {
        Self::new(self.simd, multiply_add(self.simd, a.values, b.values, self.values))
    }

    /// Unlike `max`, this keeps a NaN.
    #[inline(always)]
    pub(crate) fn relu(self) -> Self {
        let simd = self.simd;
        let zero = self.simd.splat_f32s(0.0);
        Self::new(simd, simd.select_f32s(simd.less_than_f32s(self.values, zero), zero, self.values))
    }
}

impl<S: Simd> Add for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::new(self.simd, self.simd.add_f32s(self.values, other.values))
    }
}

impl<S: Simd> Sub for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::new(self.simd, self.simd.sub_f32s(self.values, other.values))
    }
}

impl<S: Simd> Mul<f32> for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        Self::new(self.simd, self.simd.mul_f32s(self.values, self.simd.splat_f32s(factor)))
    }
}
