use std::marker::PhantomData;
use std::ops::Range;

/// A mutable slice that several tasks write at once, each its own part.
pub(crate) struct Shared<'a, T = f32> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: access needs `unsafe`, whose caller promises that no two threads touch one element.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub(crate) fn new(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// A pointer to `range`, which is checked to lie inside the slice.
    #[inline(always)]
    pub(crate) fn pointer(&self, range: Range<usize>) -> *mut T {
        assert!(range.start <= range.end && range.end <= self.len, "a task wrote outside its output");
        self.start.wrapping_add(range.start)
    }

    /// # Safety
    /// Nothing else may touch these `len` elements while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn part(&self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: `pointer` checks the bounds, and the caller promises exclusive access.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(start..start.strict_add(len)), len) }
    }
}
