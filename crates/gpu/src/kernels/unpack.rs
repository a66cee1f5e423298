//! From a batch of bytes to the floats of a graph's first input.

use fatwood_trainer::Pixels;

use crate::code::{Builder, Home, Stage};
use crate::kernel::{Element, Kernel};
use crate::slot::Slot;

/// The words before the tables in a legend: a table's share of a sample, the height and the width.
const HEADER: usize = 3;
const LEVELS: usize = 3 * 256;

/// What the host fills.
pub(crate) struct Given {
    /// Four in a word, the first in its lowest bits.
    pub bytes: Slot,
    /// See [`legend`].
    pub legend: Slot,
    /// The values of the input.
    pub len: usize,
}

/// `None` if the legend does not fit a page.
pub(crate) fn lower(builder: &mut Builder, input: Slot, shape: &[usize]) -> Option<Given> {
    let len: usize = shape.iter().product();
    let samples = *shape.first().filter(|_| len > 0)?;
    let legend_len = Some(HEADER + LEVELS + 4 * samples).filter(|&len| len <= builder.settings.page)?;
    let bytes = builder.tensor(Home::Inbox, len.div_ceil(4));
    let legend = builder.tensor(Home::Inbox, legend_len);
    let kernel = Kernel::new()
        .reads_as("bytes", bytes, Element::Word)
        .reads_as("legend", legend, Element::Word)
        .writes("y", input)
        .int("each", len / samples);
    let body = format!(
        "let byte = (bytes(i >> 2u) >> (u32(i & 3) * 8u)) & 255u;
        let place = u32(i % p.each);
        let level = legend({HEADER} + i32(place / legend(0) * 256u + byte));
        let erased = {HEADER} + {LEVELS} + 4 * (i / p.each);
        // Before the rectangle, these wrap around.
        let row = place / legend(2) % legend(1) - legend(erased);
        let column = place % legend(2) - legend(erased + 1);
        set_y(i, select(bitcast<f32>(level), 0.0, row < legend(erased + 2) && column < legend(erased + 3)));"
    );
    builder.stage = Stage::Unpack;
    builder.launch(kernel.for_each(len, &body));
    Some(Given { bytes, legend, len })
}

/// The header, the tables of levels, and each sample's erased rectangle.
pub(crate) fn legend(pixels: &Pixels<'_>) -> Vec<f32> {
    let word = |number: usize| f32::from_bits(number as u32);
    let samples = pixels.shape()[0];
    let [height, width] = pixels.sides();
    let mut legend =
        [pixels.bytes().len() / samples / pixels.levels().len(), height, width].map(word).to_vec();
    legend.extend(pixels.levels().as_flattened());
    legend.resize(HEADER + LEVELS, 0.0);
    legend.extend(pixels.erased().as_flattened().iter().copied().map(word));
    legend.resize(HEADER + LEVELS + 4 * samples, 0.0);
    legend
}
