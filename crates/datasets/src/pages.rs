//! Memory for large arrays.

/// Asks for huge pages under `memory`, which has not been touched yet. Filling a fresh array through small pages
/// takes longer than normalizing it, and a third as long as inflating it.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
pub(crate) fn prefer_huge<T>(memory: &mut [T]) {
    const PAGE: usize = 2 << 20;
    let span = memory.as_mut_ptr_range();
    let (first, last) = (span.start.addr().next_multiple_of(PAGE), span.end.addr() / PAGE * PAGE);
    if first < last {
        // SAFETY: the pages belong to `memory`, and the advice leaves their content alone.
        unsafe { libc::madvise(span.start.with_addr(first).cast(), last - first, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge<T>(_: &mut [T]) {}
