//! What is known of the values that came from bytes.

use std::collections::HashMap;

use fatwood_graph::ValueId;
use fatwood_graph::ops::Levels;

#[derive(Default)]
pub(super) struct Quantized {
    /// For bytes that the graph made: the real numbers that were rounded, and how.
    pub sources: HashMap<ValueId, (ValueId, Levels)>,
    /// For real numbers that came from bytes with one scale.
    pub levels: HashMap<ValueId, Levels>,
    /// For real numbers that came from bytes which are symmetric about zero.
    pub weights: HashMap<ValueId, Weight>,
}

/// A weight as `counts · scale`.
#[derive(Clone, Copy)]
pub(crate) struct Weight {
    /// From -128 to 127.
    pub counts: ValueId,
    /// It broadcasts over the counts.
    pub scale: ValueId,
}
