//! What users describe a network with. Sizes that follow from the input are left out, and worked out later.

use fatwood_graph::Window;

use crate::params::Init;

/// A vertical and a horizontal size: `3` or `(3, 5)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair(pub(crate) [usize; 2]);

impl From<usize> for Pair {
    fn from(size: usize) -> Self {
        Self([size, size])
    }
}

impl From<(usize, usize)> for Pair {
    fn from(sizes: (usize, usize)) -> Self {
        Self(sizes.into())
    }
}

/// Where a sliding layer looks. Each pair is vertical, then horizontal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WindowInfo {
    /// The size of the window.
    pub size: [usize; 2],
    /// How far it moves. A last window that does not fit is dropped.
    pub stride: [usize; 2],
    /// What is added at the top and the left, and on the other sides unless `end_padding` differs.
    pub padding: [usize; 2],
    /// What is added at the bottom and the right.
    pub end_padding: [usize; 2],
    /// From one of its taps to the next.
    pub dilation: [usize; 2],
}

impl WindowInfo {
    pub(crate) fn of(Window { size, stride, padding, end_padding, dilation, .. }: Window) -> Self {
        Self { size, stride, padding, end_padding, dilation }
    }
}

fn unpadded(size: Pair, stride: Pair) -> Window {
    Window::new(size.0, stride.0, [0, 0])
}

/// Adds the options that every sliding layer has.
macro_rules! sliding {
    ($($layer:ident),*) => {$(
        impl $layer {
            /// Moves the window by this much.
            #[must_use]
            pub fn stride(mut self, stride: impl Into<Pair>) -> Self {
                self.slide.stride = stride.into().0;
                self
            }

            /// Pads both sides of the image by this much.
            #[must_use]
            pub fn padding(mut self, padding: impl Into<Pair>) -> Self {
                self.slide.padding = padding.into().0;
                self.slide.end_padding = self.slide.padding;
                self
            }
        }
    )*};
}

sliding!(Conv2d, MaxPool2d, AvgPool2d);

/// A fully connected layer on flat samples or on each token, as `torch.nn.Linear`.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub(crate) outputs: usize,
    pub(crate) bias: bool,
}

impl Linear {
    /// A layer with so many outputs, and a bias.
    pub fn new(outputs: usize) -> Self {
        Self { outputs, bias: true }
    }

    /// Whether to add a bias.
    #[must_use]
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }
}

/// A convolution with zero padding, as `torch.nn.Conv2d`.
#[derive(Clone, Copy, Debug)]
pub struct Conv2d {
    pub(crate) channels: usize,
    pub(crate) slide: Window,
    pub(crate) bias: bool,
    pub(crate) init: Init,
    pub(crate) groups: usize,
    pub(crate) pads_to_cover: bool,
}

impl Conv2d {
    /// So many output channels from a kernel of this size, with stride 1, no padding and a bias.
    pub fn new(channels: usize, kernel: impl Into<Pair>) -> Self {
        let slide = unpadded(kernel.into(), 1.into());
        Self { channels, slide, bias: true, init: Init::default(), groups: 1, pads_to_cover: false }
    }

    /// Parts the input's and the output's channels into so many groups, each of which sees only its own. With a group
    /// for each channel, the convolution is depthwise.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Sets the kernel's taps so far apart.
    #[must_use]
    pub fn dilation(mut self, dilation: impl Into<Pair>) -> Self {
        self.slide.dilation = dilation.into().0;
        self
    }

    /// Pads as TensorFlow's `same` does, in place of [`Conv2d::padding`]: just enough for an output at each stride,
    /// with any odd pixel at the bottom and the right.
    #[must_use]
    pub fn same_padding(self) -> Self {
        Self { pads_to_cover: true, ..self }
    }

    /// Where it looks in samples of this shape.
    pub(crate) fn window(&self, sample: &[usize]) -> Window {
        match sample.last_chunk() {
            Some(&image) if self.pads_to_cover => self.slide.padded_to_cover(image),
            _ => self.slide,
        }
    }

    /// Whether to add a bias.
    #[must_use]
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// Draws the first weights in this way.
    #[must_use]
    pub fn init(self, init: Init) -> Self {
        Self { init, ..self }
    }
}

/// The largest value under a window, as `torch.nn.MaxPool2d`.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool2d {
    pub(crate) slide: Window,
}

impl MaxPool2d {
    /// A window of this size that moves by its size, with no padding.
    pub fn new(size: impl Into<Pair> + Copy) -> Self {
        Self { slide: unpadded(size.into(), size.into()) }
    }
}

/// The mean under a window, as `torch.nn.AvgPool2d`.
#[derive(Clone, Copy, Debug)]
pub struct AvgPool2d {
    pub(crate) slide: Window,
}

impl AvgPool2d {
    /// A window of this size that moves by its size, with no padding.
    pub fn new(size: impl Into<Pair> + Copy) -> Self {
        Self { slide: unpadded(size.into(), size.into()) }
    }
}

/// The mean of each channel over the whole image, as `torch.nn.AdaptiveAvgPool2d(1)`.
#[derive(Clone, Copy, Debug)]
pub struct GlobalAvgPool;

/// `max(x, 0)`, as `torch.nn.ReLU`.
#[derive(Clone, Copy, Debug)]
pub struct Relu;

/// Makes each sample one row, in PyTorch's order, as `torch.nn.Flatten`.
#[derive(Clone, Copy, Debug)]
pub struct Flatten;

/// Zeroes values at random while training, and scales the rest, as `torch.nn.Dropout`.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub(crate) probability: f32,
}

impl Dropout {
    /// Zeroes each value with this probability.
    pub fn new(probability: f32) -> Self {
        Self { probability }
    }
}

/// Batch normalization: `torch.nn.BatchNorm2d` on images, and `BatchNorm1d` on flat samples.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    pub(crate) epsilon: f32,
    pub(crate) momentum: f32,
}

impl BatchNorm {
    /// An epsilon of 1e-5 and a momentum of 0.1.
    pub fn new() -> Self {
        Self { epsilon: 1e-5, momentum: 0.1 }
    }

    /// Adds this to each variance.
    #[must_use]
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// Moves the running statistics this share of the way to each batch's.
    #[must_use]
    pub fn momentum(self, momentum: f32) -> Self {
        Self { momentum, ..self }
    }
}

impl Default for BatchNorm {
    fn default() -> Self {
        Self::new()
    }
}
