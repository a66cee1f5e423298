use std::ops::Range;

/// The size of one channels-last image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Values in a pixel.
    pub channels: usize,
}

impl Image {
    /// Values in the image.
    pub fn size(self) -> usize {
        self.height.strict_mul(self.row())
    }

    /// Values in a row.
    pub(crate) fn row(self) -> usize {
        self.width.strict_mul(self.channels)
    }

    /// The number of samples in a batch of `inputs` values of these images, which gives `outputs` values.
    pub(crate) fn batch(self, inputs: usize, output: Self, outputs: usize) -> usize {
        let batch = inputs / self.size();
        assert_eq!(
            [inputs, outputs],
            [batch * self.size(), batch.strict_mul(output.size())],
            "not {self:?} to {output:?}"
        );
        batch
    }
}

/// How a window slides over an image. Each pair is (vertical, horizontal).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub(crate) size: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
}

impl Window {
    /// A window of `size` that moves by `stride` over an image with `padding` on both sides.
    pub fn new(size: [usize; 2], stride: [usize; 2], padding: [usize; 2]) -> Self {
        // No image is this long, so a longer stride gives the same result; but its offsets could overflow.
        Self { size, stride: stride.map(|stride| stride.min(u32::MAX as usize)), padding }
    }

    /// The image with a pixel of `channels` values for each place of the window. `None` if a size or the stride
    /// is zero, the window does not fit, or a size overflows.
    pub(crate) fn output(self, input: Image, channels: usize) -> Option<Image> {
        let padded = |axis: usize, len: usize| self.padding[axis].checked_mul(2)?.checked_add(len);
        let places = |axis: usize, len: usize| {
            let room = padded(axis, len)?.checked_sub(self.size[axis])?;
            (len > 0 && self.size[axis] > 0).then_some(room.checked_div(self.stride[axis])? + 1)
        };
        let pixels = padded(0, input.height)?.checked_mul(padded(1, input.width)?)?;
        let fits =
            pixels.checked_mul(channels.max(input.channels)).is_some_and(|size| size <= u32::MAX as usize);
        let output = Image { height: places(0, input.height)?, width: places(1, input.width)?, channels };
        (fits && channels > 0 && input.channels > 0).then_some(output)
    }

    /// The positions in the window at `place` that lie inside an axis of length `len`, not in its padding.
    #[inline(always)]
    pub(crate) fn inside(&self, axis: usize, place: usize, len: usize) -> Range<usize> {
        let start = place * self.stride[axis];
        let padding = self.padding[axis];
        padding.saturating_sub(start)..self.size[axis].min((len + padding).saturating_sub(start))
    }
}

/// A window over each channel by itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pooling {
    pub input: Image,
    pub output: Image,
    pub window: Window,
}

impl Pooling {
    /// `None` unless the window fits, and covers part of the image wherever it stands.
    pub(crate) fn new(input: Image, window: Window) -> Option<Self> {
        let output = window.output(input, input.channels)?;
        (0..2).all(|axis| window.padding[axis] <= window.size[axis] / 2).then_some(Self {
            input,
            output,
            window,
        })
    }

    /// Calls `visit` with each position in the window of an output pixel, and the input's offset there.
    #[inline(always)]
    pub(crate) fn each_position(&self, row: usize, column: usize, mut visit: impl FnMut(usize, usize)) {
        let Window { size, stride, padding } = self.window;
        for i in self.window.inside(0, row, self.input.height) {
            let line = (row * stride[0] + i - padding[0]) * self.input.row();
            for j in self.window.inside(1, column, self.input.width) {
                visit(i * size[1] + j, line + (column * stride[1] + j - padding[1]) * self.input.channels);
            }
        }
    }
}
