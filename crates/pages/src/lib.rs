#![doc = include_str!("../README.md")]

/// The bytes of a huge page.
pub const HUGE_PAGE: usize = 2 << 20;

/// Asks for the whole huge pages that lie within `memory`, which should not have been touched yet.
///
/// This is only advice. It changes no value, and a system without huge pages ignores it.
pub fn prefer_huge<T>(memory: &mut [T]) {
    let span = memory.as_mut_ptr_range();
    let first = span.start.addr().next_multiple_of(HUGE_PAGE);
    let end = span.end.addr() / HUGE_PAGE * HUGE_PAGE;
    if first < end {
        // SAFETY: the pages belong to `memory`, and the advice leaves their content alone.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(span.start.with_addr(first).cast(), end - first, libc::MADV_HUGEPAGE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_at_any_length_and_offset() {
        let mut bytes = vec![7_u8; 3 * HUGE_PAGE];
        for (start, len) in [(0, 0), (1, 5), (3, HUGE_PAGE), (4097, 2 * HUGE_PAGE)] {
            prefer_huge(&mut bytes[start..][..len]);
        }
        assert!(bytes == vec![7; 3 * HUGE_PAGE]);
    }
}
