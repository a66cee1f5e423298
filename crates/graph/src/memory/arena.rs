//! Offsets in one block of memory, handed out and taken back in the order of a pass.

use std::ops::Range;

/// Floats in a cache line, on which each value starts.
const LINE: usize = 16;

#[derive(Default)]
pub(super) struct Arena {
    /// In order, and none next to another.
    gaps: Vec<Range<usize>>,
    len: usize,
}

impl Arena {
    /// The most floats that were ever spanned.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The start of room for so many floats: in the smallest gap that fits, or else at the end.
    pub(super) fn take(&mut self, floats: usize) -> usize {
        let len = floats.next_multiple_of(LINE);
        let fitting = (0..self.gaps.len()).filter(|&index| self.gaps[index].len() >= len);
        if let Some(index) = fitting.min_by_key(|&index| self.gaps[index].len()) {
            let start = self.gaps[index].start;
            self.gaps[index].start += len;
            self.gaps.retain(|gap| !gap.is_empty());
            return start;
        }
        let start = self.gaps.pop_if(|gap| gap.end == self.len).map_or(self.len, |gap| gap.start);
        self.len = start.saturating_add(len);
        start
    }

    pub(super) fn give_back(&mut self, start: usize, floats: usize) {
        let index = self.gaps.partition_point(|gap| gap.start < start);
        self.gaps.insert(index, start..start.saturating_add(floats.next_multiple_of(LINE)));
        self.gaps.dedup_by(|next, gap| {
            let touches = gap.end == next.start;
            if touches {
                gap.end = next.end;
            }
            touches
        });
    }
}
