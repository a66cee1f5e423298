//! How the sums of a weight's gradient are shared out.

use std::ops::Range;

/// One task's part.
pub(super) struct Part {
    /// Pixels of the output, or Winograd's tiles.
    pub places: Range<usize>,
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
}
