/// Floats in a cache line.
const LINE: usize = 16;

/// One zeroed allocation of two equal rows, each starting on a cache line.
///
/// The rows are aligned by hand inside a plain allocation, because only that gets untouched pages from the system.
/// A model that never trains then pays nothing for its gradient row.
#[derive(Default)]
pub(crate) struct Rows {
    values: Vec<f32>,
    capacity: usize,
}

impl Rows {
    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Makes room for `needed` values a row, at least doubling, and keeps the first `used`. `None` if there is
    /// no memory.
    pub(crate) fn reserve(&mut self, used: usize, needed: usize) -> Option<()> {
        if needed > self.capacity {
            let capacity = needed.max(2 * self.capacity).checked_next_multiple_of(LINE)?;
            let values =
                bytemuck::allocation::try_zeroed_vec(capacity.checked_mul(2)?.checked_add(LINE)?).ok()?;
            *self = Self { values, capacity }.filled_from(self, used);
        }
        Some(())
    }

    fn filled_from(mut self, other: &Self, len: usize) -> Self {
        for (to, from) in self.get_mut(len).into_iter().zip(other.get(len)) {
            to.copy_from_slice(from);
        }
        self
    }

    fn start(&self) -> usize {
        (self.values.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE).min(self.values.len())
    }

    /// The first `len` values of each row.
    pub(crate) fn get(&self, len: usize) -> [&[f32]; 2] {
        let (first, second) = self.values[self.start()..].split_at(self.capacity);
        [&first[..len], &second[..len]]
    }

    pub(crate) fn get_mut(&mut self, len: usize) -> [&mut [f32]; 2] {
        let start = self.start();
        let (first, second) = self.values[start..].split_at_mut(self.capacity);
        [&mut first[..len], &mut second[..len]]
    }
}

impl Clone for Rows {
    fn clone(&self) -> Self {
        Self { values: vec![0.0; self.values.len()], ..*self }.filled_from(self, self.capacity)
    }
}
