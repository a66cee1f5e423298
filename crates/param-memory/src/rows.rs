use bytemuck::{Pod, Zeroable};

const LINE: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; LINE]);

/// One zeroed allocation of two equal rows, each starting on a cache line.
#[derive(Clone, Default)]
pub(crate) struct Rows(Vec<CacheLine>);

impl Rows {
    pub(crate) fn capacity(&self) -> usize {
        self.0.len() / 2 * LINE
    }

    /// Makes room for `needed` values a row, at least doubling, and keeps the first `used`. `None` if there is
    /// no memory.
    pub(crate) fn reserve(&mut self, used: usize, needed: usize) -> Option<()> {
        if needed > self.capacity() {
            let lines = needed.max(2 * self.capacity()).div_ceil(LINE) * 2;
            let mut grown = Self(bytemuck::allocation::try_zeroed_vec(lines).ok()?);
            for (to, from) in grown.get_mut(used).into_iter().zip(self.get(used)) {
                to.copy_from_slice(from);
            }
            *self = grown;
        }
        Some(())
    }

    /// The first `len` values of each row.
    pub(crate) fn get(&self, len: usize) -> [&[f32]; 2] {
        let (first, second) = bytemuck::cast_slice(&self.0).split_at(self.capacity());
        [&first[..len], &second[..len]]
    }

    pub(crate) fn get_mut(&mut self, len: usize) -> [&mut [f32]; 2] {
        let capacity = self.capacity();
        let (first, second) = bytemuck::cast_slice_mut(&mut self.0).split_at_mut(capacity);
        [&mut first[..len], &mut second[..len]]
    }
}
