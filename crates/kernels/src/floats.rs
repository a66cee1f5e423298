//! Tensors that lie in memory as `f32` or as bf16. Kernels compute in `f32` either way.

use std::ops::Range;

use crate::ahead::{prefetch, prefetch_run};
use crate::block::{BLOCK, Block, each_block, load, store};
use crate::convert::Converter;
use crate::cpu::CHUNK;
use crate::shared::Shared;
use crate::{Cpu, Isa};

/// The values that [`in_f32`] widens at once, so that all its operands stay in L1.
const PIECE: usize = 1024;

/// Real numbers in either precision.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Floats<'a> {
    /// As they are.
    F32(&'a [f32]),
    /// Each as the upper half of an `f32`'s bits.
    Bf16(&'a [u16]),
}

/// Where real numbers go.
#[derive(Debug)]
#[non_exhaustive]
pub enum FloatsMut<'a> {
    /// As they are.
    F32(&'a mut [f32]),
    /// Each rounded to the nearest bf16, and on a tie to the even one.
    Bf16(&'a mut [u16]),
}

impl<'a> Floats<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::Bf16(values) => values.len(),
        }
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        match self {
            Self::F32(values) => bytemuck::cast_slice(values),
            Self::Bf16(values) => bytemuck::cast_slice(values),
        }
    }

    #[inline(always)]
    pub(crate) fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::F32(values) => Self::F32(&values[range]),
            Self::Bf16(values) => Self::Bf16(&values[range]),
        }
    }

    /// So many values from `start` on, or as many as there are.
    pub(crate) fn up_to(self, start: usize, len: usize) -> Self {
        self.part(start.min(self.len())..(start + len).min(self.len()))
    }

    /// `len` values from `start`, followed by zeros.
    #[inline(always)]
    pub(crate) fn load(self, converter: Converter, start: usize, len: usize) -> Block {
        match self {
            Self::F32(values) => load(values, start, len),
            Self::Bf16(values) => converter.widen(load(values, start, len)),
        }
    }

    /// Asks for so many values from `start` on, which need not exist.
    #[inline(always)]
    pub(crate) fn prefetch(self, start: usize, len: usize) {
        match self {
            Self::F32(values) => prefetch_run(values.as_ptr().wrapping_add(start), len),
            Self::Bf16(values) => prefetch_run(values.as_ptr().wrapping_add(start), len),
        }
    }

    /// All values in `f32`: themselves, or a copy in `room`.
    #[inline(never)]
    fn in_f32(self, isa: Isa, room: &'a mut [f32]) -> &'a [f32] {
        let values = match self {
            Self::F32(values) => return values,
            Self::Bf16(values) => values,
        };
        let room = &mut room[..values.len()];
        isa.run_converting(
            #[inline(always)]
            |converter| {
                each_block(
                    values.len(),
                    #[inline(always)]
                    |at, len| {
                        prefetch(values.as_ptr().wrapping_add(at + 2 * PIECE));
                        store(room, at, len, converter.widen(load(values, at, len)));
                    },
                );
            },
        );
        room
    }
}

impl<'a> FloatsMut<'a> {
    pub(crate) fn reborrow(&mut self) -> FloatsMut<'_> {
        match self {
            Self::F32(values) => FloatsMut::F32(values),
            Self::Bf16(values) => FloatsMut::Bf16(values),
        }
    }

    pub(crate) fn shared(self) -> SharedFloats<'a> {
        match self {
            Self::F32(values) => SharedFloats::F32(Shared::new(values)),
            Self::Bf16(values) => SharedFloats::Bf16(Shared::new(values)),
        }
    }

    /// Writes the first `len` values of `block` from `start` on.
    #[inline(always)]
    pub(crate) fn store(&mut self, converter: Converter, start: usize, len: usize, block: Block) {
        match self {
            Self::F32(values) => store(values, start, len, block),
            Self::Bf16(values) => store(values, start, len, converter.round(block)),
        }
    }
}

/// An output that several tasks write at once, each its own part.
pub(crate) enum SharedFloats<'a> {
    F32(Shared<'a>),
    Bf16(Shared<'a, u16>),
}

impl<'a> SharedFloats<'a> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::Bf16(values) => values.len(),
        }
    }

    /// # Safety
    /// Nothing else may touch these `len` elements while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn part(&self, start: usize, len: usize) -> FloatsMut<'a> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::F32(values) => FloatsMut::F32(values.part(start, len)),
                Self::Bf16(values) => FloatsMut::Bf16(values.part(start, len)),
            }
        }
    }

    /// What those elements hold.
    ///
    /// # Safety
    /// As for [`SharedFloats::part`].
    #[inline(always)]
    pub(crate) unsafe fn read(&self, start: usize, len: usize) -> Floats<'a> {
        // SAFETY: the caller's promise.
        match unsafe { self.part(start, len) } {
            FloatsMut::F32(values) => Floats::F32(values),
            FloatsMut::Bf16(values) => Floats::Bf16(values),
        }
    }

    /// Asks for so many elements from `start` on, which need not exist.
    #[inline(always)]
    pub(crate) fn prefetch(&self, start: usize, len: usize) {
        match self {
            Self::F32(values) => prefetch_run(values.pointer(0..0).wrapping_add(start), len),
            Self::Bf16(values) => prefetch_run(values.pointer(0..0).wrapping_add(start), len),
        }
    }
}

/// What [`in_f32`] does with a piece of each of two inputs and of the output.
type Work<'a> = &'a (dyn Fn([Option<&[f32]>; 2], &mut [f32]) + Sync);

/// Runs a kernel for `f32` on tensors of one length in either precision, in parallel and in whole rows of `width`.
///
/// bf16 is widened and rounded in L1, so memory only sees the 16 bits. If it works `in_place`, the kernel finds what `y`
/// held.
pub(crate) fn in_f32(
    cpu: &Cpu,
    width: usize,
    inputs: [Option<Floats>; 2],
    y: FloatsMut,
    in_place: bool,
    work: Work,
) {
    let isa = cpu.isa();
    let y = y.shared();
    assert!(inputs.iter().flatten().all(|x| x.len() == y.len()), "slices differ in length");
    let is_mixed =
        matches!(y, SharedFloats::Bf16(_)) || inputs.iter().any(|x| matches!(x, Some(Floats::Bf16(_))));
    let piece = if is_mixed { PIECE } else { CHUNK }.next_multiple_of(width);
    let chunk = CHUNK.next_multiple_of(piece);
    let room = if is_mixed { piece.next_multiple_of(BLOCK) } else { 0 };
    cpu.run(y.len().div_ceil(chunk), 3 * room, |task, scratch| {
        let (first_room, scratch) = scratch.split_at_mut(room);
        let (second_room, y_room) = scratch.split_at_mut(room);
        for start in (task * chunk..y.len().min((task + 1) * chunk)).step_by(piece) {
            let len = piece.min(y.len() - start);
            let first = inputs[0].map(|x| x.part(start..start + len).in_f32(isa, first_room));
            let second = inputs[1].map(|x| x.part(start..start + len).in_f32(isa, second_room));
            // SAFETY: each task has its own chunk.
            match unsafe { y.part(start, len) } {
                FloatsMut::F32(y) => work([first, second], y),
                FloatsMut::Bf16(y) => {
                    if in_place {
                        Floats::Bf16(y).in_f32(isa, y_room);
                    }
                    work([first, second], &mut y_room[..len]);
                    isa.run_converting(
                        #[inline(always)]
                        |converter| converter.round_into(y_room, y),
                    );
                }
            }
        }
    });
}
