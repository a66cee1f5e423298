//! Asking for memory before it is needed. The processor does that by itself only for a steady stream, and a kernel that
//! computes between its loads, or jumps about in a band, would wait for each line.

use std::ops::Range;

use crate::block::{BLOCK, Block};

/// Asks for the line at `address`, which need not be valid, to be brought into L2.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}

/// The same for the lines of so many values.
#[inline(always)]
pub(crate) fn prefetch_run<T>(start: *const T, len: usize) {
    for line in 0..(len * size_of::<T>()).div_ceil(size_of::<Block>()) {
        prefetch(start.cast::<Block>().wrapping_add(line));
    }
}

/// [`prefetch`] into L1, for a line that is needed within some hundred cycles.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch_near<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

/// Floats that a loop brings into L2, a few lines at each turn. They are never read through it, so they need not exist.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    next: *const f32,
    /// The lines that are left.
    lines: usize,
    per_turn: usize,
}

impl Ahead {
    pub(crate) const NOTHING: Self = Self { next: std::ptr::null(), lines: 0, per_turn: 0 };

    /// `len` floats from `start` on, all at the first turn.
    pub(crate) fn new(start: *const f32, len: usize) -> Self {
        let lines = len.div_ceil(BLOCK);
        Self { next: start, lines, per_turn: lines }
    }

    /// The same floats, spread over so many turns.
    #[inline(always)]
    pub(crate) fn over(self, turns: usize) -> Self {
        Self { per_turn: self.lines.div_ceil(turns.max(1)), ..self }
    }

    #[inline(always)]
    pub(crate) fn turn(&mut self) {
        let lines = self.per_turn.min(self.lines);
        for _ in 0..lines {
            prefetch(self.next);
            self.next = self.next.wrapping_add(BLOCK);
        }
        self.lines -= lines;
    }
}

/// Two runs of memory that a product's innermost loop asks for, some bytes of each at each step.
#[derive(Clone, Copy)]
pub(crate) struct Streams {
    next: [*const u8; 2],
    strides: [usize; 2],
}

impl Streams {
    /// Spreads both over so many steps, at no more than a line for each.
    pub(crate) fn new(runs: [&[u8]; 2], steps: usize) -> Self {
        // An empty slice may point nowhere, and asking for such an address costs a walk of the page table.
        static SOMEWHERE: u8 = 0;
        Self {
            next: runs.map(|run| std::ptr::from_ref(run.first().unwrap_or(&SOMEWHERE))),
            strides: runs.map(|run| run.len().div_ceil(steps.max(1)).min(size_of::<Block>())),
        }
    }

    pub(crate) fn none() -> Self {
        Self::new([&[]; 2], 0)
    }

    #[inline(always)]
    pub(crate) fn step(&mut self) {
        for run in 0..2 {
            prefetch(self.next[run]);
            self.next[run] = self.next[run].wrapping_add(self.strides[run]);
        }
    }
}

/// Part number `part` of `parts` equal ones of `values`. Products that work on one band share out the next one so.
pub(crate) fn share<T>(values: &[T], part: usize, parts: usize) -> &[T] {
    &values[part * values.len() / parts..(part + 1) * values.len() / parts]
}

/// The `len` values from `start` on, or as many as there are.
pub(crate) fn up_to(values: &[f32], start: usize, len: usize) -> &[f32] {
    let rest = values.get(start..).unwrap_or_default();
    &rest[..len.min(rest.len())]
}

/// What to ask for while a product walks through `range` of a matrix with rows of `width`: the same, a little further on.
pub(crate) fn shifted(matrix: &[f32], range: Range<usize>, width: usize) -> &[f32] {
    up_to(matrix, range.start + (12 * width).clamp(4096, 16_384), range.len())
}
