//! How columns and rows are cut into parts.

use std::ops::Range;

/// The most columns in one product: four AVX-512 registers.
pub(crate) const PANEL: usize = 64;

/// The columns of panel number `panel`, in a matrix that has `columns`.
pub(crate) fn panel_columns(panel: usize, columns: usize) -> Range<usize> {
    panel * PANEL..columns.min((panel + 1) * PANEL)
}

/// `0..count` in the fewest parts of at most `limit`, whose lengths differ by one at most.
#[inline(always)]
pub(crate) fn even_parts(count: usize, limit: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let parts = count.div_ceil(limit);
    let (len, longer) = if parts > 1 { (count / parts, count % parts) } else { (count, 0) };
    (0..parts).map(move |part| part * len + part.min(longer)..(part + 1) * len + (part + 1).min(longer))
}
