use std::ops::{Deref, DerefMut};
use std::{fmt, io};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::block::{BLOCK, Block};
use crate::shortage::out_of_memory;

/// Floats in a huge page.
pub(crate) const HUGE_PAGE: usize = fatwood_pages::HUGE_PAGE / size_of::<f32>();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine(Block);

/// A growable run of floats that starts on a cache line, so that no vector load straddles two.
///
/// A large one asks Linux for huge pages. They are quicker to get and to address, and they spread evenly over the cache.
#[derive(Default)]
pub struct Buffer {
    small: Vec<CacheLine>,
    /// Takes the place of `small`. It is one huge page longer than the values, so that they can start on one.
    large: Option<MmapMut>,
}

/// Where the values lie in a map, in bytes.
fn inside(map: &MmapMut) -> std::ops::Range<usize> {
    let page = HUGE_PAGE * size_of::<f32>();
    let start = map.as_ptr().addr().wrapping_neg() % page;
    start..start + map.len() - page
}

impl Buffer {
    /// Makes the buffer at least `len` long, or says that there is not enough memory. Old values stay, and new ones
    /// are zero.
    pub fn try_grow(&mut self, len: usize) -> io::Result<()> {
        if len <= self.len() {
            return Ok(());
        }
        let lines = len.div_ceil(BLOCK);
        if len < HUGE_PAGE {
            self.small.try_reserve_exact(lines - self.small.len())?;
            self.small.resize(lines, CacheLine::zeroed());
            return Ok(());
        }
        let mut map = MmapMut::map_anon((lines + HUGE_PAGE / BLOCK).saturating_mul(size_of::<CacheLine>()))?;
        let values = inside(&map);
        fatwood_pages::prefer_huge(&mut map[values]);
        let old = std::mem::replace(self, Self { small: Vec::new(), large: Some(map) });
        self[..old.len()].copy_from_slice(&old);
        Ok(())
    }

    /// The first `len` values, growing the buffer if it is shorter.
    ///
    /// # Panics
    /// If there is not enough memory, unless [`catch_out_of_memory`](crate::catch_out_of_memory) makes that an error.
    pub fn first(&mut self, len: usize) -> &mut [f32] {
        if self.try_grow(len).is_err() {
            out_of_memory(len);
        }
        &mut self[..len]
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.first(self.len()).copy_from_slice(self);
        copy
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match &self.large {
            Some(map) => bytemuck::cast_slice(&map[inside(map)]),
            None => bytemuck::cast_slice(&self.small),
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        match &mut self.large {
            Some(map) => {
                let inside = inside(map);
                bytemuck::cast_slice_mut(&mut map[inside])
            }
            None => bytemuck::cast_slice_mut(&mut self.small),
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} floats)", self.len())
    }
}
