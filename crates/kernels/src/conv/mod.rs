//! Direct convolution as a [`Product`](crate::product::Product) over a padded copy of a few input rows.

mod forward;
mod gradient;
mod input_gradient;
mod sparse;
mod weight_gradient;

use std::ops::Range;

pub use forward::PackedConv;
pub use gradient::ConvGradient;

use crate::block::padded;
use crate::product::{PANEL, Walk};
use crate::{Image, MaxPool, Window};

/// Floats of input and output in one band of rows: a quarter of a 1 MiB L2 cache.
const BAND_FLOATS: usize = 1 << 16;

/// A 2-d convolution with zero padding, which can take in the ReLU and max-pooling that follow it.
///
/// The weight is `[out_channels, in_channels, height, width]`. With pooling, the image between the two never
/// leaves the cache, in either direction.
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    input: Image,
    window: Window,
    /// The convolution's own output, less any last rows and columns that pooling drops.
    features: Image,
    relu: bool,
    /// The size and stride of the pooling window.
    pool: Option<[usize; 2]>,
}

impl Conv {
    /// `None` if the window does not fit the padded image, a size is zero, or an image has over 2³² values.
    pub fn new(input: Image, out_channels: usize, window: Window) -> Option<Self> {
        Some(Self { input, window, features: window.output(input, out_channels)?, relu: false, pool: None })
    }

    /// Applies ReLU to the output.
    #[must_use]
    pub fn relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }

    /// This convolution followed by `pool`. `None` unless that takes this output and tiles it with no overlap,
    /// gap or padding.
    pub fn with_pool(self, pool: &MaxPool) -> Option<Self> {
        let MaxPool(pool) = pool;
        let Window { size, stride, padding } = pool.window;
        let fits = self.pool.is_none() && pool.input == self.features && size == stride && padding == [0, 0];
        fits.then(|| {
            let (height, width) = (pool.output.height * size[0], pool.output.width * size[1]);
            Self { features: Image { height, width, ..self.features }, pool: Some(size), ..self }
        })
    }

    /// The size of each output image.
    pub fn output(&self) -> Image {
        let [down, across] = self.pool_size();
        Image { height: self.features.height / down, width: self.features.width / across, ..self.features }
    }

    /// The winners that pooling records for each sample: one for each output, or none.
    pub fn winners(&self) -> usize {
        self.pool.map_or(0, |_| self.output().size())
    }

    fn pool_size(&self) -> [usize; 2] {
        self.pool.unwrap_or([1, 1])
    }

    fn taps(&self) -> usize {
        self.window.size[0] * self.window.size[1]
    }

    /// Inputs to one output value.
    fn depth(&self) -> usize {
        self.taps() * self.input.channels
    }

    fn check_weight(&self, weight: &[f32], bias: Option<&[f32]>) {
        let channels = self.features.channels;
        assert_eq!(weight.len(), channels * self.depth(), "the weight does not fit {self:?}");
        assert!(bias.is_none_or(|bias| bias.len() == channels), "the bias does not fit {self:?}");
    }

    /// Values in a padded row of the input.
    fn padded_row(&self) -> usize {
        (self.input.width + 2 * self.window.padding[1]) * self.input.channels
    }

    /// The windows of `rows` rows of features, as offsets into the padded input.
    fn places(&self, rows: usize) -> Walk {
        let [down, across] = self.place_steps();
        Walk::grid((rows, down), (self.features.width, across))
    }

    /// From one window to the next in the padded input, down and across.
    fn place_steps(&self) -> [usize; 2] {
        [self.window.stride[0] * self.padded_row(), self.window.stride[1] * self.input.channels]
    }

    /// The values in one window, as offsets into the padded input.
    fn patch(&self) -> Walk {
        let [height, width] = self.window.size;
        Walk::grid((height, self.padded_row()), (width * self.input.channels, 1))
    }

    /// Rows of features in each of at least `parts` nearly equal bands that fit the cache.
    fn band_rows(&self, parts: usize) -> usize {
        let (unit, Image { height, width, channels }) = (self.pool_size()[0], self.features);
        let per_unit = unit * (self.window.stride[0] * self.padded_row() + width * channels.min(PANEL));
        let bands = (height / unit).div_ceil((BAND_FLOATS / per_unit).max(1)).max(parts);
        (height / unit).div_ceil(bands) * unit
    }

    /// Scratch floats for a band: for its padded input, and for a panel of its features.
    fn band_scratch(&self, rows: usize) -> [usize; 2] {
        let input_rows = (rows - 1) * self.window.stride[0] + self.window.size[0];
        let input = if self.window.padding == [0, 0] { 0 } else { padded(input_rows * self.padded_row()) };
        [input, rows * self.features.width * padded(self.features.channels.min(PANEL))]
    }

    /// The padded rows of the image `x` that the feature `rows` read.
    fn padded_input<'a>(&self, x: &'a [f32], rows: &Range<usize>, scratch: &'a mut [f32]) -> &'a [f32] {
        let Window { size, stride, padding } = self.window;
        let (top, row) = (rows.start * stride[0], self.input.row());
        if padding == [0, 0] {
            return &x[top * row..];
        }
        let margin = padding[1] * self.input.channels;
        for (y, to) in
            (top..(rows.end - 1) * stride[0] + size[0]).zip(scratch.chunks_exact_mut(self.padded_row()))
        {
            match y.checked_sub(padding[0]).filter(|&y| y < self.input.height) {
                Some(y) => {
                    to[..margin].fill(0.0);
                    to[margin..][..row].copy_from_slice(&x[y * row..][..row]);
                    to[margin + row..].fill(0.0);
                }
                None => to.fill(0.0),
            }
        }
        scratch
    }
}
