use std::collections::TryReserveError;
use std::fmt;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use crate::block::{BLOCK, Block};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine(Block);

/// A growable run of floats that starts on a cache line, so that no vector load straddles two.
#[derive(Clone, Default)]
pub struct Buffer {
    lines: Vec<CacheLine>,
}

impl Buffer {
    /// Makes the buffer at least `len` long. Old values stay, and new ones are zero.
    pub fn try_grow(&mut self, len: usize) -> Result<(), TryReserveError> {
        self.lines.try_reserve_exact(len.div_ceil(BLOCK).saturating_sub(self.lines.len()))?;
        self.first(len);
        Ok(())
    }

    /// The first `len` values, growing the buffer if it is shorter.
    pub fn first(&mut self, len: usize) -> &mut [f32] {
        let lines = len.div_ceil(BLOCK);
        if lines > self.lines.len() {
            self.lines.reserve_exact(lines - self.lines.len());
            self.lines.resize(lines, CacheLine::zeroed());
        }
        &mut self[..len]
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.lines)
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} floats)", self.len())
    }
}
