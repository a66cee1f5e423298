//! Convolution. The direct way is a [`Product`](crate::product::Product) over a padded copy of a few input rows;
//! [`winograd`] and [`sparse`] do less arithmetic where the shapes allow, and [`shallow`] stores less.

mod bands;
mod destination;
mod forward;
mod gradient;
mod input_gradient;
mod pack;
mod shallow;
mod sparse;
mod weight_gradient;
mod winograd;

use self::destination::Destination;
pub use self::gradient::ConvGradient;
pub use self::pack::PackedConv;
use crate::product::Walk;
use crate::{Activation, Image, MaxPool, Window};

/// Floats of input and output in one band of rows: a quarter of a 1 MiB L2 cache.
const BAND_FLOATS: usize = 1 << 16;

/// A 2-d convolution with zero padding, which can take in the ReLU and max-pooling that follow it.
///
/// The weight is `[out_channels, in_channels, height, width]`. With pooling, the image between the two never
/// leaves the cache, in either direction.
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    pub(crate) input: Image,
    pub(crate) window: Window,
    /// The convolution's own output, less any last rows and columns that pooling drops.
    pub(crate) features: Image,
    relu: bool,
    /// What follows the ReLU and the pooling.
    activation: Activation,
    /// The size and stride of the pooling window.
    pool: Option<[usize; 2]>,
}

impl Conv {
    /// `None` if the window does not fit the padded image, a size is zero, or an image has over 2³² values.
    pub fn new(input: Image, out_channels: usize, window: Window) -> Option<Self> {
        let features = window.output(input, out_channels)?;
        Some(Self { input, window, features, relu: false, activation: Activation::Identity, pool: None })
    }

    /// Applies ReLU to the output.
    #[must_use]
    pub fn relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }

    /// Applies `activation` to the output, after any addend or pooling.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { relu: activation == Activation::Relu, activation: activation.after_product(), ..self }
    }

    /// This convolution followed by `pool`. `None` unless that takes this output and tiles it with no overlap,
    /// gap or padding.
    pub fn with_pool(self, pool: &MaxPool) -> Option<Self> {
        let MaxPool(pool) = pool;
        let Window { size, stride, padding } = pool.window;
        let fits = self.pool.is_none() && pool.input == self.features && size == stride && padding == [0, 0];
        fits.then(|| {
            let height = pool.output.height * size[0];
            let width = pool.output.width * size[1];
            Self { features: Image { height, width, ..self.features }, pool: Some(size), ..self }
        })
    }

    /// The size of each output image.
    pub fn output(&self) -> Image {
        let [down, across] = self.pool_size();
        Image { height: self.features.height / down, width: self.features.width / across, ..self.features }
    }

    /// Multiplications and additions for each sample, as the direct way would do them.
    pub fn operations(&self) -> usize {
        2 * self.features.size() * self.depth()
    }

    /// The length of the argmax that pooling records for each sample: one for each output, or none.
    pub fn winners(&self) -> usize {
        self.pool.map_or(0, |_| self.output().size())
    }

    /// Whether it treats each pixel by itself, as a linear layer does.
    fn is_pointwise(&self) -> bool {
        self.window == Window::new([1, 1], [1, 1], [0, 0]) && self.pool.is_none()
    }

    fn pool_size(&self) -> [usize; 2] {
        self.pool.unwrap_or([1, 1])
    }

    pub(crate) fn taps(&self) -> usize {
        self.window.size[0] * self.window.size[1]
    }

    /// Inputs to one output value.
    pub(crate) fn depth(&self) -> usize {
        self.taps() * self.input.channels
    }

    /// Values in one row of a window.
    fn run(&self) -> usize {
        self.window.size[1] * self.input.channels
    }

    pub(crate) fn check_weight(&self, weight: &[f32], bias: Option<&[f32]>) {
        let channels = self.features.channels;
        assert_eq!(weight.len(), channels * self.depth(), "the weight does not fit {self:?}");
        assert!(bias.is_none_or(|bias| bias.len() == channels), "the bias does not fit {self:?}");
    }

    /// Values in a padded row of the input.
    fn padded_row(&self) -> usize {
        (self.input.width + 2 * self.window.padding[1]) * self.input.channels
    }

    /// From one window to the next in the padded input, down and across.
    fn place_steps(&self) -> [usize; 2] {
        [self.window.stride[0] * self.padded_row(), self.window.stride[1] * self.input.channels]
    }

    /// The values in one window, as offsets into the padded input.
    fn patch(&self) -> Walk {
        Walk::grid((self.window.size[0], self.padded_row()), (self.run(), 1))
    }
}
