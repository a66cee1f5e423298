//! The five linear maps of Winograd's F(2×2, 3×3), along one axis.

use std::ops::{Add, Sub};

use crate::block::{BLOCK, Block};

/// One value of each channel in a block.
#[derive(Clone, Copy)]
pub(super) struct Channels(pub Block);

pub(super) const ZERO: Channels = Channels([0.0; BLOCK]);

impl Channels {
    /// `self + factor * other`. Left to itself, the compiler would put a vector across the points.
    #[inline(always)]
    fn plus(self, factor: f32, other: Self) -> Self {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: only a `Winograd` computes with these, and there is none without AVX-512.
        return Self(bytemuck::cast(unsafe {
            use std::arch::x86_64::{_mm512_fmadd_ps, _mm512_set1_ps};
            _mm512_fmadd_ps(_mm512_set1_ps(factor), bytemuck::cast(other.0), bytemuck::cast(self.0))
        }));
        #[cfg(not(target_arch = "x86_64"))]
        Self(crate::block::lanes(|i| self.0[i] + factor * other.0[i]))
    }

    #[inline(always)]
    fn half(self) -> Self {
        ZERO.plus(0.5, self)
    }
}

impl Add for Channels {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.plus(1.0, other)
    }
}

impl Sub for Channels {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.plus(-1.0, other)
    }
}

/// Four inputs to four points.
#[inline(always)]
pub(super) fn input(d: [Channels; 4]) -> [Channels; 4] {
    [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]
}

/// Three taps to four points.
#[inline(always)]
pub(super) fn weight(g: [Channels; 3]) -> [Channels; 4] {
    let ends = g[0] + g[2];
    [g[0], (ends + g[1]).half(), (ends - g[1]).half(), g[2]]
}

/// The transpose of [`weight`].
#[inline(always)]
pub(super) fn weight_gradient(u: [Channels; 4]) -> [Channels; 3] {
    let even = (u[1] + u[2]).half();
    [u[0] + even, (u[1] - u[2]).half(), even + u[3]]
}

/// Four points to two outputs.
#[inline(always)]
pub(super) fn output(m: [Channels; 4]) -> [Channels; 2] {
    [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]
}

/// The transpose of [`output`].
#[inline(always)]
pub(super) fn output_gradient(y: [Channels; 2]) -> [Channels; 4] {
    [y[0], y[0] + y[1], y[0] - y[1], y[1]]
}
