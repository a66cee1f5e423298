//! Real numbers as bytes.

use crate::cpu::CHUNK;
use crate::{Cpu, Isa};

/// 1.5 · 2²³. Adding it to a small number rounds that to a whole one, which the sum's low bits then hold.
const ROUNDER: f32 = 12_582_912.0;

/// The 256 numbers that bytes stand for: `(byte - zero) · scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    scale: f32,
    inverse: f32,
    pub(super) zero: u8,
    /// The first and the last level, counted from zero.
    lowest: f32,
    highest: f32,
}

/// The numbers of a tensor, stored one way or the other.
#[derive(Clone, Copy, Debug)]
pub enum Stored<'a> {
    /// As they are.
    Floats(&'a [f32]),
    /// Each as one of these levels.
    Bytes(&'a [u8], Levels),
}

/// Where results go that are rounded to some [`Levels`].
#[derive(Debug)]
pub enum StoredMut<'a> {
    /// Each as its number.
    Floats(&'a mut [f32]),
    /// Each as its level.
    Bytes(&'a mut [u8]),
}

impl Stored<'_> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Floats(floats) => floats.len(),
            Self::Bytes(bytes, _) => bytes.len(),
        }
    }
}

impl Levels {
    /// With `scale` between neighbours, and the byte `zero` for 0.
    pub fn new(scale: f32, zero: u8) -> Self {
        let lowest = -f32::from(zero);
        Self { scale, inverse: scale.recip(), zero, lowest, highest: lowest + f32::from(u8::MAX) }
    }

    /// Rounds each number to the nearest level, and on a tie to the even one, as ONNX's `QuantizeLinear` does. NaN gets
    /// the lowest.
    pub fn quantize(self, cpu: &Cpu, x: &[f32], y: StoredMut<'_>) {
        match y {
            StoredMut::Floats(y) => crate::map(
                cpu,
                Some(x),
                y,
                #[inline(always)]
                |x| (self.shifted(x / self.scale) - ROUNDER) * self.scale,
            ),
            StoredMut::Bytes(y) => {
                assert_eq!(x.len(), y.len(), "slices differ in length");
                cpu.for_chunks(y, CHUNK, |start, y| self.quantize_into(cpu.isa(), &x[start..], y));
            }
        }
    }

    /// The same on this thread, from the start of `x`.
    #[inline(never)]
    pub(super) fn quantize_into(self, isa: Isa, x: &[f32], y: &mut [u8]) {
        isa.run(
            #[inline(always)]
            || {
                for (y, &x) in y.iter_mut().zip(x) {
                    *y = self.low_byte(self.shifted(x / self.scale));
                }
            },
        );
    }

    pub(super) fn scale(self) -> f32 {
        self.scale
    }

    /// The nearest level's number. It multiplies where [`Levels::quantize`] divides, so a near tie may go the other way.
    #[inline(always)]
    pub(super) fn nearest(self, x: f32) -> f32 {
        (self.shifted(x * self.inverse) - ROUNDER) * self.scale
    }

    /// The same level's byte.
    #[inline(always)]
    pub(super) fn nearest_byte(self, x: f32) -> u8 {
        self.low_byte(self.shifted(x * self.inverse))
    }

    #[inline(always)]
    pub(super) fn number(self, byte: u8) -> f32 {
        (f32::from(byte) + self.lowest) * self.scale
    }

    /// A count of levels from zero, held within their range, plus [`ROUNDER`].
    #[inline(always)]
    fn shifted(self, count: f32) -> f32 {
        let Self { lowest, highest, .. } = self;
        let raised = if count > lowest { count } else { lowest };
        (if raised < highest { raised } else { highest }) + ROUNDER
    }

    #[inline(always)]
    fn low_byte(self, shifted: f32) -> u8 {
        (shifted.to_bits() as u8).wrapping_add(self.zero)
    }
}
